"""What the rest of poolcheck needs to know of an op. Each file beside this one defines a family."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from poolcheck.inputs import DTYPES, FLOAT_DTYPES, QUANTIZED_DTYPES

_WINDOW_FIELDS = {
    "sliding": ("kernel", "stride", "dilation", "pads", "auto_pad", "ceil_mode"),
    "adaptive": ("output_size",),
    "global": (),
}


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    family: str  # Names its oracle.
    windows: Literal["sliding", "adaptive", "global"]
    weight: int  # Its share of a profile.
    # Its other fields, each with the values to draw. The first is the plainest.
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # The features that those fields give a case.
    features: Callable[..., Mapping[str, object]] = lambda **_: {}
    invalid_options: tuple[tuple[str, Any], ...] = ()  # Fields and values, for `invalid`.
    required: tuple[str, ...] = ()
    takes_integers: bool = False
    can_be_quantized: bool = False
    has_gradient: bool = True
    # The case describes a pool. The op gets that pool's answer, and has its input's shape.
    inverts: bool = False
    never_drawn: tuple[str, ...] = ()  # Features.
    favoured_fills: tuple[str, ...] = ()
    opt_in: bool = False  # A backend written for release 0.1.0 cannot know it.

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return (*_WINDOW_FIELDS[self.windows], *self.options)

    @property
    def operands(self) -> tuple[str, ...]:
        """The arrays that a backend is given, by their names in its program."""
        return ("x", "where") if self.inverts else ("x",)

    def dtypes(self, quantized: bool = False) -> tuple[str, ...]:
        if quantized:
            return QUANTIZED_DTYPES if self.can_be_quantized else ()
        return DTYPES if self.takes_integers else FLOAT_DTYPES
