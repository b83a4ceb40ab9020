"""The fields of a case, and what follows from them alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from poolcheck.cases.neighbour_steps import Neighbours
from poolcheck.ops import OPS, Variant
from poolcheck.ops.op import Op
from poolcheck.windows import Windows

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
DEFAULT_SPELLINGS = ("scalars", "defaults_omitted", "positional", "flat_pads", "nested_pads")
SPELLINGS = (*DEFAULT_SPELLINGS, "defaults_spelled", "short_lists", "strided_out")


class Quantization(NamedTuple):
    """A stored integer x stands for scale * (x - zero_point)."""

    scale: float
    zero_point: int
    output_scale: float
    output_zero_point: int


class WrongSize(NamedTuple):
    """One axis of a tensor that the backward op is handed has the wrong size."""

    tensor: str  # "gradient" or "indices".
    axis: int
    size: int


@dataclass(frozen=True)
class Config:
    """docs/formats.md describes the fields. Programs pass them by position, so keep the order."""

    op: str
    input_shape: tuple[int, ...]
    dtype: str = "float32"
    input: tuple[float, ...] | None = None
    fill: str = "distinct"
    kernel: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    auto_pad: str = "NOTSET"
    ceil_mode: bool = False
    count_include_pad: bool = False
    return_indices: bool = False
    divisor_override: int | None = None
    output_size: tuple[int, ...] = ()
    layout: str = "contiguous"
    unbatched: bool = False
    gradient: bool = False
    spelling: tuple[str, ...] = ()
    label: str = field(default="", compare=False)
    p: float | None = None
    quantization: Quantization | None = None
    clamp: tuple[float, float] | None = None
    gradient_layout: str = "contiguous"
    mismatch: WrongSize | None = None
    stray_index: int | None = None  # For unpooling: it takes the place of the last index.
    random_u: tuple[float, ...] = ()  # For a fractional pool: where its windows fall.
    neighbours: Neighbours | None = field(default=None, kw_only=True)
    # No part of the case: the `Dialect` of the backend that it is handed to, if not `portable`.
    dialect: Any = field(default=None, compare=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        ones = (1,) * self.rank
        for name, default in ("stride", ones), ("dilation", ones), ("pads", (0, 0) * self.rank):
            if not getattr(self, name):
                object.__setattr__(self, name, default)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle makes each NaN anew, and a tuple's NaN equals only the same object."""
        vars(self).update(state)
        if self.input and math.isnan(sum(self.input)):
            vars(self)["input"] = tuple(math.nan if v != v else v for v in self.input)

    @property
    def definition(self) -> Op:
        return OPS[self.op]

    @property
    def windows(self) -> Windows:
        op, own = OPS[self.op], vars(self)
        return _windows(op, self.input_shape[2:], *[own[name] for name in op.window_fields])

    @property
    def variant(self) -> Variant:
        return Variant(self.op, self.quantization is not None)

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.input_shape) - 2

    @property
    def cells(self) -> int:
        return math.prod(self.input_shape)

    @property
    def is_max(self) -> bool:
        return OPS[self.op].family == "max"

    @property
    def unpool_gradient(self) -> bool:
        """It has a key of its own in `supports`, as a pool's backward pass cannot compute it."""
        return self.gradient and OPS[self.op].inverts

    @property
    def is_sliding(self) -> bool:
        return OPS[self.op].windows == "sliding"


@lru_cache(maxsize=8192)
def _windows(op: Op, *numbers: Any) -> Windows:
    """Many cases have the same windows, and so share what the object has worked out."""
    return op.window_kind(*numbers)
