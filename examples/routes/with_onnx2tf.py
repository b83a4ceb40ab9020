"""onnx2tf, then LiteRT: poolcheck run -b onnx@run=examples/routes/with_onnx2tf.py:run

onnx2tf[tensorflow] needs Python 3.12 and pins its dependencies, so add `,python=PATH` for its
environment.
"""

import tempfile

import numpy as np
import onnx
import onnx2tf
from ai_edge_litert.interpreter import Interpreter


def run(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := f"{folder}/model.onnx")
        options = {"tflite_backend": "tf_converter", "not_use_onnxsim": True, "non_verbose": True}
        onnx2tf.convert(path, output_folder_path=folder, output_signaturedefs=True, **options)
        interpreter = Interpreter(f"{folder}/model_float32.tflite")
    # The converted model has its channels last.
    named = zip(model.graph.input, inputs, strict=True)
    feeds = {each.name: np.moveaxis(x, 1, -1).copy() for each, x in named}
    outputs = interpreter.get_signature_runner()(**feeds)
    return [np.moveaxis(outputs[each.name], -1, 1) for each in model.graph.output]


# A 3D pool needs TensorFlow's own ops, which LiteRT lacks. Indices are numbered in another layout.
run.supports = {
    "op": ["max", "avg", "global_max", "global_avg"],
    "rank": [1, 2],
    "dtype": ["float32"],
    "return_indices": [False],
}
