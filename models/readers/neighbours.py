"""What lies around a pool, for every format.

Exporters move work between a pool and its neighbours: `avg_pool(divisor_override=3)` may become an
average and then a multiplication. So a pool is compared together with the Pad before it and the
factor after it. Each reader says what role each of its operations plays, and `Wiring` follows the
tensors from one operation to the next.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from poolcheck.models.readers.pools import Padding, PoolNode, Span

Role = Literal[
    "",
    "copy",  # It changes no value, and at most adds or drops axes of length 1.
    "quantize",  # It rounds to 8 or 16 bits. Its amount is a Span.
    "reshape",
    "transpose",  # Its amount is the new order of the axes.
    "pad",  # Its amount is a Pad.
    "scale",  # Its amount is the constant that it multiplies by.
    "clamp",  # Its amount is the lowest and the highest value that it gives.
    "positive",  # It gives no negative value, as a sigmoid or a convolution with a fused ReLU.
    "size",  # It reads only the shape.
    "subtract",
    "add",
    "root",
]
RELU = 0.0, math.inf
COPIES = ("copy", "quantize")
RESHAPES = (*COPIES, "reshape")
MOVES = (*RESHAPES, "transpose")


class Pad(NamedTuple):
    """Along the last axes of its tensor."""

    begins: Sequence[int]
    ends: Sequence[int]
    mode: str = "constant"
    value: float = 0.0


@dataclass(eq=False)
class Operation:
    """One node of any format. The tensor that it works on comes first in `reads`."""

    kind: str  # As the format names it.
    reads: Sequence[str]
    writes: Sequence[str]
    role: Role = ""
    amount: Any = None  # As its role says, or None if that cannot be told.
    channels_last: bool = False  # Of a pool's or a convolution's input.
    pool: PoolNode | None = None

    @property
    def is_named_pool(self) -> bool:
        return "pool" in self.kind.lower()

    @property
    def is_convolution(self) -> bool:
        return bool(re.search("conv(?!ert)", self.kind.lower()))

    @property
    def has_weights(self) -> bool:
        return self.is_convolution or bool(re.search("gemm|matmul|fully|inner", self.kind.lower()))


class Wiring:
    """`amount` is for a reader that keeps one Wiring for all sizes, while the amounts change."""

    def __init__(
        self,
        operations: Sequence[Operation],
        outputs: Collection[str],
        amount: Callable[[Any], Any] = lambda operation: operation.amount,
    ) -> None:
        self.operations, self.outputs, self.amount = operations, outputs, amount
        self.producer = {name: each for each in operations for name in each.writes if name}
        self.readers: defaultdict[str, list[Operation]] = defaultdict(list)
        self._depths: dict[str, int] = {}  # By tensor, the most pools on a path that leads to it.
        self._layers: dict[str, int] = {}  # The same for layers with weights.
        for each in operations:
            for name in dict.fromkeys(each.reads) if each.role != "size" else ():
                self.readers[name].append(each)
            for counts, adds in (
                (self._depths, each.is_named_pool),
                (self._layers, each.has_weights),
            ):
                counts.update(dict.fromkeys(each.writes, _most(counts, each) + adds))

    def upstream(self, name: str, across: Collection[str]) -> Iterator[Operation]:
        """What made this tensor, and so on back for as long as the role or kind is in `across`."""
        for _ in self.producer:  # A damaged file may have a cycle.
            if not (found := self.producer.get(name)):
                return
            yield found
            if not found.reads or not _is_among(found, across):
                return
            name = found.reads[0]

    def before(self, operation: Operation, across: Collection[str]) -> Operation | None:
        found = self.upstream(operation.reads[0] if operation.reads else "", across)
        return next((each for each in found if not _is_among(each, across)), None)

    def after(self, operation: Operation, across: Collection[str]) -> list[Operation | None]:
        """What reads its first output, looking past `across`. None is the model's own output."""
        found: list[Operation | None] = []
        names = list(operation.writes[:1])
        for name in names:
            if name in self.outputs:
                found.append(None)
            for reader in self.readers[name]:
                if not _is_among(reader, across) or reader.reads[0] != name:
                    found.append(reader)
                elif reader.writes and reader.writes[0] not in names:
                    names.append(reader.writes[0])
        return found

    def pools(self) -> list[PoolNode]:
        found = (each for each in self.operations if each.pool and not self.normalises(each))
        return [self.surrounded(each, each.pool) for each in found if each.pool]

    def surrounded(self, operation: Operation, pool: PoolNode) -> PoolNode:
        """The pool of this operation, with all that its neighbours say of it."""
        pool = replace(
            pool,
            depth=_most(self._depths, operation),
            layers=_most(self._layers, operation),
            channels_last=operation.channels_last,
        )
        if not operation.reads or not operation.writes:
            return pool
        pad, padding, source = self.before(operation, COPIES), None, operation.reads[0]
        if pad and pad.role == "pad" and pool.case and (widths := self.amount(pad)):
            padding = _padding(widths, pool.case.rank, operation.channels_last)
            source = pad.reads[0] if padding else source
        readers = self.after(operation, ("quantize",))
        # A Flatten or a Squeeze that follows makes it harmless to lose an axis of length 1.
        is_flattened = all(each and each.role in RESHAPES for each in readers)
        [follower, *others] = self.after(operation, MOVES) or [None]
        is_clamped = follower and follower.role == "clamp" and not others
        return replace(
            pool,
            tensors=(operation.reads[0], operation.writes[0]),
            padding=padding,
            never_negative=any(map(self._is_positive, self.upstream(source, MOVES))),
            factor=self._factor(operation, pool.factor),
            then_clamped=self.amount(follower) if is_clamped else None,
            drops_unit_axes=pool.is_reduction or (bool(readers) and is_flattened),
        )

    def _is_positive(self, operation: Operation) -> bool:
        limits = self.amount(operation) if operation.role in ("clamp", "quantize") else None
        return operation.role == "positive" or bool(limits and limits[0] >= 0)

    def _factor(self, operation: Operation, own: float | None) -> float | None:
        """The product of the constants that its output is multiplied by next."""
        factor = 1.0 if own is None else own
        for _ in self.operations:
            [reader, *others] = self.after(operation, RESHAPES) or [None]
            if others or not reader or reader.role != "scale" or not self.amount(reader):
                break
            operation, factor = reader, factor * self.amount(reader)
        return None if factor == 1 else factor

    def normalises(self, operation: Operation, pool: PoolNode | None = None) -> bool:
        """Whether it is a mean over the last axis within a layer or RMS normalisation."""
        pool = pool or operation.pool
        if not pool or not pool.is_reduction or len(pool.input_shape) > 3:
            return False
        for reader in filter(None, self.after(operation, COPIES)):
            further = self.after(reader, COPIES) if reader.role == "add" else []
            if reader.role == "subtract" and reader.reads[0] == operation.reads[0]:
                return True
            if any(each and each.role == "root" for each in further):
                return True
        return False

    def input_span(self, name: str) -> Span | None:
        """The range that this input is quantised for, if that is the first thing done to it."""
        entry = Operation("input", (), (name,))
        readers = filter(None, self.after(entry, ("copy", "reshape", "transpose", "pad")))
        return next((self.amount(each) for each in readers if each.role == "quantize"), None)

    def output_span(self, name: str) -> Span | None:
        found = self.upstream(name, ("copy", "reshape", "transpose"))
        return next((self.amount(each) for each in found if each.role == "quantize"), None)

    def has_channels_last(self, name: str, rank: int) -> bool | None:
        """As the first convolution or pool that this input reaches takes it. None if unknown."""
        if rank < 3:
            return None
        pending, seen = deque([(name, list(range(rank)))]), {name}
        while pending:
            name, axes = pending.popleft()
            for reader in self.readers[name]:
                if reader.is_named_pool or reader.is_convolution:
                    return axes[-1 if reader.channels_last else 1] == rank - 1
                order = self.amount(reader) if reader.role == "transpose" else range(rank)
                if reader.role != "reshape" and order and len(order) == rank:
                    fresh = [each for each in reader.writes if each not in seen]
                    pending += [(each, [axes[axis] for axis in order]) for each in fresh]
                    seen.update(fresh)
        return None


def _most(counts: Mapping[str, int], operation: Operation) -> int:
    return max((counts.get(name, 0) for name in operation.reads), default=0)


def _is_among(operation: Operation, across: Collection[str]) -> bool:
    return operation.role in across or operation.kind in across


def _padding(pad: Pad, rank: int, channels_last: bool) -> Padding | None:
    """None unless it pads only the pool's spatial axes."""
    end = -1 if channels_last else None
    sides = [[*[0] * rank, *side][:end][-rank:] for side in (pad.begins, pad.ends)]
    pads = (*sides[0], *sides[1])
    if sum(map(abs, pads)) != sum(map(abs, [*pad.begins, *pad.ends])):
        return None
    return Padding(pads, pad.mode, pad.value if pad.mode == "constant" else 0.0)


def roles(**kinds: str) -> dict[str, Any]:
    """A reader's table, by kind, from `copy="Identity Dropout"` and the like."""
    return {kind: role for role, listed in kinds.items() for kind in listed.split()}
