"""Whether the oracle, under changed rules, gives the answer that a backend gave."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from poolcheck.cases.validity import validity
from poolcheck.features.widths import HUGE
from poolcheck.oracles.differences import DECLARED, Difference, compare
from poolcheck.oracles.reading import Reading, reading_of
from poolcheck.oracles.reference import NAN, SUBNORMAL
from poolcheck.oracles.rules import RULES
from poolcheck.oracles.windows import ALL_TAPS
from poolcheck.runner.result import WRONG_ANSWER, CaseResult

_ORDER = {name: number for number, name in enumerate(RULES)}


class Diagnosis:
    def __init__(self, result: CaseResult) -> None:
        self.result, self.case, self.dialect = result, result.case, result.dialect
        self.answer = result.answer
        self._tried: dict[tuple[str, ...], bool] = {}
        self._bearing: dict[str, bool] = {}

    def rules(self) -> list[str]:
        """Each rule that gives this answer by itself."""
        if self.result.signature != WRONG_ANSWER:
            return []
        return [name for name in RULES if self.follows((name,))]

    def follows(self, names: tuple[str, ...]) -> bool:
        """Whether these rules together account for all that is wrong with the answer."""
        if names not in self._tried:
            with np.errstate(all="ignore"):
                self._tried[names] = self._follows(names)
        return self._tried[names]

    def refutes(self, names: tuple[str, ...]) -> bool:
        """Whether these rules would have made this answer, which is right, another."""
        if not (result := self.answer.result) or not all(map(self.bears_on, names)):
            return False
        reading = self._changed(names)
        if any(axis.size < 1 for axis in reading.axes):
            return True
        return any(each.outcome == "fail" for each in compare(reading.reference(), result))

    def leaves_no_window(self, name: str) -> bool:
        """Whether no window fits under this rule, so that the backend may do anything."""
        return self.bears_on(name) and any(axis.size < 1 for axis in self._changed((name,)).axes)

    def bears_on(self, name: str, beside: Sequence[str] = ()) -> bool:
        """Whether the rule could change anything here, or in the windows that `beside` give."""
        if name not in self._bearing:
            self._bearing[name] = self._can_change and self._changed((name,)) != self.result.reading
        if self._bearing[name] or RULES[name].scope != "sliding" or not self._can_change:
            return self._bearing[name]
        moving = (o for o in beside if RULES[o].scope == "sliding" and self.bears_on(o))
        return any(self._changed((other, name)) != self._changed((other,)) for other in moving)

    @cached_property
    def _can_change(self) -> bool:
        """Nor does a rule bear on a huge argument: changed, it may call for a vast output."""
        present = self.result.features
        return HUGE not in present and not validity(self.case, self.dialect, present).invalid

    def _changed(self, names: tuple[str, ...], reading: Reading | None = None) -> Reading:
        reading = reading or self.result.reading
        for name in sorted(names, key=_ORDER.__getitem__):
            if RULES[name].is_for(reading):
                reading = RULES[name].change(reading)
        return reading

    def _follows(self, names: tuple[str, ...]) -> bool:
        if self.result.outcome != "fail" or not all(self.bears_on(n, names) for n in names):
            return False
        return any(self._is_given_by(reading, names) for reading in self._readings(names))

    def _readings(self, names: tuple[str, ...]) -> Iterator[Reading]:
        """With changed windows, choices that made no difference before may make one."""
        yield (first := self._changed(names))
        if any(isinstance(RULES[name].scope, str) or RULES[name].strays for name in names):
            plain = reading_of(self.case, self.dialect)
            if self.case.ceil_mode and not plain.ceil_mode:
                yield self._changed(names, plain._replace(ceil_mode=True).resized())
            if plain != self.result.reading:
                yield self._changed(names, plain)
            if self.dialect.overhang == "open" and self.case.count_include_pad:
                yield first._replace(divided_by=ALL_TAPS)

    def _is_given_by(self, reading: Reading, names: tuple[str, ...]) -> bool:
        result, sizes = self.answer.result, tuple(axis.size for axis in reading.axes)
        if min(sizes, default=1) < 1:  # No window fits, and there a backend may do anything.
            if result is None:
                return self.result.kind in ("crash", "rejects-valid")
            got = result.values.shape[2:]
            return all(n == max(size, 0) for size, n in zip(sizes, got, strict=False))
        if result is None:
            strays = (
                self.result.kind == "crash"
                and self.case.gradient
                and all(RULES[n].strays for n in names)
            )
            return strays and reading.reference().writes_out_of_bounds
        # Unpooling has the input's shape, and a second pool has one of its own.
        neighbours = self.case.neighbours
        is_resized = self.case.definition.inverts or (neighbours and neighbours.next_op)
        if sizes and not is_resized and sizes != result.values.shape[2:]:
            return False
        own = [each for each in self.result.judgement.differences if each.symptom != DECLARED]
        explained = {kind for name in names for kind in RULES[name].kinds}
        if not own or any(each.kind not in explained for each in own):
            return False
        # A rule about numbering says nothing true of indices that were translated into ours.
        if self.answer.parts[3] and any(RULES[name].kinds == ("index",) for name in names):
            return False
        if own[0].kind == "shape":  # A window that should not exist has no right value.
            lenient = reading.dialect.changed(empty_max="open", empty_window_index="open")
            left = compare(reading._replace(dialect=lenient).reference(), result)
            kinds = explained & {"shape", "value"}
            return not any(
                d.outcome == "fail" and d.kind in kinds and d.symptom != DECLARED for d in left
            )
        is_patchy = any(RULES[name].patchy for name in names)
        return not any(
            _is_left(each, own, is_patchy) for each in compare(reading.reference(), result)
        )


def _is_left(other: Difference, own: list[Difference], is_patchy: bool) -> bool:
    """Whether a difference from the changed oracle shows that the rule is not the cause."""
    masks = [each.mask for each in own if each.kind == other.kind and each.mask is not None]
    if other.symptom == DECLARED:
        return False
    if other.mask is None or not masks:
        return other.outcome == "fail" and (other.mask is None or not is_patchy)
    if other.outcome == "fail":
        return not is_patchy or any((mask & other.mask).any() for mask in masks)
    # A rule explains nothing by only turning the wrong elements into open ones.
    opened = len(masks) == len(own) and not any((mask & ~other.mask).any() for mask in masks)
    return opened and other.symptom in (NAN, SUBNORMAL)
