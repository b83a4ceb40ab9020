"""Sorting failures into groups, each of which becomes one finding.

One fault fails hundreds of cases, and there is time to look into only a few. So we take the
smallest failure, shrink it, and find out which changes to it still fail. That gives a region, such
as "max, padding, negative values", which claims the other failures in there. Then we take the
smallest failure that is left, and so on, until none is left or the budget is spent.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from poolcheck.features.names import GEOMETRY_NON_DEFAULTS, NON_DEFAULTS
from poolcheck.features.region import Clause, holds
from poolcheck.features.widths import HUGE
from poolcheck.findings.report import Change
from poolcheck.ops import Variant
from poolcheck.oracles.rules import RULES
from poolcheck.runner.asking import Asker
from poolcheck.runner.gate.baseline import Record
from poolcheck.runner.plan import Plan
from poolcheck.runner.result import MEMORY_KINDS, WRONG_ANSWER, CaseResult
from poolcheck.runner.tally import Decided, Sample
from poolcheck.runner.triage.catalogue import known_faults
from poolcheck.runner.triage.causes import Causes, examined, family_of, follows, is_too_large
from poolcheck.runner.triage.groups import Group, severity
from poolcheck.runner.triage.regions import clause_around
from poolcheck.runner.triage.sequences import shortest_sequence
from poolcheck.runner.triage.shrink import shrunk
from poolcheck.runner.triage.trials import Trials
from poolcheck.workers.backend import Backend
from poolcheck.workers.calling import EVERY_PLACEMENT
from poolcheck.workers.process import Stopped

_WITNESSES_A_BUDGET = 4  # No one failure may take more than its share of a profile's seconds.
_SECONDS_AN_OPEN_POINT = 0.5
_CUT_SHORT = (Stopped, MemoryError)  # Neither may cost the run its verdict.


class Triage:
    """It keeps its groups from one lot of failures to the next."""

    def __init__(
        self, plan: Plan, record: Record, variants: list[Variant], deadline: float | None
    ) -> None:
        self.seconds, self.asked, self.deadline = plan.work.seconds, plan.asked, deadline
        self.faults, self.offers, self.variants = record.faults, record.lock.offers, variants
        self.groups: dict[Hashable, Group] = {}
        self._has_catalogue = False

    @property
    def clause_count(self) -> int:
        return sum(len(group.region) for group in self.groups.values() if group.members)

    def of(self, failures: list[Decided], backend: Backend) -> Triage:
        causes, left = Causes(self.groups, self.faults, self.offers), []
        with Asker(backend, self.deadline) as asker:
            trials = Trials(asker, self.seconds, self.asked)
            with suppress(*_CUT_SHORT):
                self._recall(trials)
            for failure in sorted(failures, key=_order):
                with suppress(*_CUT_SHORT):
                    self._look_into(failure, causes, trials)
                if group := causes.group_of(failure.result):
                    group.take(failure)
                    causes.note_if_worse(group, failure.result)
                else:
                    left.append(failure)
            with suppress(*_CUT_SHORT):
                self._shrink_the_worst(causes, trials)
        return self.without_running(left)

    def without_running(self, failures: Sequence[Decided]) -> Triage:
        """By signature alone: for --no-shrink, and for what the budget did not reach."""
        alike: dict[tuple[object, ...], list[Decided]] = {}
        for failure in sorted(failures, key=_order):
            result, decision = failure.result, failure.decision
            inside = decision.faults if decision.change == Change.WAS_OTHERWISE else ()
            family = result.case.definition.family if result.outcome == "fail" else ""
            alike.setdefault(("unshrunk", result.signature, family, inside), []).append(failure)
        for key, own in alike.items():
            first = own[0].result
            blank = Group(key, first, is_confirmed=first.outcome != "fail", is_shrunk=False)
            group = self.groups.setdefault(key, blank)
            for op in dict.fromkeys(failure.result.case.op for failure in own):
                seen = [f.result.features for f in own if f.result.case.op == op]
                if not all(holds(tuple(group.region), each) for each in seen):
                    group.region.append(clause_around(seen))
            for failure in own:
                group.take(failure)
        return self

    def shrunk(self, points: Mapping[str, Sample], backend: Backend) -> dict[str, Sample]:
        """Each open point with a smaller witness."""
        found = {}
        with suppress(*_CUT_SHORT), Asker(backend, self.deadline) as asker:
            for point, sample in points.items():
                trials = Trials(asker, _SECONDS_AN_OPEN_POINT)
                is_alike = partial(_has_signature, sample.smallest.signature)
                found[point] = sample._replace(
                    smallest=shrunk(trials, sample.smallest, is_alike)[-1]
                )
        return found

    def _recall(self, trials: Trials) -> None:
        """A framework's fault that we know of starts as a group, if its witness still fails."""
        ids = {fault.id for fault in self.faults}
        for fault in () if self._has_catalogue else known_faults(trials.backend.spec):
            if fault.id not in ids and not fault.earlier and trials.can_run(fault.witness):
                result = trials.alone(fault.witness)
                if result.outcome == "fail" and result.kind in fault.kinds:
                    key = family_of(fault.rule, result) if fault.rule else fault.id
                    key = fault.id if key in self.groups else key
                    group = Group(key, result, fault.rule, list(fault.region), known=fault)
                    group.claims = {} if fault.rule else {result.signature: list(fault.region)}
                    self.groups[key] = group
        self._has_catalogue, trials.seconds = True, self.seconds

    def _look_into(self, failure: Decided, causes: Causes, trials: Trials) -> None:
        """Until some group claims it. A witness may turn out to be of another fault in the case."""
        result = failure.result
        while result.outcome == "fail" and not causes.group_of(failure.result):
            spare = max(trials.seconds - self.seconds / _WITNESSES_A_BUDGET, 0)
            trials.seconds -= spare
            try:
                if not trials.can_run(result.case) or causes.is_known(result):
                    return
                before = causes.extent
                self._find_group(failure, causes, trials)
                if causes.extent == before:
                    return
            finally:
                trials.seconds += spare

    def _find_group(self, failure: Decided, causes: Causes, trials: Trials) -> None:
        seen = failure.result
        trials.expect(seen)
        start = trials.after([], seen.case, EVERY_PLACEMENT)
        # With every placement tried, a stray read that gave a wrong value is seen to be a crash.
        if start.signature not in (seen.signature, "crash") or causes.is_known(start):
            self._add_order_dependent(failure, trials)
            return
        found = examined(trials, start, causes, self.variants)
        causes.partners.update(found.partners)
        group = self._group_for(found.witness, found.rule)
        clauses = list(found.clauses)
        if not holds(tuple(clauses), seen.features):
            witness = found.witness.features
            clauses.append(clause_around([seen.features, witness]))
        group.region += [clause for clause in clauses if clause not in group.region]
        # Where the group's own rule does not give this failure, it is claimed by its signature.
        if not found.rule or found.rule != group.rule or start.signature != seen.signature:
            for signature in seen.signature, start.signature:
                own = group.claims.setdefault(signature, [])
                own += [clause for clause in clauses if clause not in own]
        group.kinds.update(found.witness.judgement.kinds)
        causes.note_if_worse(group, found.witness)

    def _group_for(self, witness: CaseResult, rule: str) -> Group:
        if rule:
            key = family_of(rule, witness)
            group = self.groups.setdefault(key, Group(key, witness, rule))
            # A float32 witness cannot tell its own type's lowest value from float32's. If a later
            # witness shows the main form of the rule, and that explains both, it is the cause.
            is_main_form = group.rule and RULES[group.rule].one_with == rule
            if is_main_form and not group.known and follows(group.witness, rule):
                group.rule = rule
            return group
        for group in self.groups.values():
            if holds(tuple(group.region), witness.features) and _is_another_form(witness, group):
                return group
        # An error in words of its own is key enough.
        is_worded = witness.kind == "rejects-valid" and ": " in witness.difference.symptom
        features: Hashable = None if is_worded else witness.features & NON_DEFAULTS
        if HUGE in witness.features and not is_worded:  # Any wide number may overflow one offset.
            features = HUGE, witness.case.variant
        key = (
            "accepts-invalid"
            if witness.kind == "accepts-invalid"
            else (witness.signature, features)
        )
        return self.groups.setdefault(key, Group(key, witness))

    def _add_order_dependent(self, failure: Decided, trials: Trials) -> None:
        seen = failure.result
        if (key := ("order-dependent", seen.signature)) not in self.groups:
            self.groups[key] = Group(key, seen, is_confirmed=False)
        group = self.groups[key]
        if not group.is_confirmed and (found := shortest_sequence(failure, trials)):
            group.witness, group.earlier, group.repeats = found
            group.is_confirmed = True
        # What it needs lies in the calls before, so its own features say little.
        group.region.append(clause := Clause((seen.case.op,)))
        group.claims.setdefault(seen.signature, []).append(clause)

    def _shrink_the_worst(self, causes: Causes, trials: Trials) -> None:
        """A mild witness must not stand for a severe fault."""
        for group, start in causes.worse.values():
            if trials.can_run(start.case):
                trials.expect(start)
                is_as_bad = partial(_is_as_bad, start, causes.claims_of(group))
                if not is_as_bad(alone := trials.alone(start.case)):
                    continue
                smallest = shrunk(trials, alone, is_as_bad)[-1]
                if smallest.kind == "timeout" and not is_as_bad(trials.alone(smallest.case)):
                    smallest = alone  # It was only slow.
                if start.kind in MEMORY_KINDS:
                    group.death = smallest
                else:
                    group.worst = smallest


