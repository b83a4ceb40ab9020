"""Any file that OpenVINO reads, by its own front ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from poolcheck.adapters.openvino import SETUP
from poolcheck.models.engines.engine import CannotTell, Engine
from poolcheck.result import Array

T = TypeVar("T")


@cache
def library() -> Any:
    names: dict[str, Any] = {}
    exec(SETUP, names)  # It keeps the telemetry off.
    return names["ov"]


def resized(model: Any, shapes: Sequence[Sequence[int]]) -> Any:
    copy = model.clone()
    copy.reshape({n: library().PartialShape(list(shape)) for n, shape in enumerate(shapes)})
    return copy


def _in_order(ports: Sequence[Any], given: Mapping[str, T]) -> list[T]:
    """A front end may list a file's inputs in another order."""
    named = [[given[name] for name in port.get_names() if name in given] for port in ports]
    if all(named):
        return [found[0] for found in named]
    if len(given) != len(ports):
        raise CannotTell("poolcheck cannot make up all of its inputs")
    return list(given.values())


class OpenVino(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        self.core, self.device = library().Core(), options.get("device", "CPU").upper()
        self.model = self.core.read_model(path)
        self._compiled: tuple[object, Any] = (), None

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        ports, shape_of = self.model.inputs, library().PartialShape
        arrays = [
            self.cast(
                x, np.float32 if port.element_type.is_real() else port.element_type.to_dtype()
            )
            for port, x in zip(ports, _in_order(ports, feeds), strict=True)
        ]
        shapes = [list(x.shape) for x in arrays]
        # A dynamic model is compiled as it is, as its user would.
        fits = all(
            p.partial_shape.compatible(shape_of(s)) for p, s in zip(ports, shapes, strict=True)
        )
        key = None if fits else shapes
        if self._compiled[0] != key:
            # Without the hint, a CPU that has bfloat16 would compute float32 models in it.
            config: dict[str, object] = {"EXECUTION_MODE_HINT": "ACCURACY"}
            if self.device == "CPU":
                config["INFERENCE_NUM_THREADS"] = 1
            model = self.model if fits else resized(self.model, shapes)
            self._compiled = key, self.core.compile_model(model, self.device, config)
        found = {}
        for number, (port, y) in enumerate(self._compiled[1](arrays).items()):
            name = min(port.get_names(), default="")
            found[name if name and name not in found else f"output {number}"] = np.array(y)
        return found
