"""The cases that a backend offers, or that a run asks for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from poolcheck import inputs
from poolcheck.case import Case
from poolcheck.config import AUTO_PADS, SPELLINGS
from poolcheck.errors import UsageError, choose
from poolcheck.features import Features, features
from poolcheck.ops import DEFAULT_OPS, OPS, VARIANTS, Variant
from poolcheck.region import Clause, alternatives

_WORDS: dict[str, Iterable[str]] = {
    "op": OPS,
    "dtype": inputs.DTYPES,
    "fill": inputs.FILLS,
    "layout": inputs.LAYOUTS,
    "auto_pad": AUTO_PADS,
    "spelling": SPELLINGS,
}
PRESENCES = ("quantization", "divisor_override")
_FLAGS = (*PRESENCES, "ceil_mode", "count_include_pad", "return_indices", "unbatched", "gradient")
PER_AXIS = ("input_shape", "kernel", "stride", "dilation", "pads", "output_size")
KEYS = ("rank", *_WORDS, *_FLAGS, *PER_AXIS, "p")
_OF_SOME_OPS = {name for op in OPS.values() for name in op.fields}


@dataclass(frozen=True)
class Space:
    """`allowed` lists the values of some keys, and `lacks` has further gaps, each with its reason.

    Opt-in ops and quantised cases are drawn only if `allowed` names them.
    """

    allowed: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    lacks: tuple[tuple[str, Clause], ...] = ()

    @staticmethod
    def of(supports: object, lacks: Mapping[str, Sequence[str]] | None = None) -> Space:
        """From a `supports` as a person types it. Raises `UsageError` if it is malformed."""
        if not isinstance(supports, Mapping):
            raise UsageError(f"expected a dict of lists, got {type(supports).__name__}")
        named = {choose("key", key, KEYS): values for key, values in supports.items()}
        allowed = [(key, _checked_values(key, named[key])) for key in KEYS if key in named]
        gaps = [(reason, Clause.parse(terms)) for reason, terms in (lacks or {}).items()]
        return Space(tuple(allowed), tuple(gaps))

    @staticmethod
    def asked(
        ops: Sequence[str] | None = None,
        ranks: Sequence[int] | None = None,
        dtypes: Sequence[str] | None = None,
        quantized: bool | None = None,
    ) -> Space:
        given = {"op": ops, "rank": ranks, "dtype": dtypes, "quantization": quantized}
        return Space.of({key: values for key, values in given.items() if values is not None})

    @cached_property
    def values(self) -> dict[str, tuple[Any, ...]]:
        return dict(self.allowed)

    def __and__(self, other: Space) -> Space:
        both = {**self.values, **other.values}
        for key in self.values.keys() & other.values.keys():
            both[key] = tuple(value for value in self.values[key] if value in other.values[key])
        allowed = tuple((key, both[key]) for key in KEYS if key in both)
        return Space(allowed, tuple(dict.fromkeys(self.lacks + other.lacks)))

    def only(self, key: str, choices: Iterable[Any]) -> list[Any]:
        """Those of `choices` that it allows for the key."""
        return [value for value in choices if key not in self.values or value in self.values[key]]

    @cached_property
    def variants(self) -> list[Variant]:
        """What there is to draw."""
        return [
            variant
            for variant in VARIANTS.values()
            if variant.op in self.values.get("op", DEFAULT_OPS)
            and variant.quantized in self.values.get("quantization", (False,))
            and self.ranks(variant)
            and self.only("dtype", OPS[variant.op].dtypes(variant.quantized))
        ]

    def why_empty(self) -> str:
        if "quantization" not in self.values and (self & Space.asked(quantized=True)).variants:
            return "no case is left: an average of integers is a quantised case, so ask for those"
        return "no case is left: no op that is asked for has such a rank and dtype"

    def ranks(self, variant: Variant) -> list[int]:
        return [r for r in self.only("rank", (1, 2, 3)) if "" not in self.forbidden(variant, r)]

    def forbidden(self, variant: Variant, rank: int) -> Features:
        """The features that no case of this sort may have. With "" among them, there is no case."""
        given = frozenset({variant.op, f"{rank}D", "quantized" * variant.quantized})
        settled = {*OPS, "1D", "2D", "3D", "quantized"}
        found = set(OPS[variant.op].never_drawn)
        for _, clause in self.lacks:
            rest = [
                t for t in clause.terms if not {*alternatives(t.removeprefix("not "))} <= settled
            ]
            if len(rest) < 2 and Clause(tuple({*clause.terms} - {*rest})).holds(given):
                found.update(alternatives(rest[0]) if rest else [""])
        return frozenset(found)

    def refusal(self, case: Case, present: Features | None = None) -> str | None:
        """Why the case lies outside, if it does. `present` may have its features."""
        if self.lacks:
            present = present or features(case)
            for reason, clause in self.lacks:
                if clause.holds(present):
                    return reason
        for key, allowed in self._tests[case.op]:
            value = getattr(case, key)
            if key in PRESENCES:
                value = value is not None
            if not allowed.issuperset(value) if type(value) is tuple else value not in allowed:
                return _outside(key, value)
        return None

    @cached_property
    def _tests(self) -> dict[str, list[tuple[str, frozenset[Any]]]]:
        return {
            name: [
                (key, frozenset(values))
                for key, values in self.allowed
                if key in op.fields or key not in _OF_SOME_OPS
            ]
            for name, op in OPS.items()
        }


def _outside(key: str, value: object) -> str:
    if isinstance(value, bool):
        return f"it offers no case {'with' if value else 'without'} {key}"
    return f"it does not offer {f'that {key}' if isinstance(value, tuple) else f'{key} {value}'}"


def _checked_values(key: str, given: Any) -> tuple[Any, ...]:
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    if isinstance(listed, range) and len(listed) > 2**16:
        raise UsageError(f"{key}: a list of {len(listed):,} is past the limit of 65,536")
    values = {_checked_value(key, value) for value in listed}
    if not values and key != "spelling":
        raise UsageError(f"{key}: the list is empty, so no case is left")
    return tuple(sorted(values))


def _checked_value(key: str, value: Any) -> Any:
    if key in _WORDS:
        return choose(key, value, _WORDS[key])
    if key in _FLAGS:
        if value not in (True, False):
            raise UsageError(f"{key}: expected True or False, got {value!r:.40}")
        return bool(value)
    if key == "p" and (isinstance(value, Real) or value == "inf"):
        return inputs.power(math.inf if value == "inf" else float(value))
    if not isinstance(value, Integral) or (key == "rank" and value not in (1, 2, 3)):
        due = "1, 2 or 3" if key == "rank" else "a number, which holds on every axis"
        raise UsageError(f"{key}: expected {due}, got {value!r:.40}")
    return int(value)
