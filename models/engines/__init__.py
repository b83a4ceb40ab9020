"""A whole model file on one library, by that library's own reader. All this runs in a `Child`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple

from poolcheck.models.engines.engine import CannotTell, Engine, first_line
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


class Job(NamedTuple):
    library: str
    path: Path
    options: tuple[tuple[str, str], ...] = ()
    python: str = ""


class Ran(NamedTuple):
    # "untold" is no fault of the library's or the model's: it is not installed, say.
    stopped: Literal["", "load", "run", "untold"] = ""
    error: str = ""
    outputs: tuple[tuple[str, Packed], ...] = ()
    has_weights: bool = True
    input_kinds: str = ""  # For each input, "f" if it takes real numbers, and else "i".


def attempt(job: Job, feeds: Mapping[str, Packed]) -> Ran:
    stage: Literal["load", "run"] = "load"
    try:
        if job not in _loaded:
            module, _, name = _ENGINES[job.library].partition(":")
            kind = getattr(import_module(f"{__name__}.{module}"), name)
            _loaded[job] = kind(job.path, dict(job.options))
        engine, stage = _loaded[job], "run"
        engine.input_kinds = ""
        outputs = engine.run({name: unpack(x) for name, x in feeds.items()})
    except ImportError as error:
        return Ran("untold", f"{error.name or job.library} is not installed")
    except (CannotTell, MemoryError) as error:
        return Ran("untold", first_line(error))
    except Exception as error:  # Each library has error types of its own.
        return Ran(stage, sentence(error))
    packed = tuple((name, pack(y)) for name, y in outputs.items())
    return Ran("", "", packed, engine.has_weights, engine.input_kinds)


def sentence(error: Exception) -> str:
    return first_line(_PLACES.split(str(error))[-1].strip() or error)
