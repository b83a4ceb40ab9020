"""A case that did not pass, and whether the oracle gives the same under changed rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from poolcheck.case import Case
from poolcheck.dialect import Dialect
from poolcheck.features import Features, features
from poolcheck.oracles.differences import DECLARED, Difference, compare, nearest_reading
from poolcheck.oracles.reading import Reading, open_readings, reading_of
from poolcheck.oracles.reference import NAN, SUBNORMAL
from poolcheck.oracles.rules import RULES
from poolcheck.oracles.rules.rule import ANSWER_KINDS
from poolcheck.oracles.windows import ALL_TAPS
from poolcheck.runner.judge import Judgement
from poolcheck.runner.reduce.statistics import mask_of
from poolcheck.validity import validity
from poolcheck.workers.wire import Answer

_ORDER = {name: number for number, name in enumerate(RULES)}
ERRATIC = ("crash", "timeout", "nondeterministic")  # These may not show on every call.
DEADLY = ("memory", "timeout")  # The faces of a damaged heap, which may hang a call or kill it.
# The one that a finding leads with, of several that a case shows.
_LEADING = (*ERRATIC, "input-modified", *ANSWER_KINDS, "dtype")
_AFTER_VALUES = ({"index"}, {"gradient"}, {"index", "gradient"})


@dataclass(eq=False)
class Failure:
    case: Case
    dialect: Dialect
    answer: Answer
    verdict: Judgement
    _tried: dict[tuple[str, ...], bool] = field(default_factory=dict)
    _bearing: dict[str, bool] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("reading", "in_values")
        }

    @cached_property
    def features(self) -> Features:
        return features(self.case)

    @cached_property
    def mask(self) -> int:
        return mask_of(self.features)

    @cached_property
    def difference(self) -> Difference:
        differences = self.verdict.differences
        return min(differences, key=lambda d: (*_LEADING, d.kind).index(d.kind))

    @cached_property
    def face(self) -> str:
        """How it shows, in words that other cases of the same fault would share."""
        if not self.verdict.differences:
            return self.verdict.outcome
        kind, symptom = self.difference.kind, self.difference.symptom
        if self.verdict.outcome != "fail":
            return f"open: {symptom}"
        if kind in ANSWER_KINDS and symptom != DECLARED:
            return "wrong answer"
        if kind in ERRATIC:
            return "timeout" if kind == "timeout" else "memory"
        return f"{kind}: {symptom}"

    @property
    def is_vague(self) -> bool:
        """Whether unrelated faults share its face, so that only a rule or features can claim it."""
        kind, _, symptom = self.face.partition(": ")
        is_wordless = kind == "rejects-valid" and ": " not in symptom
        return is_wordless or kind in ("wrong answer", *DEADLY)

    @cached_property
    def reading(self) -> Reading:
        """The reading of the case, which must be valid, that the answer is nearest to."""
        plain = reading_of(self.case, self.dialect)
        if any(open_readings(plain)) and (result := self.answer.result):
            return nearest_reading(self.case, self.dialect, result)[0]
        return plain

    def rules(self, beside: Sequence[str] = ()) -> list[tuple[str, ...]]:
        """Each rule that gives this output alone or, failing that, with one of `beside`."""
        if self.face != "wrong answer":
            return []
        alone: list[tuple[str, ...]] = [(name,) for name in RULES]
        paired = [(name, other) for other in beside for name in RULES if name not in beside]
        return list(filter(self.follows, alone)) or [
            pair
            for pair in paired
            if self.follows(pair) and self._left(pair) != self._left(pair[1:])
        ]

    def _left(self, names: tuple[str, ...]) -> list[tuple[str, int]]:
        """What is still wrong under these rules."""
        reading, result = self._changed(names), self.answer.result
        if not result or any(axis.size < 1 for axis in reading.axes):
            return [("shape", 0)]
        found = compare(reading.reference(), result)
        return [(d.kind, 0 if d.mask is None else int(d.mask.sum())) for d in found]

    @cached_property
    def in_values(self) -> Failure | None:
        """The same less its indices and gradient, if those are wrong beside the values."""
        own = tuple(each for each in self.verdict.differences if each.kind == "value")
        if not own or {*self.verdict.kinds} - {"value"} not in _AFTER_VALUES:
            return None
        case = self.case.replace(return_indices=False, gradient=False)
        answer = self.answer._replace(parts=(self.answer.parts[0], None, None, None))
        return Failure(case, self.dialect, answer, Judgement(self.verdict.outcome, own))

    def follows(self, names: tuple[str, ...]) -> bool:
        """Whether these rules together account for all that is wrong with the answer."""
        if names not in self._tried:
            with np.errstate(all="ignore"):
                self._tried[names] = self._follows(names)
        return self._tried[names]

    def has_no_window_under(self, name: str) -> bool:
        """Then a backend that follows the rule may return anything: no evidence for it, though."""
        if self.face != "wrong answer" or not self.bears_on(name):
            return False
        return any(axis.size < 1 for each in self._readings((name,)) for axis in each.axes)

    def refutes(self, names: tuple[str, ...]) -> bool:
        """Whether these rules would have made this answer, which is right, another."""
        if not (result := self.answer.result) or not all(map(self.bears_on, names)):
            return False
        reading = self._changed(names)
        if any(axis.size < 1 for axis in reading.axes):
            return True
        return any(each.outcome == "fail" for each in compare(reading.reference(), result))

    def bears_on(self, name: str, beside: Sequence[str] = ()) -> bool:
        """Whether the rule could change anything here, or in the windows that `beside` give."""
        if name not in self._bearing:
            self._bearing[name] = self._is_valid and self._changed((name,)) != self.reading
        if self._bearing[name] or RULES[name].scope != "sliding":
            return self._bearing[name]
        moving = (o for o in beside if RULES[o].scope == "sliding" and self.bears_on(o))
        return any(self._changed((other, name)) != self._changed((other,)) for other in moving)

    @cached_property
    def _is_valid(self) -> bool:
        return not validity(self.case, self.dialect, self.features).invalid

    def _changed(self, names: tuple[str, ...], reading: Reading | None = None) -> Reading:
        reading = reading or self.reading
        for name in sorted(names, key=_ORDER.__getitem__):
            if RULES[name].is_for(reading):
                reading = RULES[name].change(reading)
        return reading

    def _follows(self, names: tuple[str, ...]) -> bool:
        if self.verdict.outcome != "fail" or not all(self.bears_on(n, names) for n in names):
            return False
        return any(self._is_given_by(reading, names) for reading in self._readings(names))

    def _readings(self, names: tuple[str, ...]) -> Iterator[Reading]:
        """With changed windows, choices that made no difference before may make one."""
        yield (first := self._changed(names))
        if any(RULES[name].scope == "sliding" or RULES[name].strays for name in names):
            plain = reading_of(self.case, self.dialect)
            if self.case.ceil_mode and not plain.ceil_mode:
                yield self._changed(names, plain._replace(ceil_mode=True).resized())
            if plain != self.reading:
                yield self._changed(names, plain)
            if self.dialect.overhang == "open" and self.case.count_include_pad:
                yield first._replace(divided_by=ALL_TAPS)

    def _is_given_by(self, reading: Reading, names: tuple[str, ...]) -> bool:
        result, sizes = self.answer.result, tuple(axis.size for axis in reading.axes)
        if min(sizes, default=1) < 1:  # No window fits, and there a backend may do anything.
            if result is None:
                return self.face == "memory" or self.answer.status == "rejected"
            got = result.values.shape[2:]
            return all(n == max(size, 0) for size, n in zip(sizes, got, strict=False))
        if result is None:
            strays = (
                self.face == "memory" and self.case.gradient and all(RULES[n].strays for n in names)
            )
            return strays and reading.reference().writes_astray
        # Unpooling has the input's shape.
        if sizes and not self.case.definition.inverts and sizes != result.values.shape[2:]:
            return False
        own = [each for each in self.verdict.differences if each.symptom != DECLARED]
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
