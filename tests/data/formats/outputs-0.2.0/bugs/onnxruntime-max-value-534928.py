# onnxruntime: MaxPool returns wrong values with infinity and negative values
import os
import numpy as np
os.environ['ORT_DISABLE_TELEMETRY'] = '1'
import onnxruntime
from onnx import TensorProto, helper

x = np.array([[[-np.inf]]], np.float32)
info = helper.make_tensor_value_info
nodes = [
    helper.make_node(
        'MaxPool', ['x'], ['y'], kernel_shape=[1], strides=[1], pads=[0, 0]
    )
]
inputs = [info('x', TensorProto.FLOAT, [1, 1, 1])]
outputs = [info('y', TensorProto.FLOAT, None)]
graph = helper.make_graph(nodes, 'pool', inputs, outputs)
opsets = [helper.make_opsetid('', 22)]
model = helper.make_model_gen_version(graph, opset_imports=opsets)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
feeds = {'x': x}
[y] = session.run(None, feeds)

print(y)  # should be [[[-inf]]]
got = float(y[0, 0, 0])
assert got == -np.inf, f'want -inf, got {got}'
print('ok')
