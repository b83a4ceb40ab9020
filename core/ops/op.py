"""What the rest of poolcheck needs to know of an op. Each file beside this one defines a family."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from poolcheck.arrays.inputs import DTYPES, FLOAT_DTYPES, QUANTIZED_DTYPES
from poolcheck.windows import KINDS, Windows


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    family: str  # Names its oracle.
    windows: str  # Names how its windows lie: a key of `windows.KINDS`.
    weight: int  # Its share of a profile.
    # Its other fields, each with the values to draw. The first is the plainest.
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # The features that those fields give a case.
    features: Callable[..., Mapping[str, object]] = lambda **_: {}
    invalid_options: tuple[tuple[str, Any], ...] = ()  # Fields and values, for `invalid`.
    required: tuple[str, ...] = ()
    ranks: tuple[int, ...] = (1, 2, 3)
    takes_integers: bool = False
    can_be_quantized: bool = False
    # Whether the usual blocks draw its gradient. That of unpooling has a block of its own.
    has_gradient: bool = True
    # The case describes a pool. The op gets that pool's answer, and has its input's shape.
    inverts: bool = False
    never_drawn: tuple[str, ...] = ()  # Features.
    favoured_fills: tuple[str, ...] = ()
    opt_in: bool = False  # A backend written for release 0.1.0 cannot know it.

    @cached_property
    def window_kind(self) -> type[Windows]:
        return KINDS[self.windows]

    @cached_property
    def window_fields(self) -> tuple[str, ...]:
        """The fields of a case that place its windows."""
        return tuple(each.name for each in fields(self.window_kind) if each.name != "lengths")

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return (*self.window_fields, *self.options)

    @property
    def operands(self) -> tuple[str, ...]:
        """The arrays that a backend is given, by their names in its program."""
        return ("x", "where") if self.inverts else ("x",)

    def dtypes(self, quantized: bool = False) -> tuple[str, ...]:
        if quantized:
            return QUANTIZED_DTYPES if self.can_be_quantized else ()
        return DTYPES if self.takes_integers else FLOAT_DTYPES