def _has_signature(signature: str, result: CaseResult) -> bool:
    return result.signature == signature


def _is_as_bad(start: CaseResult, claims: Callable[[CaseResult], bool], other: CaseResult) -> bool:
    is_alike = other.signature == start.signature and claims(other)
    return is_alike and severity(other) <= severity(start)


def _is_another_form(witness: CaseResult, group: Group) -> bool:
    """Of a fault whose region holds it: where two faults meet, or stray memory is read."""
    if group.known and witness.kind in group.known.kinds:
        return True
    if not group.rule or not Causes.bears_on(witness, group.rule):
        return False
    geometries = {
        each.features.intersection(GEOMETRY_NON_DEFAULTS) for each in (witness, group.witness)
    }
    return witness.signature == group.witness.signature or len(geometries) == 1


def _order(failure: Decided) -> tuple[object, ...]:
    """Wrong answers first, as their rule may explain the rest. Hangs, which are slow, last."""
    result, case = failure.result, failure.result.case
    turn = {WRONG_ANSWER: 0, "timeout": 2}.get(result.signature, 1)
    size = len(result.features & NON_DEFAULTS) + case.cells.bit_length()
    is_moved = failure.decision.change == Change.WAS_OTHERWISE
    return is_moved, is_too_large(result), turn, not case.cells, size, repr(case)
