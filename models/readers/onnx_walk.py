"""Shapes and small values, carried through a graph op by op.

ONNX's own inference computes no values, does not follow a loop, and before opset 22 gives a ceil
pool a window that no runtime computes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from onnx import TensorProto

from poolcheck.models.readers.onnx_inference import Conflict, outputs_of
from poolcheck.models.readers.onnx_ops import Body, Graph, Op, Tensor
from poolcheck.models.readers.onnx_pools import pooled

Known: TypeAlias = Mapping[str, Tensor]
Cache: TypeAlias = dict[object, list[Tensor] | str]
UNSET = "symbolic"  # The `why` of an input with a dimension that was not given.
_STOPS = "the model cannot run as far"
_MOST_TURNS = 64
_MOST_FORKS = 4
_ABSENT = Tensor()


class Walk:
    """One pass at these sizes. `visit` sees each body, once for each time that it runs.

    Without `sizes`, it finds only what a runtime would believe on loading the file. `choices` says
    which way to go at each If that the data decides and whose branches differ in shape; it is
    added to as more are met.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Sequence[int | str]],
        sizes: Mapping[str, int] | None,
        cache: Cache,
        visit: Callable[[Body, Known], None] = lambda *_: None,
        choices: Sequence[bool] = (),
    ) -> None:
        self.graph, self.real, self.sizes = graph, sizes is not None, sizes or {}
        self.cache, self.visit, self.choices, self._forks = cache, visit, list(choices), 0
        self.known: dict[str, Tensor] = dict(graph.constants)
        self.conflicts: set[Op] = set()
        for name in graph.main.inputs:
            if name in inputs:
                shape = tuple(self.sizes.get(n) if isinstance(n, str) else n for n in inputs[name])
                why = UNSET if None in shape else ""
                self.known[name] = Tensor(graph.stated[name][0], shape, why=why)
            elif name not in graph.constants:
                dtype = graph.stated.get(name, (0,))[0]
                self.known[name] = Tensor(dtype, why=f"the file gives no shape for input {name!r}")
        self._body(graph.main, ())

    def _tensor(self, name: str) -> Tensor:
        if not name:
            return _ABSENT
        return self.known.get(name) or Tensor(why=f"nothing in the model gives {name!r}")

    def _body(self, body: Body, given: Sequence[Tensor]) -> list[Tensor]:
        self.known.update(zip(body.inputs, given, strict=False))
        for op in body.ops:
            inputs = tuple(map(self._tensor, op.inputs))
            found = self._control(op, inputs) if op.bodies else self._plain(op, inputs)
            why = next((tensor.why for tensor in inputs if tensor.why), "")
            for n, name in enumerate(op.writes):
                tensor = found[n] if n < len(found) else _ABSENT
                if tensor.sides is None or not self.real:
                    tensor = self._completed(op, name, tensor, why)
                elif why and tensor.data is None and not tensor.shape[1:]:  # type: ignore[index]
                    tensor = tensor._replace(why=why)  # It may be a list of sizes.
                self.known[name] = tensor
        self.visit(body, self.known)
        return list(map(self._tensor, body.outputs))

    def _plain(self, op: Op, given: tuple[Tensor, ...]) -> list[Tensor]:
        key = op.signature, given, self.real
        if key not in self.cache:
            try:
                found = pooled(op, given) if self.real else None
                self.cache[key] = found or outputs_of(op, given, self.real)
            except Conflict as error:
                self.cache[key] = str(error)
        if isinstance(cached := self.cache[key], str):
            self.conflicts.add(op)
            why = f"{_STOPS}, since node {op.name!r} fails: {cached}"
            return [Tensor(why=why)] * len(op.writes)
        return cached

    def _completed(self, op: Op, name: str, tensor: Tensor, why: str) -> Tensor:
        """With what the file declares. That may be stale, so it only fills gaps."""
        why = tensor.why or why
        if tensor.items is not None or (self.real and why.startswith((UNSET, _STOPS))):
            return tensor._replace(why=why)
        dtype, stated = self.graph.stated.get(name, (0, None))
        shape = tensor.shape
        if stated is not None and (shape is None or len(shape) == len(stated)):
            sides = [self.sizes.get(n) if isinstance(n, str) else n for n in stated]
            pairs = list(zip(shape or sides, sides, strict=True))
            # A runtime forgets a size on which the file and its own inference disagree.
            shape = tuple(
                b if a is None else a if self.real or b in (a, None) else None for a, b in pairs
            )
        if shape != tensor.shape:
            tensor = Tensor(tensor.dtype, shape)
        if tensor.sides is None:
            told = "depends on the data" if tensor.dtype and not op.domain else "cannot be told"
            tensor = tensor._replace(
                why=why or f"the shape that {op.op_type} {op.name!r} gives {told}"
            )
        return tensor._replace(dtype=tensor.dtype or dtype)

    def _control(self, op: Op, given: tuple[Tensor, ...]) -> list[Tensor]:
        if op.kind == "If" and given and op.bodies.keys() == {"then_branch", "else_branch"}:
            return self._if(op, given[0].scalar)
        if op.kind == "Loop" and len(given) >= 2 and "body" in op.bodies:
            return self._loop(op, given)
        if op.kind == "Scan" and "body" in op.bodies and op.opsets.get("", 0) > 8:
            return self._scan(op, given)
        for body in op.bodies.values():
            self._body(body, [self._completed(op, name, _ABSENT, "") for name in body.inputs])
        return []

    def _if(self, op: Op, condition: bool | None) -> list[Tensor]:
        then, otherwise = (self._body(op.bodies[f"{n}_branch"], ()) for n in ("then", "else"))
        forks = [t.shape for t in then] != [t.shape for t in otherwise]
        if condition is None and self.real and forks and self._forks < _MOST_FORKS:
            if self._forks == len(self.choices):
                self.choices.append(True)
            condition, self._forks = self.choices[self._forks], self._forks + 1
        if condition is None:
            return list(map(_either, then, otherwise))
        return then if condition else otherwise

    def _loop(self, op: Op, given: tuple[Tensor, ...]) -> list[Tensor]:
        body, trips, carried = op.bodies["body"], given[0].scalar, list(given[2:])
        going = given[1] if op.inputs[1] else Tensor.of(True)
        exits: list[list[Tensor]] = []  # What it carries wherever it might end.
        scans: list[Tensor] = []
        sure, turn = not op.inputs[0] or trips is not None, 0
        while turn != trips and going.scalar is not False and turn < _MOST_TURNS * self.real:
            sure = sure and going.scalar is not None
            if not sure:
                exits.append(carried)
            found = self._body(body, [Tensor.of(np.int64(turn)), Tensor.of(True), *carried])
            going = found[0] if op.inputs[1] and found else going
            carried, scans, turn = found[1 : 1 + len(carried)], found[1 + len(carried) :], turn + 1
        goes_on = turn != trips and going.scalar is not False
        if goes_on or not turn:  # A body that never runs is still looked into.
            heads = [Tensor(TensorProto.INT64, ()), Tensor(TensorProto.BOOL, ())]
            later, scans = self._settled(body, heads, carried, [], 1)
            carried = later if goes_on else carried
        length = (None if op.inputs[1] else trips) if goes_on else turn
        for other in exits:
            carried = list(map(_either, carried, other))
        return carried + [_stacked(tensor, 0, length if sure else None) for tensor in scans]

    def _scan(self, op: Op, given: tuple[Tensor, ...]) -> list[Tensor]:
        states = len(given) - op.attributes.get("num_scan_inputs", 1)
        slices, length = [], None
        axes = [*op.attributes.get("scan_input_axes", ()), *[0] * len(given)]
        for tensor, axis in zip(given[states:], axes, strict=False):
            sides = list(tensor.shape or ())
            length = sides.pop(axis % len(sides)) if sides else length
            slices.append(tensor._replace(shape=tensor.shape and tuple(sides), data=None))
        carried, scans = self._settled(op.bodies["body"], [], list(given[:states]), slices, 0)
        axes = [*op.attributes.get("scan_output_axes", ()), *[0] * len(scans)]
        return carried + [_stacked(t, axis, length) for t, axis in zip(scans, axes, strict=False)]

    def _settled(
        self, body: Body, heads: list[Tensor], carried: list[Tensor], tails: list[Tensor], skip: int
    ) -> tuple[list[Tensor], list[Tensor]]:
        """What holds on every further turn: whatever a turn changes is forgotten."""
        while True:
            found = self._body(body, [*heads, *carried, *tails])[skip:]
            merged = list(map(_either, carried, found))
            if [t[:3] for t in merged] == [t[:3] for t in carried]:
                return merged, found[len(carried) :]
            carried = merged


def _either(one: Tensor, other: Tensor) -> Tensor:
    if one == other:
        return one
    shape = None
    if one.shape is not None and other.shape is not None and len(one.shape) == len(other.shape):
        shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    why = one.why or other.why or "its shape varies with a branch or a turn that the data decides"
    return Tensor(one.dtype, shape, why=why if shape is None or None in shape else "")


def _stacked(tensor: Tensor, axis: int, length: int | None) -> Tensor:
    if tensor.shape is None:
        return tensor
    axis %= len(tensor.shape) + 1
    return tensor._replace(shape=(*tensor.shape[:axis], length, *tensor.shape[axis:]), data=None)
