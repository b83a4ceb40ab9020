"""MNN, through its converter: poolcheck run -b onnx@run=examples/routes/with_mnn.py:run"""

import sys
import tempfile

import numpy as np
import onnx

sys.modules["MNN.tools"] = None  # Those wrappers of the converter report its use to a server.
import _tools  # noqa: E402
from MNN import expr, nn  # noqa: E402


def run(model, inputs):
    reads, writes = (
        [each.name for each in side] for side in (model.graph.input, model.graph.output)
    )
    with tempfile.TemporaryDirectory() as folder:
        source, target = f"{folder}/model.onnx", f"{folder}/model.mnn"
        onnx.save(model, source)
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", target])
        module = nn.load_module_from_file(target, reads, writes)
    outputs = module.forward([expr.const(x, x.shape, expr.NCHW) for x in inputs])
    outputs = [expr.convert(output, expr.NCHW) for output in outputs]
    return [np.array(output.read()) for output in outputs]


run.supports = {"op": ["max", "avg", "global_max", "global_avg"], "dtype": ["float32"]}
run.requires = ["not indices"]
run.milliseconds, run.batch = 10, 1
