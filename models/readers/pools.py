"""What a reader finds in a model, as plain data that needs no framework."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import UsageError

T = TypeVar("T")
Shape: TypeAlias = tuple[int, ...]
MOST_CELLS = 2**24  # Of a case that is run. The oracle takes about a gigabyte for that.
_FEW_CHANNELS = 4  # An image has no more.


class Padding(NamedTuple):
    """A node of its own just before a pool."""

    pads: tuple[int, ...]  # As a case's. A negative one crops.
    mode: str = "constant"  # As numpy.pad names it.
    value: float = 0.0


class Span(NamedTuple):
    """The real values that a quantised tensor can hold."""

    low: float
    high: float
    step: float

    @staticmethod
    def of(scale: float, zero_point: int, dtype: str) -> Span:
        limits = np.iinfo(dtype)
        return Span((limits.min - zero_point) * scale, (limits.max - zero_point) * scale, scale)


class Port(NamedTuple):
    """An input or an output of a model, apart from its shape."""

    dtype: str = "float32"  # Of the values that it stands for, so a quantised one has reals.
    alias: str = ""  # A second name, such as the one in a .tflite's signature.
    span: Span | None = None
    channels_last: bool | None = None  # None if the file does not show it.
    is_read: bool = True  # An exporter may leave out an input that nothing reads.
    stored: str = ""  # The type in which a quantised input is given to the library.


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
class PoolNode:
    """A pooling node at one input shape. Without a `case`, `reason` says why it has none."""

    name: str
    op_type: str
    input_shape: Shape = ()
    case: Case | None = None  # Channels first. Its planes may be past the limits of a case.
    reason: str = ""
    excerpt: Excerpt | None = None
    padding: Padding | None = None
    never_negative: bool = False  # What it reads, or what its Pad does.
    factor: float | None = None  # The constant that its output is multiplied by next.
    then_clamped: tuple[float, float] | None = None  # By a ReLU or the like that comes next.
    drops_unit_axes: bool = False  # Then the axes of length 1 in its output make no difference.
    tensors: tuple[str, ...] = ()  # What its engine calls its input and its output.
    channels_last: bool = False  # Of those.
    is_conditional: bool = False  # It is in a branch or a loop, so a run may not reach it.
    is_reduction: bool = False
    is_used: bool = True  # Otherwise an exporter may leave it out.
    depth: int = 0  # The most pools on a path from an input to it.
    layers: int = 0  # The most layers with weights on such a path. Each adds its rounding.


class Snapshot(NamedTuple):
    """A model at one size."""

    pools: list[PoolNode]
    stops: str = ""  # Why it cannot run at this size.
    undefined: str = ""  # Why the file says nothing of this size.


class Reader(ABC):
    dialect: str  # The one in which its nodes mean what their author meant.
    library: str  # The backend whose own format it is.
    inputs: Mapping[str, tuple[int | str, ...]]  # Each side is a number or a dimension's name.
    ports: Mapping[str, Port]  # Of all the inputs, in the file's order.
    outputs: Mapping[str, Port] = {}  # Those of which the file says more than a run shows.
    keeps_order = True  # Whether the inputs and the outputs are in the order of the source.
    examples: Mapping[str, int] = {}  # Sizes to take for dimensions that are not given.
    any_rank: Collection[str] = ()  # The inputs of which the file does not give even that.
    has_names = False  # Whether the file keeps the names that its author gave the dimensions.
    has_batch = True  # Whether `inputs` has the batch axis.
    channels_last = False  # The format's habit, for an input whose layout nothing else shows.
    is_resizable = False  # Whether its library lets a user change a side that the file fixes.
    bits = 32  # Of the narrowest numbers that it stores or computes in.

    @abstractmethod
    def at(self, sizes: Mapping[str, int]) -> Snapshot: ...

    def batch_dimensions(self) -> list[str]:
        firsts = [sides[0] for sides in self.inputs.values() if sides and self.has_batch]
        return [side for side in firsts if isinstance(side, str)]

    def default_sizes(self) -> dict[str, int]:
        """A batch size changes no window, so it need not be asked for."""
        return {**dict.fromkeys(self.batch_dimensions(), 1), **self.examples}

    def has_channels_last(self, name: str) -> bool:
        """As the file shows it, or else as the input's sides suggest."""
        if (shown := self.ports[name].channels_last) is not None:
            return shown
        sides = self.inputs[name]
        few = [isinstance(side, int) and side <= _FEW_CHANNELS for side in sides]
        return few[-1] if len(sides) > 3 and few[1] != few[-1] else self.channels_last

    def shapes(self, sizes: Mapping[str, int]) -> dict[str, Shape]:
        """Raises `UsageError` if a dimension has no size."""
        sides = (side for own in self.inputs.values() for side in own if isinstance(side, str))
        if unset := [name for name in dict.fromkeys(sides) if name not in sizes]:
            flags = " ".join(f"--dim {name}=SIZE" for name in unset)
            raise UsageError(f"the shape of its input is symbolic. Give the sizes: {flags}")
        return {
            name: tuple(sizes[side] if isinstance(side, str) else side for side in own)
            for name, own in self.inputs.items()
        }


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


class Names:
    """Tells apart nodes that a file gives one name."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def unique(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self.unique(f"{name} #{self._uses[name]}")


def channels_first(shape: Sequence[T]) -> tuple[T, ...]:
    return (*shape[:1], *shape[-1:], *shape[1:-1])


def reduces_planes(axes: Iterable[int], rank: int) -> str:
    """Where the channels are, "first" or "last", if reducing these axes is a global pool."""
    reduced = sorted(axis % max(rank, 1) for axis in axes)
    if 3 <= rank <= 5 and reduced == [*range(2, rank)]:
        return "first"
    return "last" if 4 <= rank <= 5 and reduced == [*range(1, rank - 1)] else ""


def as_computed(case: Case, sides: Shape, dialect: Dialect, counts_overhang: bool = False) -> Case:
    """The pool in `dialect` that has the windows which the file's own library gives it.

    Ceil mode differs by library and even by node, so where that shows it is written out as pads.
    """
    if not case.is_sliding or not geometry.has_axes(case):
        return case
    if geometry.output_shape(case, dialect)[2:] == sides and not counts_overhang:
        return case
    axes = geometry.axes(case, dialect)
    reaches = [
        (n - 1) * a.stride + a.span - a.length - a.begin for n, a in zip(sides, axes, strict=True)
    ]
    ends = [max(axis.end, reach) for axis, reach in zip(axes, reaches, strict=True)]
    if case.count_include_pad and not counts_overhang:
        raise UsageError("its last window lies past the input, and has no defined divisor")
    pads = (*(axis.begin for axis in axes), *ends)
    return case.replace(auto_pad="NOTSET", ceil_mode=False, pads=pads)
