# onnxruntime: MaxPool returns the wrong shape with SAME, dilation and padding
import os
import numpy as np
os.environ['ORT_DISABLE_TELEMETRY'] = '1'
import onnxruntime
from onnx import TensorProto, helper

x = np.array([[[1, 2]]], np.float32)
info = helper.make_tensor_value_info
nodes = [
    helper.make_node(
        'MaxPool', ['x'], ['y'], kernel_shape=[2], strides=[1], auto_pad='SAME_UPPER',
        dilations=[2]
    )
]
inputs = [info('x', TensorProto.FLOAT, [1, 1, 2])]
outputs = [info('y', TensorProto.FLOAT, None)]
graph = helper.make_graph(nodes, 'pool', inputs, outputs)
opsets = [helper.make_opsetid('', 22)]
model = helper.make_model_gen_version(graph, opset_imports=opsets)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
feeds = {'x': x}
[y] = session.run(None, feeds)

print(y)  # should be [[[2, 1]]]
assert y.shape == (1, 1, 2), f'want (1, 1, 2), got {y.shape}'
print('ok')
