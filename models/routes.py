"""How a model file reaches each target: by the route that the target's users take."""

from __future__ import annotations

import math
from dataclasses import replace

from poolcheck.adapters.spec import Spec
from poolcheck.models.engines import Job
from poolcheck.models.readers import File, Model

# By backend, the libraries whose files it reads.
_READS = {
    "onnxruntime": ("onnxruntime",),
    "onnx-reference": ("onnxruntime",),
    "ncnn": ("ncnn",),
    "openvino": ("openvino", "onnxruntime", "litert"),
    "litert": ("litert",),
    "paddle": ("paddle",),
    "torch": ("torch",),
    "pnnx": ("torch", "onnxruntime"),
    "torch-onnx": ("torch",),
}
CONVERTERS = ("pnnx", "torch-onnx")
# The options that an engine follows. Others make a backend that only its adapter can run.
_FOLLOWED = {
    "onnxruntime": ("optimization", "provider"),
    "ncnn": ("packing", "storage", "fp16_arithmetic"),
    "openvino": ("device",),
    "litert": ("xnnpack",),
    "torch-onnx": ("exporter", "opset"),
}
# These say how a case is written or run, which a file says for itself.
_BESIDE_THE_POINT = ("opset", "storage_order", "quantized", "source", "api", "indices", "threads")
# The model as it is written, with as little rewriting as its library allows.
_PLAINEST = {"onnxruntime": {"optimization": "none"}}
_STORAGE_BITS = {"fp16": 16, "bf16": 8}
# onnx-reference computes each window in Python, so it takes minutes for a real network.
_REFERENCE_CELLS, _REFERENCE_BYTES = 2**12, 2**16


def routed(spec: Spec, file: File) -> Spec:
    """A backend that can read ONNX gets the pools of an ONNX file as ONNX."""
    if file.library != "onnxruntime" or spec.name not in ("openvino", "pnnx") or not spec.home:
        return spec
    if any(map(spec.option, ("source", "rounding", "indices", "api"))):
        return spec
    text = f"{spec.text.strip().rstrip(', ')}{',' if spec.options else '@'}source=onnx"
    return replace(spec, text=text, options=(*spec.options, ("source", "onnx")))


def home_job(file: File) -> Job:
    """The file on the library whose own format it is."""
    return Job(file.library, file.path, tuple(_PLAINEST.get(file.library, {}).items()))


def target_job(spec: Spec, model: Model) -> Job | str:
    """Or why the backend does not get the whole model."""
    file = model.file
    if not spec.home or file.library not in _READS.get(spec.name, ()):
        return "it does not read this format"
    if spec.name == "onnx-reference":
        cells = max(sum(map(math.prod, size.inputs.values())) for size in model.sizes)
        if cells > _REFERENCE_CELLS or file.path.stat().st_size > _REFERENCE_BYTES:
            return "it is too slow for a network of this size"
    adapter, followed = spec.adapter(), _FOLLOWED.get(spec.name, ())
    options = {}
    for name, value in adapter.chosen.items():
        is_default = value == adapter.options[name].default
        if name in followed and (not is_default or spec.name == "torch-onnx"):
            options[name] = value
        elif not is_default and name not in _BESIDE_THE_POINT:
            return f"poolcheck runs no whole model with {name}={value}"
    return Job(spec.name, file.path, tuple(options.items()), spec.option("python"))


def bits(job: Job, file: File) -> int:
    return min(file.bits, _STORAGE_BITS.get(dict(job.options).get("storage", ""), 32))
