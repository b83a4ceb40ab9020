"""A .tflite file on LiteRT's interpreter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.adapters.litert import LiteRt as LiteRtAdapter
from poolcheck.models.engines.engine import Engine
from poolcheck.result import Array


def interpreter(path: Path, xnnpack: bool, keeps_tensors: bool = False) -> Any:
    names: dict[str, Any] = {}
    exec(LiteRtAdapter.setup, names)  # It keeps the telemetry off.
    kinds = names["litert"].OpResolverType
    resolver = kinds.AUTO if xnnpack else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return names["litert"].Interpreter(
        str(path),
        num_threads=1,
        experimental_op_resolver_type=resolver,
        experimental_preserve_all_tensors=keeps_tensors,
    )


def allocate(model: Any, shapes: Sequence[Sequence[int]]) -> None:
    for port, shape in zip(model.get_input_details(), shapes, strict=True):
        if list(port["shape"]) != list(shape):
            model.resize_tensor_input(port["index"], shape)
    model.allocate_tensors()


class LiteRt(Engine):
    def load(self) -> None:
        self._interpreter()

    def _interpreter(self) -> Any:
        # XNNPACK keeps its inner tensors to itself.
        xnnpack = self.adapter.chosen["xnnpack"] == "on" and not self.job.taps
        return interpreter(self.job.path, xnnpack, bool(self.job.taps))

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        # A new interpreter has no state left from the last run, or from a size that it refused.
        model = self._interpreter()
        allocate(model, [x.shape for x in feeds.values()])
        for port, x in zip(model.get_input_details(), feeds.values(), strict=True):
            model.set_tensor(port["index"], _stored(x, port))
        model.invoke()
        inner = model.get_tensor_details() if self.job.taps else ()
        wanted = (each for each in inner if str(each["index"]) in self.job.taps)
        self.tapped = {str(each["index"]): _real(model, each) for each in wanted}
        found: dict[str, Array] = {}
        for number, port in enumerate(model.get_output_details()):
            name = port["name"] if port["name"] not in ("", *found) else f"output {number}"
            found[name] = _real(model, port)
        return found


def _real(model: Any, port: Mapping[str, Any]) -> Array:
    y: Array = model.get_tensor(port["index"])
    scale, zero = port["quantization"]
    return (y.astype(np.float32) - zero) * np.float32(scale) if scale else y


def _stored(x: Array, port: Mapping[str, Any]) -> Array:
    scale, zero = port["quantization"]
    if scale and np.dtype(port["dtype"]).kind in "iu":
        limits = np.iinfo(port["dtype"])
        x = np.clip(np.rint(x / scale) + zero, limits.min, limits.max)
    return np.array(x, port["dtype"])
