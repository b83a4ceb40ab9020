"""Small ONNX models, written in ONNX's text form, and `poolcheck model` on any file."""

import os
from pathlib import Path

import numpy as np
import onnx
from driving import poolcheck

from poolcheck.models import against, reading
from poolcheck.models.readers.sizes import parse_dims, parse_shapes


def read_model(path, *dims, source=None, shapes=()):
    return reading.read_model(reading.Request(path, source, parse_dims(dims), parse_shapes(shapes)))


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
    (size,) = read_model(path, *dims).sizes
    return size.model.pools


def shapes(path, *dims):
    """Each pool's input shape, or why it has no case."""
    return [list(pool.input_shape) if pool.case else pool.reason for pool in pools(path, *dims)]


def on_onnxruntime(path, x, optimised=""):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(optimised)
    return onnxruntime.InferenceSession(path, options).run(None, {"x": np.asarray(x)})


def model(folder, path, *options, backends=("onnxruntime",)):
    named = [word for backend in backends for word in ("-b", backend)]
    return poolcheck(folder, "model", path, "-j", "1", *named, *options)


def outcomes(ran, spec="onnxruntime", key="nodes"):
    return [node["outcomes"].get(spec, node["status"]) for node in ran.report[key]]


def comparisons(path, source, *dims):
    """At each size, those of the pools that depart or cannot be compared, before any run."""
    found = read_model(path, *dims, source=source)
    return [
        [each for each in against.comparisons(found, size) if each.difference or each.doubt]
        for size in found.sizes
    ]


def changes(path, source, *dims):
    return [
        [each.difference or each.doubt for each in own] for own in comparisons(path, source, *dims)
    ]
