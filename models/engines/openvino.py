"""Any file that OpenVINO reads, by its own front ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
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


def tensor_key(output: Any) -> str:
    """A name that is the same in every process that reads the file."""
    return f"{output.get_node().get_friendly_name()}:{output.get_index()}"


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
    def load(self) -> None:
        self.model = library().Core().read_model(self.job.path)
        self._output_count = len(self.model.outputs)
        inner = (port for op in self.model.get_ordered_ops() for port in op.outputs())
        wanted = {tensor_key(port): port for port in inner if tensor_key(port) in self.job.taps}
        # A Result of its own for each tap, since a pool's output may be the model's too.
        self.model.add_results([library().op.Result(port) for port in wanted.values()])
        self._taps = list(wanted)
        self._compiled: tuple[object, Any] = (), None

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        ports, shape_of = self.model.inputs, library().PartialShape
        arrays = [
            np.array(x, np.float32 if port.element_type.is_real() else port.element_type.to_dtype())
            for port, x in zip(ports, _in_order(ports, feeds), strict=True)
        ]
        shapes = [list(x.shape) for x in arrays]
        # A dynamic model is compiled as it is, as its user would.
        fits = all(
            p.partial_shape.compatible(shape_of(s)) for p, s in zip(ports, shapes, strict=True)
        )
        key = None if fits else shapes
        if self._compiled[0] != key:
            model = self.model if fits else resized(self.model, shapes)
            self._compiled = (
                key,
                self.executed(self.adapter.compilation(1), model=model)["compiled"],
            )
        request, found = self._compiled[1].create_infer_request(), {}
        request.infer(arrays)
        given = [np.array(each.data) for each in request.output_tensors]
        self.tapped = dict(zip(self._taps, given[self._output_count :], strict=True))
        for number, port in enumerate(self.model.outputs[: self._output_count]):
            name = min(port.get_names(), default="")
            found[name if name and name not in found else f"output {number}"] = given[number]
        return found
