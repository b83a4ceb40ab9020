"""onnxoptimizer: poolcheck run -b onnx@optimize=examples/routes/with_onnxoptimizer.py:optimize"""

import onnxoptimizer


def optimize(model):
    return onnxoptimizer.optimize(model)


optimize.milliseconds = 2
