"""The cases that a backend offers, or that a run asks for.

Few kernels compute every pool, and a case that one never claimed must not count against it. A
`Space` describes a set of cases in two ways. It may list the values of a field, as a user's
`supports = {"op": ["max"], "rank": [2]}` does. And it may rule out a combination of features, with
a reason, as in "torch dilates only a maximum".

`a & b` has the cases that lie in both. The suites draw within a space, and `refusal` says why a
given case lies outside it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import clamp_fault
from poolcheck.cases.fields import AUTO_PADS, SPELLINGS
from poolcheck.cases.limits import MAX_NUMBER
from poolcheck.cases.mismatched_tensors import tensor_fault
from poolcheck.cases.neighbours import neighbour_fault
from poolcheck.errors import UsageError, choose
from poolcheck.features.of_case import Features, features
from poolcheck.features.region import Clause, alternatives
from poolcheck.features.widths import HUGE, LEAST_HUGE
from poolcheck.ops import DEFAULT_OPS, OPS, VARIANTS, Variant

_WORDS: dict[str, Iterable[str]] = {
    "op": OPS,
    "dtype": inputs.DTYPES,
    "fill": inputs.FILLS,
    "layout": inputs.ALL_LAYOUTS,
    "gradient_layout": inputs.ALL_LAYOUTS,
    "auto_pad": AUTO_PADS,
    "spelling": SPELLINGS,
}
PRESENCES = ("quantization", "divisor_override", "clamp", "mismatch", "stray_index", "neighbours")
_FLAGS = (
    *(*PRESENCES, "ceil_mode", "count_include_pad", "return_indices", "unbatched"),
    *("gradient", "unpool_gradient"),
)
PER_AXIS = ("input_shape", "kernel", "stride", "dilation", "pads", "output_size")
KEYS = ("rank", *_WORDS, *_FLAGS, *PER_AXIS, "p", "limit")
# A backend written before these existed might misread them, so they must be named.
NAMED_ONLY: dict[str, tuple[Any, ...]] = {
    "dtype": ("int16",),
    "clamp": (True,),
    "layout": inputs.VIEWS,
    "gradient_layout": inputs.ALL_LAYOUTS[1:],
    "spelling": ("short_lists", "strided_out"),
    "mismatch": (True,),
    "stray_index": (True,),
    "unpool_gradient": (True,),
    "neighbours": (True,),
}
_REQUIRES = "it requires "
_OF_SOME_OPS = {name for op in OPS.values() for name in op.fields}


@dataclass(frozen=True)
class Space:
    """`allowed` lists the values of some keys, and `lacks` has further gaps, each with its reason.

    Opt-in ops, quantised cases and what is `NAMED_ONLY` are drawn only if `allowed` names them.
    Its "limit" has one value: the largest size, stride or pad.
    """

    allowed: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    lacks: tuple[tuple[str, Clause], ...] = ()
    # A backend's offer also refuses what it must name and has not. It draws the same cases.
    is_offer: bool = field(default=False, compare=False)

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
    def required_terms(terms: object) -> tuple[str, ...]:
        """From a `requires` as a person types it. Raises `UsageError` if it is malformed."""
        if isinstance(terms, str):
            terms = [terms]
        if not isinstance(terms, Iterable) or isinstance(terms, Mapping):
            raise UsageError(f"expected a list of terms, got {type(terms).__name__}")
        return tuple(sorted(Clause.parse(terms).terms))

    @staticmethod
    def requiring(terms: Sequence[str], limit: int | None = None) -> Space:
        """The cases that have every term, and no size, stride or pad past the limit."""
        lacks = {_REQUIRES + term: _opposite(term) for term in Space.required_terms(terms)}
        return Space.of({} if limit is None else {"limit": limit}, lacks)

    def as_offer(self) -> Space:
        return replace(self, is_offer=True)

    @staticmethod
    def asked(
        ops: Sequence[str] | None = None,
        ranks: Sequence[int] | None = None,
        dtypes: Sequence[str] | None = None,
        quantized: bool | None = None,
        clamped: bool | None = None,
    ) -> Space:
        given = {"op": ops, "rank": ranks, "dtype": dtypes, "quantization": quantized}
        given["clamp"] = clamped
        return Space.of({key: values for key, values in given.items() if values is not None})

    @cached_property
    def values(self) -> dict[str, tuple[Any, ...]]:
        return dict(self.allowed)

    def __and__(self, other: Space) -> Space:
        both = {**self.values, **other.values}
        for key, values in both.items():
            for side in self, other:
                if key == "limit":
                    values = min(values, side.values.get(key, values))
                elif key in side.values or side.is_offer:
                    values = tuple(side.only(key, values))
            both[key] = values
        allowed = tuple((key, both[key]) for key in KEYS if key in both)
        lacks = tuple(dict.fromkeys(self.lacks + other.lacks))
        return Space(allowed, lacks, self.is_offer or other.is_offer)

    @property
    def limit(self) -> int | None:
        """The largest size, stride or pad, if one is stated."""
        limit: int | None = self.values.get("limit", (None,))[0]
        return limit

    @cached_property
    def required(self) -> list[Features]:
        """From `requires`: of each of these, a case has at least one feature."""
        return [
            frozenset(term.removeprefix("not ") for term in clause.terms)
            for reason, clause in self.lacks
            if reason.startswith(_REQUIRES) and clause.terms[0].startswith("not ")
        ]

    def only(self, key: str, choices: Iterable[Any]) -> list[Any]:
        """Those of `choices` that it allows for the key."""
        if key in self.values:
            return [value for value in choices if value in self.values[key]]
        return [value for value in choices if value not in NAMED_ONLY.get(key, ())]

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
        offered = self.only("rank", OPS[variant.op].ranks)
        return [rank for rank in offered if "" not in self.forbidden(variant, rank)]

    def forbidden(self, variant: Variant, rank: int) -> Features:
        """The features that no case of this sort may have. With "" among them, there is no case."""
        given = frozenset({variant.op, f"{rank}D", "quantized" if variant.quantized else ""})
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
        if case.rank not in case.definition.ranks:
            return f"there is no {case.op} in {case.rank}D"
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
        limit = self.limit or (MAX_NUMBER if self.is_offer else None)
        if limit and (limit < LEAST_HUGE or HUGE in present) and _largest_number(case) > limit:
            return f"its limit on a size, stride or pad is {limit:,}"
        if self.is_offer and (reason := self.unnamed(case)):
            return reason
        return clamp_fault(case) or tensor_fault(case) or neighbour_fault(case) or None

    def unnamed(self, case: Case) -> str:
        """Why the case is left out, if it has something that must be named and is not."""
        for key, unnamed in self._unnamed:
            value = getattr(case, key) is not None if key in PRESENCES else getattr(case, key)
            if not unnamed.isdisjoint(case.spelling if key == "spelling" else [value]):
                return _outside(key, value)
        return ""

    @cached_property
    def _unnamed(self) -> list[tuple[str, frozenset[Any]]]:
        named = self.values.get
        return [(key, frozenset(all_) - {*named(key, ())}) for key, all_ in NAMED_ONLY.items()]

    def could_name(self) -> list[str]:
        """What more a backend would be sent if its `supports` named it, as it would write that."""
        offered = [OPS[variant.op].dtypes(variant.quantized) for variant in self.variants]
        more = []
        if "int16" not in self.values.get("dtype", ()) and any("int16" in d for d in offered):
            more.append('"int16" in "dtype"')
        if "clamp" not in self.values:
            more.append('"clamp": [False, True]')
        if self.only("layout", ["transposed"]) and not self.only("layout", inputs.VIEWS):
            more.append('"sliced" and "expanded" in "layout"')
        takes_views = self.only("layout", ["transposed"]) and self.only("gradient", [True])
        if takes_views and "gradient_layout" not in self.values:
            more.append('layouts in "gradient_layout"')
        if "max_unpool" in self.values.get("op", ()) and "unpool_gradient" not in self.values:
            more.append('"unpool_gradient": [False, True]')
        return more

    @cached_property
    def _tests(self) -> dict[str, list[tuple[str, frozenset[Any]]]]:
        return {
            name: [
                (key, frozenset(values))
                for key, values in self.allowed
                if key != "limit" and (key in op.fields or key not in _OF_SOME_OPS)
            ]
            for name, op in OPS.items()
        }


def _opposite(term: str) -> list[str]:
    if term.startswith("not "):
        return [term.removeprefix("not ")]
    return [f"not {word}" for word in alternatives(term)]


def _largest_number(case: Case) -> int:
    numbers: list[int] = [abs(number) for key in PER_AXIS for number in getattr(case, key)]
    if geometry.has_axes(case):  # A kernel may be handed these as well.
        numbers += [n for axis in geometry.axes(case) for n in (axis.begin, axis.end, axis.size)]
    return max(numbers)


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
    if key == "limit" and (len(values) > 1 or min(values) < 1):
        raise UsageError(f"limit: expected one number above 0, got {given!r:.40}")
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
