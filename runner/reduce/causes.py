"""The causes that have been found on one backend, and which of them explains a failure."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from poolcheck.oracles.rules import RULES
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.gate import Gate
from poolcheck.runner.reduce.cause import Cause

_HANG_IN_A_CRASH = ("memory", "timeout")  # The face of a cause, and that of a failure it claims.


class Causes:
    def __init__(self, found: list[Cause], gate: Gate) -> None:
        self.found, self.gate = found, gate
        self._by_rule: WeakKeyDictionary[Failure, Cause] = WeakKeyDictionary()

    def __iter__(self) -> Iterator[Cause]:
        return iter(self.found)

    def add(self, cause: Cause) -> Cause:
        self.found.append(cause)
        return cause

    def drop_needless(self, failures: Sequence[Failure]) -> None:
        """Where two faults meet, a third rule may fit by chance, and may have been found first."""
        for cause in [each for each in self.found if each.rule and not each.count]:
            exact = (each for each in self.found if each.rule and not RULES[each.rule].is_loose)
            others = Causes([each for each in exact if each is not cause], self.gate)
            own = (failure for failure in failures if self.explaining(failure) is cause)
            if all(map(others.explaining, itertools.chain([cause.witness], own))):
                self.found.remove(cause)
                self._by_rule.clear()

    def explaining(self, failure: Failure) -> Cause | None:
        """A cause with a rule must reproduce the answer. One without goes by the features."""
        if failure in self._by_rule:
            return self._by_rule[failure]
        stateless = [cause for cause in self.found if not cause.earlier]
        for cause in () if failure.is_vague else stateless:
            if not cause.rule and cause.face == failure.face:
                return cause
        family = failure.case.definition.family
        fitting = [cause for cause in stateless if cause.needs.holds(failure.features)]
        for cause in fitting:
            if cause.rule and family in cause.families and failure.follows((cause.rule,)):
                self._by_rule |= {failure: cause} if failure.is_vague else {}
                return cause
        ruled = dict.fromkeys(c for c in (*fitting, *stateless) if c.rule)
        rules = [cause.rule for cause in ruled]
        bearing = [cause for cause in ruled if failure.bears_on(cause.rule, rules)][:6]
        for count in range(1, min(len(bearing), 3) + 1):
            for causes in itertools.combinations(bearing, count):
                is_plausible = family in causes[0].families and (count == 1 or causes[0] in fitting)
                if is_plausible and failure.follows(tuple(cause.rule for cause in causes)):
                    return causes[0]
        for cause in bearing:  # Where a window's value is wrong, so is all that follows from it.
            if (
                family in cause.families
                and (own := failure.in_values)
                and own.follows((cause.rule,))
            ):
                return cause
        for cause in fitting:
            if (
                failure.has_no_window_under(cause.rule)
                if cause.rule
                else cause.face == failure.face or (cause.face, failure.face) == _HANG_IN_A_CRASH
            ):
                return cause
        return next((cause for cause in stateless if cause.witness.case == failure.case), None)

    def is_new(self, failure: Failure) -> bool:
        """Inside a known region only a rule can tell that fault's answer from another's."""
        if failure.verdict.outcome != "fail":
            return False
        known = self.gate.holding(failure.features)
        if any(not fault.rule or failure.follows((fault.rule,)) for fault in known):
            return False
        return not self.explaining(failure)

    def rules_beside(self, failure: Failure) -> list[str]:
        """Those of the other faults that may be at work in this case."""
        rules = [cause.rule for cause in self.found if cause.needs.holds(failure.features)]
        rules += [fault.rule for fault in self.gate.holding(failure.features)]
        return [rule for rule in dict.fromkeys(rules) if rule]
