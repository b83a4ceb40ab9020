"""Sorting leads into causes: confirm one alone, find its cause, and see what else that explains."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from poolcheck.features import ODDITIES
from poolcheck.ops import Variant
from poolcheck.region import Clause, holds
from poolcheck.runner.diagnosis import DEADLY, Failure
from poolcheck.runner.gate import Gate
from poolcheck.runner.reduce import suspects
from poolcheck.runner.reduce.cause import Cause
from poolcheck.runner.reduce.causes import Causes
from poolcheck.runner.reduce.discovery import Discovery
from poolcheck.runner.reduce.statistics import Table
from poolcheck.runner.reduce.trials import Trials
from poolcheck.runner.tally import Call, Lead


@dataclass
class Reduction:
    """What has been made of one backend's leads so far."""

    causes: list[Cause] = field(default_factory=list)
    # Leads of the last round whose answer in a process of their own was another, with that answer.
    corrected: list[tuple[Lead, Failure]] = field(default_factory=list)
    # Those of them that a fault of state explains, with its id if it is a known one.
    of_state: list[tuple[Lead, str]] = field(default_factory=list)
    culprits: list[Failure] = field(default_factory=list)  # They passed, and harmed a later call.
    has_grown: bool = False  # Whether a lead lay outside all earlier regions.


class Reducer:
    def __init__(
        self,
        trials: Trials,
        gate: Gate,
        so_far: Reduction,
        passes: Iterable[int],
        variants: list[Variant],
    ) -> None:
        self.trials, self.gate, self.passing = trials, gate, Table(passes)
        self.result = Reduction(so_far.causes, has_grown=so_far.has_grown)
        self.causes = Causes(so_far.causes, gate)
        self.discovery = Discovery(trials, self.causes, self.passing, variants)
        self._suspects: dict[str, list[Lead]] = defaultdict(list)
        self._cleared: dict[Lead, Failure] = {}

    def reduce(self, leads: list[Lead], records: bool) -> Reduction:
        self._waiting = deque(sorted(leads, key=_order))
        # Unless the gate is red whichever it is, each lead must be told from a fault of state.
        self._confirms_all = records or any(
            f.earlier or f.corrupts_memory for f in self.gate.faults
        )
        regions = [cause.region for cause in self.causes]
        self.result.has_grown |= not all(
            any(holds(region, lead.failure.features) for region in regions) for lead in leads
        )
        claimed: list[Lead] = []
        while self._waiting or any(self._suspects.values()):
            if not self._waiting:
                self._assign(claimed)
                self._trace_suspects()
            elif self._settle(lead := self._waiting.popleft()):
                claimed.append(lead)
        self._assign(claimed)
        for cause in self.causes:
            self.discovery.try_other_ops(cause)
            self.discovery.show_worst(cause)
            cause.region = cause.region_among(self.passing)
        return self.result

    def _assign(self, leads: list[Lead]) -> None:
        """Only now, as a cause that was found later may fit a lead better."""
        self.causes.drop_needless([lead.failure for lead in leads])
        for vague in [c for c in self.causes if not c.rule and c.face == "wrong answer"]:
            members = [lead.failure for lead in leads]
            while members := [each for each in members if self.causes.explaining(each) is vague]:
                if not (hidden := self.discovery.hidden_among(members)):
                    break
                self.causes.add(hidden)
        for lead in leads:
            cause = self.causes.explaining(lead.failure) or self._unreduced(lead.failure)
            cause.take(lead)
        leads.clear()

    def _settle(self, lead: Lead) -> bool:
        """Find causes until one explains the lead. False if it has no fault of its own."""
        if lead.failure.verdict.outcome == "unsupported" or self.causes.explaining(lead.failure):
            return True
        face = lead.failure.face
        if len(self._suspects[face]) >= 30 and not self._confirms_all and face != "timeout":
            self._suspects[face].append(lead)
            return False
        self.trials.begin_cause()
        if self.trials.exhausted and not (self._confirms_all and self._suspects[face]):
            return True
        alone = self._alone(lead)
        decision = self.gate.decide(alone, lead.pin) if alone.verdict.outcome == "fail" else None
        if not (decision and decision.is_red) or alone.face != face:
            self.result.corrected.append((in_sequence := replace(lead), alone))
            self._suspects[face] += [in_sequence] * (alone.face not in DEADLY)
            if not (decision and decision.is_red):
                return False
            lead.decision = decision
        lead.failure = alone
        for _ in range(4):
            if not self.causes.explaining(alone):
                alike = (each.failure for each in self._waiting if each.failure.face == alone.face)
                unexplained = [each for each in alike if not self.causes.explaining(each)]
                self.causes.add(self.discovery.cause_of(alone, unexplained))
        return True

    def _alone(self, lead: Lead) -> Failure:
        """Where most prove innocent, several share a new process, and only a failure runs again."""
        face = lead.failure.face
        if len(self._suspects[face]) >= 8 and lead not in self._cleared:
            alike = (each for each in self._waiting if each.failure.face == face)
            group = [lead, *itertools.islice(alike, 11)]
            calls = [Call(each.failure.case, 1) for each in group]
            for each, answer in zip(group, self.trials.in_new_process(calls, True), strict=False):
                self._cleared[each] = self.trials.judged(each.failure.case, answer)
        if (cleared := self._cleared.pop(lead, None)) and cleared.verdict.outcome != "fail":
            return cleared
        # An answer that holds stray memory shows it only as the heap changes.
        strays = any(f.corrupts_memory for f in self.gate.holding(lead.failure.features))
        return self.trials.alone(lead.failure.case, stressed=strays or face == "memory")

    def _trace_suspects(self) -> None:
        face = next(face for face, leads in self._suspects.items() if leads)
        leads = sorted(self._suspects.pop(face), key=lambda lead: (lead.turn, _order(lead)))
        regions = [fault.region for fault in self.gate.faults if fault.corrupts_memory]
        regions += [
            cause.region_among(self.passing) for cause in self.causes if cause.writes_astray
        ]
        traced = suspects.trace(leads, self.trials, self.causes, regions)
        self.result.of_state += traced.blamed
        self._suspects[face] += traced.waiting
        if traced.culprit:
            if not self.causes.explaining(traced.culprit.failure):
                self.causes.add(self.discovery.cause_of(traced.culprit.failure, []))
            self.result.culprits += [traced.culprit.failure] * traced.culprit.is_counted
            self._assign([traced.culprit])

    def _unreduced(self, failure: Failure) -> Cause:
        """For support that is lost, and for leads that the budget did not reach."""
        lost = failure.verdict.outcome == "unsupported"
        needs = Clause(() if lost else (failure.case.op,))
        return self.causes.add(Cause(failure, needs, confirmed=lost))


def _order(lead: Lead) -> tuple[object, ...]:
    """Wrong answers first, as a rule for them may explain the rest. Hangs, which are dear, last."""
    failure, case = lead.failure, lead.failure.case
    odd = len(failure.features & ODDITIES) + 20 * (not case.cells)
    turn = {"wrong answer": 0, "timeout": 2}.get(failure.face, 1)
    return turn, odd + case.cells.bit_length(), case.cells, repr(case)
