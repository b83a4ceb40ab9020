"""Sorting leads into causes: confirm one alone, shrink it, explain it, and see what else that covers."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from poolcheck.case import Case
from poolcheck.features import ODDITIES, features
from poolcheck.ops import Variant
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause, holds
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.gate import Gate
from poolcheck.runner.reduce import neighbours, statistics
from poolcheck.runner.reduce.cause import Cause, gravity
from poolcheck.runner.reduce.shrink import Shrinker, plainness
from poolcheck.runner.reduce.state import History
from poolcheck.runner.reduce.statistics import Table, mask_of, words_of
from poolcheck.runner.reduce.trials import Trials
from poolcheck.runner.tally import Call, Lead
from poolcheck.runner.workers.session import HASTY

# These show alike whatever is behind them, so a cause must claim them by rule or by features.
_VAGUE = ("wrong answer", "memory", "timeout: ")
_VOTERS = 40


@dataclass
class Reduction:
    """What has been made of one backend's leads so far."""

    causes: list[Cause] = field(default_factory=list)
    # Leads of the last round whose answer in a process of their own was another, with that answer.
    corrected: list[tuple[Lead, Failure]] = field(default_factory=list)
    # Leads of the last round that a known fault of state explains, with its id.
    excused: list[tuple[Lead, str]] = field(default_factory=list)
    has_grown: bool = False  # In the last round, by a cause or by a region.


