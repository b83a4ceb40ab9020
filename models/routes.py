"""How a model file reaches each target: by the route that the target's users take."""

from __future__ import annotations

import math
from dataclasses import replace

from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.models.reading import File, Model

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
_ROUTES = {"onnx": ("onnxruntime",), "torch": ("torch",)}  # The same, by `Adapter.reads`.
# These options make a backend that only its adapter can run, one pool at a time.
_NOT_FOLLOWED = {
    "litert": ("device",),
    "openvino": ("rounding",),
    "pnnx": ("target",),
    "torch-onnx": ("shapes",),
}
_ONLY_EAGER = ("torch", "paddle")  # Of these, so does any option but these two.
_BESIDE_THE_POINT = ("api", "threads")
# The model as it is written, with as little rewriting as its library allows.
_PLAINEST = {"onnxruntime": "onnxruntime@optimization=none"}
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


def home_spec(file: File) -> Spec:
    """The library whose own format the file is."""
    return parse_spec(_PLAINEST.get(file.library, file.library))


def converts(spec: Spec) -> bool:
    """Whether the backend makes another model of the file, with other names and layouts."""
    return spec.name in ("pnnx", "torch-onnx") or bool(spec.adapter().reads)


def why_only_pools(spec: Spec, model: Model) -> str:
    """Why the backend does not get the whole model, or "" if it does."""
    file, adapter = model.file, spec.adapter()
    reads = adapter.reads
    if file.library not in (_ROUTES.get(reads) or _READS.get(spec.name if spec.home else "", ())):
        return "it does not read this format"
    if spec.name == "onnx-reference":
        cells = max(sum(map(math.prod, size.inputs.values())) for size in model.sizes)
        if cells > _REFERENCE_CELLS or file.path.stat().st_size > _REFERENCE_BYTES:
            return "it is too slow for a network of this size"
    for name, value in () if reads else adapter.chosen.items():
        is_eager_only = spec.name in _ONLY_EAGER and name not in _BESIDE_THE_POINT
        is_ignored = is_eager_only or name in _NOT_FOLLOWED.get(spec.name, ())
        if is_ignored and value != adapter.options[name].default:
            return f"poolcheck runs no whole model with {name}={value}"
    return ""


def bits(spec: Spec, file: File) -> int:
    return min(file.bits, _STORAGE_BITS.get(spec.option("storage"), 32))
