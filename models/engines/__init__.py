"""A whole model file on one library, by that library's own reader. All this runs in a `Child`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Literal, NamedTuple

from poolcheck.models.engines.engine import CannotTell, Engine, Job, first_line
from poolcheck.workers.wire import Packed, pack, unpack

_ENGINES = {
    "onnxruntime": "onnx:OnnxRuntime",
    "onnx-reference": "onnx:OnnxReference",
    "ncnn": "ncnn:Ncnn",
    "openvino": "openvino:OpenVino",
    "litert": "litert:LiteRt",
    "paddle": "paddle:Paddle",
    "torch": "torch:Torch",
    "pnnx": "converters:Pnnx",
    "torch-onnx": "converters:TorchOnnx",
}
# The places in a library's source that it puts in front of an error.
_PLACES = re.compile(
    r"(?:Exception from|failed at) \S+:\d+:|While validating (?:ONNX )?node '.*?':"
    r"|\[ONNXRuntimeError\] : \d+ : \w+ :|Load model from .*? failed:| was false\. "
    r"|\((?:InvalidArgument|PreconditionNotMet)\)|InvalidArgumentError:"
)
_loaded: dict[Job, Engine] = {}


class Ran(NamedTuple):
    # "untold" is no fault of the library's or the model's: it is not installed, say.
    stopped: Literal["", "load", "run", "untold"] = ""
    error: str = ""
    outputs: Mapping[str, Packed] = {}
    tapped: Mapping[str, Packed] = {}
    has_weights: bool = True


def attempt(job: Job, feeds: Mapping[str, Packed]) -> Ran:
    stage: Literal["load", "run"] = "load"
    try:
        if job not in _loaded:
            place = "converters:Route" if job.spec.adapter().reads else _ENGINES[job.spec.name]
            module, _, name = place.partition(":")
            _loaded[job] = getattr(import_module(f"{__name__}.{module}"), name)(job)
        engine, stage = _loaded[job], "run"
        outputs = engine.run({name: unpack(x) for name, x in feeds.items()})
    except ImportError as error:
        return Ran("untold", f"{error.name or job.spec.name} is not installed")
    except (CannotTell, MemoryError) as error:
        return Ran("untold", first_line(error))
    except Exception as error:  # Each library has error types of its own.
        return Ran(stage, sentence(error))
    packed, tapped = ({n: pack(y) for n, y in each.items()} for each in (outputs, engine.tapped))
    return Ran("", "", packed, tapped, engine.has_weights)


def sentence(error: Exception) -> str:
    return first_line(_PLACES.split(str(error))[-1].strip() or error)