class Reducer:
    def __init__(
        self,
        trials: Trials,
        gate: Gate,
        so_far: Reduction,
        passes: Iterable[int],
        variants: list[Variant],
    ) -> None:
        self.trials, self.gate, self.variants = trials, gate, variants
        self.result = Reduction(so_far.causes)
        self.causes, self.passing = so_far.causes, Table(passes)
        self._suspects: dict[str, list[Lead]] = defaultdict(list)
        self._cleared: dict[Lead, Failure] = {}

    def reduce(self, leads: list[Lead], must_confirm_all: bool) -> Reduction:
        self._waiting = sorted(leads, key=_order)
        self._must_confirm_all = must_confirm_all or any(f.earlier for f in self.gate.faults)
        regions, claimed = [cause.region for cause in self.causes], []
        while self._waiting or self._trace_suspects():
            if self._waiting and (lead := self._waiting.pop(0)) and self._settle(lead):
                claimed.append(lead)
        for lead in claimed:
            cause = self.explaining(lead.failure) or self._unreduced(lead.failure)
            cause.take(lead)
            cause.entries += [lead.entry] * bool(lead.entry)
        for cause in self.causes:
            self._show_worst(cause)
            cause.region = () if cause.earlier else self._region(cause)
        self.result.has_grown = regions != [cause.region for cause in self.causes]
        return self.result

    def explaining(self, failure: Failure) -> Cause | None:
        stateless = [cause for cause in self.causes if not cause.earlier]
        fitting = [cause for cause in stateless if cause.needs.holds(failure.features)]
        ruled = [c for c in (*fitting, *stateless) if c.rule and failure.verdict.outcome == "fail"]
        for cause in fitting:
            if cause in ruled and failure.follows((cause.rule,)):
                return cause
        for cause in stateless:
            is_vague = failure.face in _VAGUE
            if not cause.rule and cause.face == failure.face and (cause in fitting or not is_vague):
                return cause
        ruled = [cause for cause in dict.fromkeys(ruled) if failure.bears_on(cause.rule)]
        for count in 1, 2, len(ruled):
            for causes in itertools.combinations(ruled[:7], count) if ruled else ():
                if failure.follows(tuple(cause.rule for cause in causes)):
                    return causes[0]
        return next((cause for cause in stateless if cause.witness.case == failure.case), None)

    def _is_new(self, failure: Failure) -> bool:
        """Inside a known region only a rule can tell that fault's answer from another's."""
        if failure.verdict.outcome != "fail":
            return False
        known = self.gate.holding(failure.features)
        if any(not fault.rule or failure.follows((fault.rule,)) for fault in known):
            return False
        return not self.explaining(failure)

    def _settle(self, lead: Lead) -> bool:
        """Find causes until one explains the lead. False if it has no fault of its own."""
        if lead.failure.verdict.outcome == "unsupported" or self.explaining(lead.failure):
            return True
        face = lead.failure.face
        if len(self._suspects[face]) >= 30 and not self._must_confirm_all:
            self._suspects[face].append(lead)  # The gate is red whichever it is.
            return False
        if self.trials.exhausted and not (self._must_confirm_all and self._suspects[face]):
            return True
        alone = self._alone(lead)
        decision = self.gate.decide(alone, lead.pin) if alone.verdict.outcome == "fail" else None
        if not (decision and decision.is_red) or alone.face != face:
            self.result.corrected.append((in_sequence := replace(lead), alone))
            self._suspects[face] += [in_sequence] * (alone.face != "memory")
            if not (decision and decision.is_red):
                return False
            lead.decision = decision
        lead.failure = alone
        for _ in range(4):
            if not self.explaining(alone):
                self._discover(alone)
        return True

    def _alone(self, lead: Lead) -> Failure:
        """Where most prove innocent, several share a new process, and only a failure runs again."""
        face = lead.failure.face
        if len(self._suspects[face]) >= 8 and lead not in self._cleared:
            group = [
                lead,
                *itertools.islice((x for x in self._waiting if x.failure.face == face), 11),
            ]
            answers = self.trials.in_new_process(
                [Call(x.failure.case, 1) for x in group], hasty=True
            )
            for each, answer in zip(group, answers, strict=False):
                self._cleared[each] = self.trials.judged(each.failure.case, answer)
        if (cleared := self._cleared.pop(lead, None)) and cleared.verdict.outcome != "fail":
            return cleared
        return self.trials.alone(lead.failure.case, stressed=face == "memory")

    def _discover(self, start: Failure) -> None:
        trials, face, worst = self.trials, start.face, gravity(start)
        trials.session.kill()

        def is_alike(failure: Failure) -> bool:
            return (
                failure.verdict.outcome == "fail" and failure.face == face and self._is_new(failure)
            )

        def still(failure: Failure) -> bool:
            return is_alike(failure) and gravity(failure) <= worst

        shrinker = Shrinker(trials, start, still)
        shrinker.descend()
        nearby = self._try(neighbours.other_geometries(shrinker.path[-1].case.written_out()), face)
        if plainer := [f for f in nearby if still(f) and shrinker.is_plainer(f.case)]:
            shrinker.accept(min(plainer, key=lambda each: plainness(each.case, each.features)))
            shrinker.descend()
        witness = shrinker.confirmed()
        alike = list(filter(is_alike, nearby))
        rule, beside = self._vote(witness, [*alike, *shrinker.path[-4:]], nearby)
        cause = Cause(witness, Clause(()), rule, kinds=set(witness.verdict.kinds))
        is_member = (
            (lambda f: f.follows((rule,)) or f.follows((rule, *beside))) if rule else is_alike
        )
        cause.learn([witness, *filter(is_member, alike)])
        options = neighbours.other_options(witness.case.written_out(), self.variants)
        varied = list(filter(is_member, self._try(list(options), face)))
        cause.learn(failure for failure in varied if failure.face == face)
        shared = words_of(witness.features).intersection(*cause.shared.values()) | {witness.case.op}
        others = [lead.failure for lead in self._waiting if lead.failure.face == face]
        failing = Table(mask_of(each.features) for each in others)
        cause.needs = statistics.needs(shared, failing, self.passing)
        cause.places = {(each.case.op, each.case.rank) for each in (witness, *varied)}
        self.causes.append(cause)

    def _try(self, cases: Sequence[Case], face: str) -> list[Failure]:
        trials = self.trials
        runnable = [case for case in dict.fromkeys(cases) if trials.can_run(case)]
        most = (
            10 if face.startswith("timeout") else 24 if face == "memory" or trials.is_slow else 200
        )
        most = min(most, max(0, int(trials.seconds * 250 / trials.backend.milliseconds)))
        spread = runnable[:: len(runnable) // (most + 1) + 1] if most else []
        return trials.together(spread, face == "memory") if spread else []

    def _vote(
        self, witness: Failure, alike: list[Failure], nearby: list[Failure]
    ) -> tuple[str, tuple[str, ...]]:
        """On one tiny case many rules agree by chance; the true one also predicts the neighbours."""
        beside = [cause.rule for cause in self.causes if cause.rule]
        beside += [fault.rule for fault in self.gate.holding(witness.features) if fault.rule]
        candidates = witness.rules(list(dict.fromkeys(beside)))
        others = (lead.failure for lead in self._waiting if lead.failure.case.op == witness.case.op)
        oddities = witness.features & ODDITIES
        swept = [each for each in others if oddities <= each.features and each.face == witness.face]
        voters = alike[:: len(alike) // _VOTERS + 1] + swept[:: len(swept) // 12 + 1] * bool(
            candidates
        )
        right = [each for each in nearby if each.verdict.outcome == "pass"][:_VOTERS]
        votes = Counter[tuple[str, ...]]()
        for names in candidates:
            if (count := sum(each.follows(names) for each in voters)) >= len(
                alike[:: len(alike) // _VOTERS + 1]
            ) / 2:
                refuted = (
                    0 if RULES[names[0]].patchy else sum(each.refutes(names) for each in right)
                )
                votes[names] = count - refuted
        quorum = 1 if self.trials.is_slow or witness.case.cells > 64 else 3
        for names, count in votes.most_common(1):
            if count >= quorum:
                return names[0], names[1:]
        return "", ()

    def _unreduced(self, failure: Failure) -> Cause:
        """For support that is lost, and for leads that the budget did not reach."""
        lost = failure.verdict.outcome == "unsupported"
        cause = Cause(failure, Clause(() if lost else (failure.case.op,)), confirmed=lost)
        self.causes.append(cause)
        return cause

    def _show_worst(self, cause: Cause) -> None:
        """A mild witness must not stand for a grave fault."""
        start, cause.gravest = cause.gravest, None
        if not start or self.trials.exhausted or cause.earlier:
            return

        def still(failure: Failure) -> bool:
            is_grave = failure.verdict.outcome == "fail" and gravity(failure) <= gravity(start)
            return is_grave and self.explaining(failure) is cause

        if still(alone := self.trials.alone(start.case, start.face == "memory")):
            shrinker = Shrinker(self.trials, alone, still)
            shrinker.descend()
            cause.learn([witness := shrinker.confirmed()])
            cause.worst = witness

    def _region(self, cause: Cause) -> tuple[Clause, ...]:
        clauses = [
            statistics.widened(shared, cause.ops[aspect], cause.members[aspect], self.passing)
            for aspect, shared in cause.shared.items()
        ]
        return simplified(clauses)

    def _trace_suspects(self) -> bool:
        """Deal with the failures of one face that did not recur alone. True if there were any."""
        face = next((face for face, leads in self._suspects.items() if leads), None)
        if face is None:
            return False
        leads = sorted(self._suspects.pop(face), key=lambda lead: (lead.turn, _order(lead)))
        kind = leads[0].failure.difference.kind
        if known := next((f for f in self.gate.faults if f.earlier and kind in f.kinds), None):
            self.result.excused += [(lead, known.id) for lead in leads]
            return True
        cause = next((c for c in self.causes if c.earlier and c.face == face), None)
        tried = 0
        while not cause and leads and tried < 6:
            tried, lead = tried + 1, leads[0]
            cause, is_settled = self._trace(lead)
            leads = leads[is_settled:]
            if self._waiting:  # The culprit is a lead now, and may account for the rest.
                self._suspects[face] += leads
                return True
        for lead in leads if cause else [x for x in leads if not self._is_explained_away(x)]:
            cause = cause or self._never_again(lead)
            cause.take(lead)
            self.result.excused.append((lead, ""))
        return True

    def _writes_astray(self) -> Callable[[Call], bool]:
        regions = [fault.region for fault in self.gate.faults if fault.corrupts_memory]
        regions += [self._region(c) for c in self.causes if c.writes_astray]
        return lambda call: any(holds(region, features(call.case)) for region in regions)

    def _is_explained_away(self, lead: Lead) -> bool:
        """It came after a known stray write, or it was our own haste that called it a hang."""
        return lead.failure.answer.message == HASTY or any(map(self._writes_astray(), lead.history))

    def _trace(self, lead: Lead) -> tuple[Cause | None, bool]:
        """Its cause, if that is one of state; and whether it needs no cause of its own."""
        harmless = list(itertools.filterfalse(self._writes_astray(), lead.history))
        times = lead.calls[lead.turn].times if lead.turn < len(lead.calls) else 1
        history = History(self.trials, lead.failure, times)
        recurs = harmless and history.shows(harmless)
        sequel = recurs and History(self.trials, lead.failure, 1).by_count(harmless)
        if not recurs and self._is_explained_away(lead):
            return None, True
        if not sequel and lead.failure.face == "memory" and (culprit := history.culprit(harmless)):
            decision = self.gate.decide(culprit, None)
            self._waiting += [Lead(culprit, decision, is_counted=False)] * decision.is_red
            return None, True
        if recurs and (sequel := sequel or history.shortest(harmless)):
            cause = Cause(
                sequel.failure, Clause(()), earlier=sequel.earlier, repeats=sequel.repeats
            )
            self.causes.append(cause)
            return cause, False
        return None, False

    def _never_again(self, lead: Lead) -> Cause:
        earlier = [call.case for call in lead.history[-20:]] or [lead.failure.case]
        self.causes.append(Cause(lead.failure, Clause(()), confirmed=False, earlier=earlier))
        return self.causes[-1]


def _order(lead: Lead) -> tuple[object, ...]:
    """Wrong answers first: a rule that explains them may explain refusals and crashes too."""
    failure, case = lead.failure, lead.failure.case
    odd = len(failure.features & ODDITIES)
    return failure.face != "wrong answer", odd + case.cells.bit_length(), case.cells, repr(case)


def simplified(clauses: Iterable[Clause]) -> tuple[Clause, ...]:
    """Without those that another holds. The first term of each lists its ops."""
    ops: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for clause in clauses:
        ops[clause.terms[1:]] += clause.terms[0].split(" or ")
    kept = [
        Clause((statistics.any_of(own), *terms))
        for terms, own in ops.items()
        if not any({*fewer} < {*terms} and {*own} <= {*ops[fewer]} for fewer in ops)
    ]
    return tuple(sorted(kept, key=lambda clause: clause.terms))
