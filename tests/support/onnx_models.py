"""Small ONNX models, written in ONNX's text form."""

import os
from pathlib import Path

import numpy as np
import onnx

from poolcheck.models.readers import read_model
from poolcheck.models.readers.sizes import parse_dims


def parsed(text, opset=17, functions=""):
    opsets = f'"" : {opset}, "com.microsoft" : 1, "local" : 1'
    return onnx.parser.parse_model(
        f"<ir_version: 9, opset_import: [{opsets}]> g {text} {functions}"
    )


def saved(folder, text, opset=17, functions="", name="net.onnx"):
    path = Path(folder, name)
    onnx.save(parsed(text, opset, functions), path)
    return path


def pools(path, *dims):
    """Those of a model at one size."""
    (size,) = read_model(path, parse_dims(dims)).sizes
    return size.model.pools


def shapes(path, *dims):
    """Each pool's input shape, or why it has no case."""
    return [list(pool.input_shape) if pool.case else pool.reason for pool in pools(path, *dims)]


def on_onnxruntime(path, x):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime.InferenceSession(path).run(None, {"x": np.asarray(x)})
