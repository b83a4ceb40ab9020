"""A .tflite file on LiteRT's interpreter."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.models.engines.engine import Engine
from poolcheck.result import Array


def interpreter(path: Path, xnnpack: bool) -> Any:
    # On Windows it imports OpenVINO, if that is installed.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(str(path), num_threads=1, experimental_op_resolver_type=resolver)


def allocate(model: Any, shapes: Sequence[Sequence[int]]) -> None:
    for port, shape in zip(model.get_input_details(), shapes, strict=True):
        if list(port["shape"]) != list(shape):
            model.resize_tensor_input(port["index"], shape)
    model.allocate_tensors()


class LiteRt(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        self.path, self.xnnpack = path, options.get("xnnpack") != "off"
        interpreter(path, self.xnnpack)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        # A size that it has refused leaves an interpreter unusable.
        model = interpreter(self.path, self.xnnpack)
        allocate(model, [x.shape for x in feeds.values()])
        for port, x in zip(model.get_input_details(), feeds.values(), strict=True):
            model.set_tensor(port["index"], self._stored(x, port))
        model.invoke()
        found: dict[str, Array] = {}
        for number, port in enumerate(model.get_output_details()):
            y, (scale, zero) = model.get_tensor(port["index"]), port["quantization"]
            name = port["name"] if port["name"] not in ("", *found) else f"output {number}"
            found[name] = (y.astype(np.float32) - zero) * scale if scale else y
        return found

    def _stored(self, x: Array, port: Mapping[str, Any]) -> Array:
        scale, zero = port["quantization"]
        if not scale or np.dtype(port["dtype"]).kind not in "iu":
            return self.cast(x, port["dtype"])
        self.input_kinds += "f"
        limits = np.iinfo(port["dtype"])
        return np.array(np.clip(np.rint(x / scale) + zero, limits.min, limits.max), port["dtype"])
