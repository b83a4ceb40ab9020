"""What a reader finds in a model, as plain data that needs no framework."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from poolcheck.case import Case
from poolcheck.errors import UsageError

Shape: TypeAlias = tuple[int, ...]
MOST_CELLS = 2**24  # Of a case that is run. The oracle takes about a gigabyte for that.


class Padding(NamedTuple):
    """A node of its own just before a pool."""

    pads: tuple[int, ...]  # As a case's. A negative one crops.
    mode: str = "constant"  # As numpy.pad names it.
    value: float = 0.0


@dataclass(frozen=True)
class Excerpt:
    """How an ONNX file writes a pool, and what of its surroundings an optimiser can act on."""

    operator: str
    opset: int
    ir_version: int
    attributes: tuple[tuple[str, int | str | tuple[int, ...]], ...]
    axes: tuple[int, ...] | None = None  # Of a reduction, where they are an input.
    given_shape: bool = False  # Whether a MaxUnpool is told its output's shape.
    channels_last: bool = False
    symbolic: tuple[int, ...] = ()  # The axes whose length is not known on loading.
    stated: tuple[int | None, ...] = ()  # The spatial output sizes that the file declares.
    output_dtype: str = ""  # Of its QuantizeLinear, if that is not the input's.
    padding: Padding | None = None  # If it could be merged into the pool.
    never_negative: bool = False  # What that Pad reads.
    # Where a wrongly inferred output size would do harm: "Shape", "Concat" or both.
    followers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pool:
    """A pooling node at one input shape. Without a `case`, `reason` says why it has none."""

    name: str
    op_type: str
    input_shape: Shape = ()
    case: Case | None = None  # Channels first. Its planes may be past the limits of a case.
    reason: str = ""
    excerpt: Excerpt | None = None
    padding: Padding | None = None
    factor: float | None = None  # The constant that its output is multiplied by next.
    is_reduction: bool = False
    is_used: bool = True  # Otherwise an exporter may leave it out.
    depth: int = 0  # The most pools on a path from an input to it.


class Snapshot(NamedTuple):
    """A model at one size."""

    pools: list[Pool]
    shapes: frozenset[Shape] | None = None  # Of all its tensors, if they can all be told.


class Reader(Protocol):
    dialect: str  # The one in which its nodes mean what their author meant.
    inputs: Mapping[str, tuple[int | str, ...]]  # Each side is a number or a dimension's name.
    examples: Mapping[str, int]  # Sizes to take for dimensions that are not given.
    has_names: bool  # Whether the file keeps the names that its author gave the dimensions.
    has_batch: bool  # Whether `inputs` has the batch axis.

    def at(self, sizes: Mapping[str, int]) -> Snapshot: ...


def case_of(fields: Mapping[str, Any], shape: Sequence[int]) -> Case:
    """Only one plane is held to the limits, since a large node is checked on fewer planes."""
    if not 3 <= len(shape) <= 5:
        raise UsageError(f"poolcheck pools 1 to 3 axes, and its input has shape {list(shape)}")
    if min(shape) < 1:
        raise UsageError("its input is empty")
    if math.prod(shape[2:]) > MOST_CELLS:
        raise UsageError(f"one plane of its input is past the limit of {MOST_CELLS:,} cells")
    plane = Case.from_dict({**fields, "input_shape": [1, 1, *shape[2:]]})
    return plane.replace(input_shape=tuple(shape))


def depths(steps: Iterable[tuple[Sequence[str], Sequence[str], bool]]) -> list[int]:
    """`Pool.depth` for each step: what it reads, what it writes, and whether it pools."""
    behind: dict[str, int] = {}
    found = []
    for reads, writes, pools in steps:
        found.append(max((behind.get(name, 0) for name in reads), default=0))
        behind |= dict.fromkeys(writes, found[-1] + pools)
    return found


class Names:
    """Tells apart nodes that a file gives one name."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def unique(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self.unique(f"{name} #{self._uses[name]}")


def first_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
