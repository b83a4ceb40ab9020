"""Which changed rule reproduces a failure, and so which group claims it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.features.region import Clause, holds
from poolcheck.features.widths import HUGE
from poolcheck.ops import Variant
from poolcheck.oracles.rules import RULES
from poolcheck.runner.allowance import size_of
from poolcheck.runner.diagnosis import Diagnosis
from poolcheck.runner.gate.decision import Fault, holding
from poolcheck.runner.gate.lock import was_offered
from poolcheck.runner.result import MEMORY_KINDS, CaseResult
from poolcheck.runner.triage import neighbours
from poolcheck.runner.triage.groups import GROSS, Group, severity
from poolcheck.runner.triage.regions import region_around
from poolcheck.runner.triage.shrink import calls_for, is_plainer, shrunk
from poolcheck.runner.triage.trials import Trials

_MOST_WORK = 10**6  # In taps. Trying each rule on a larger case would hold the run.
_MOST_RULES_AT_ONCE = 3
_MOST_NEIGHBOURS = 48
_diagnosis = lru_cache(maxsize=256)(Diagnosis)


def family_of(rule: str, result: CaseResult) -> Hashable:
    """The key of a fault with a rule. Quantised pools are other kernels altogether."""
    return RULES[rule].one_with or rule, result.case.quantization is not None


def is_same_kernel(one: CaseResult, other: CaseResult) -> bool:
    return (one.case.quantization is None) == (other.case.quantization is None)


def is_too_large(result: CaseResult) -> bool:
    return HUGE in result.features or size_of(result.case).work > _MOST_WORK


def follows(result: CaseResult, *rules: str) -> bool:
    return not is_too_large(result) and _diagnosis(result).follows(rules)


class Causes:
    def __init__(
        self, groups: Mapping[Hashable, Group], faults: Sequence[Fault], offers: list[Space]
    ) -> None:
        """`offers` has what the backend offered when the faults were recorded."""
        self.groups, self.faults, self.offers = groups, faults, offers
        # By group and whether it is a death: a member that is more severe than what it shows.
        self.worse: dict[tuple[Group, bool], tuple[Group, CaseResult]] = {}
        # These rules show only together with another, so their groups get the cases that have both.
        self.partners: set[str] = set()

    @staticmethod
    def bears_on(result: CaseResult, rule: str) -> bool:
        return _diagnosis(result).bears_on(rule)

    @property
    def extent(self) -> int:
        """It grows whenever a group comes to claim more."""
        groups = self.groups.values()
        return sum(len(g.region) + sum(map(len, g.claims.values())) for g in groups)

    def group_of(self, result: CaseResult) -> Group | None:
        """By its rule, or else by its signature, or else, for a fault that we know, by its kind."""
        inside = [g for g in self.groups.values() if holds(tuple(g.region), result.features)]
        ruled = [g for g in inside if g.rule and (g.known or is_same_kernel(result, g.witness))]
        by_signature = (
            g for g in inside if holds(tuple(g.claims.get(result.signature, ())), result.features)
        )
        by_kind = (g for g in inside if g.known and result.kind in g.known.kinds)
        by_rule = (g for g in ruled if follows(result, g.rule))
        partners_first = sorted(ruled, key=lambda group: group.rule not in self.partners)
        with_others = (g for g in partners_first if not g.known and self.reproduces(g.rule, result))
        # No rule is tried on a huge case, so there the region has to do.
        by_region = (g for g in ruled if is_too_large(result) and result.kind in g.kinds)
        return next(itertools.chain(by_rule, with_others, by_signature, by_kind, by_region), None)

    def claims_of(self, group: Group) -> Callable[[CaseResult], bool]:
        def claims(result: CaseResult) -> bool:
            is_own = not group.rule or result.kind in MEMORY_KINDS or follows(result, group.rule)
            return is_own and holds(tuple(group.region), result.features)

        return claims

    def is_known(self, result: CaseResult) -> bool:
        """Whether it could be a fault of the baseline. Only a rule can tell that it is not."""
        inside = [f for f in holding(self.faults, result.features) if not f.earlier]
        if not inside or not was_offered(self.offers, result.case, result.features):
            return False
        return any(follows(result, f.rule) if f.rule else f.covers(result) for f in inside)

    def rules_at(self, result: CaseResult) -> list[str]:
        """Those found so far, and the baseline's, that could change this answer."""
        rules = [group.rule for group in self.groups.values() if group.rule]
        rules += [fault.rule for fault in self.faults if fault.rule]
        diagnosis = _diagnosis(result)
        return [rule for rule in dict.fromkeys(rules) if diagnosis.bears_on(rule, rules)]

    def reproduces(self, rule: str, result: CaseResult) -> bool:
        """By itself, or together with rules that were found before."""
        if follows(result, rule):
            return True
        others = [other for other in self.rules_at(result) if other != rule]
        return any(
            follows(result, rule, *beside)
            for count in range(1, _MOST_RULES_AT_ONCE)
            for beside in itertools.combinations(others, count)
        )

    def note_if_worse(self, group: Group, result: CaseResult) -> None:
        is_death = result.kind in MEMORY_KINDS
        noted = self.worse.get((group, is_death), (group, None))[1]
        shown = noted or (group.death if is_death else group.worst)
        if not shown and (group.witness.kind in MEMORY_KINDS) == is_death:
            shown = group.witness
        if group.earlier or not group.is_confirmed or (shown and _severity(shown) <= GROSS):
            return
        is_worse = not shown or severity(result) < _severity(shown)
        if is_worse and self.claims_of(group)(result):
            self.worse[group, is_death] = group, result


_severity = lru_cache(maxsize=256)(severity)


class Examined(NamedTuple):
    witness: CaseResult
    rule: str
    clauses: list[Clause]
    partners: list[str]  # Further rules, which show only together with that one.


def examined(
    trials: Trials, start: CaseResult, causes: Causes, variants: list[Variant]
) -> Examined:
    """Shrink a failure, find the rule that reproduces it and its neighbours, and its region."""
    found = [group.rule for group in causes.groups.values() if group.rule]
    rule = next((each for each in found if follows(start, each)), "")

    def is_alike(result: CaseResult) -> bool:
        if result.signature != start.signature or causes.is_known(result):
            return False
        if rule:
            return follows(result, rule)
        # A wrong shape that the start lacks may be another fault, which would muddle the witness.
        gains_shape = result.kind == "shape" != start.kind
        return not gains_shape and not any(follows(result, each) for each in found)

    path = shrunk(trials, start, is_alike)
    nearby = _tried(trials, neighbours.other_geometries(path[-1].case.written_out()), start)
    # Another geometry may be plainer than any that one step leads to.
    if plainer := [each for each in nearby if is_plainer(each, path[-1]) and is_alike(each)]:
        path += shrunk(trials, plainer[0], is_alike)
    witness = trials.alone(path[-1].case)
    witness = witness if is_alike(witness) else start
    nearby += _tried(trials, neighbours.other_padding_modes(witness.case.written_out()), start)
    resized = list(filter(is_alike, nearby))
    partners: list[str] = []
    if not rule:
        passing = [each for each in nearby if each.outcome == "pass"]
        rule, partners = _rule_of(witness, resized or path[-4:], passing, causes)
    others = neighbours.other_options(witness.case.written_out(), variants)
    changed = list(filter(is_alike, _tried(trials, others, start)))
    if rule:
        resized, changed = (
            [each for each in own if follows(each, rule) and is_same_kernel(each, witness)]
            for own in (resized, changed)
        )
    features = [[each.features for each in own] for own in (resized, changed)]
    stored = CaseResult.of(witness.case.written_out(), witness.dialect, witness.answer)
    clauses = region_around(stored.features & witness.features, *features)
    return Examined(witness, rule, clauses, partners)


def _tried(trials: Trials, cases: Iterable[Case], like: CaseResult) -> list[CaseResult]:
    offered = [case for case in dict.fromkeys(cases) if trials.can_run(case)]
    affordable = int(trials.seconds * 1000 / trials.backend.milliseconds / 3)
    count = min(len(offered), _MOST_NEIGHBOURS, affordable)
    spread = [offered[number * len(offered) // count] for number in range(count)]
    return trials.together(spread, calls_for(like))


def _rule_of(
    witness: CaseResult, failing: list[CaseResult], passing: list[CaseResult], causes: Causes
) -> tuple[str, list[str]]:
    """The rule that reproduces the witness, or "", and that rule's partners.

    On one tiny case many rules agree by chance, so it must reproduce the failing neighbours too.
    """
    if is_too_large(witness):
        return "", []
    if any(map(_diagnosis(witness).leaves_no_window, causes.rules_at(witness))):
        return "", []  # Any answer may come of that known fault, so it is no evidence for another.
    alone = _diagnosis(witness).rules()
    candidates = alone or [rule for rule in RULES if _adds_to_the_found(rule, witness, causes)]
    left = {
        rule: [each for each in failing if not causes.reproduces(rule, each)] for rule in candidates
    }
    fitting: dict[str, list[str]] = {rule: [] for rule in candidates if not left[rule]}
    if not fitting:
        # Two mistakes may lie on the same cases, and only the smallest case shows the first alone.
        fitting = {rule: found for rule in alone if (found := _partners(rule, left[rule]))}

    def doubt(rule: str) -> tuple[bool, int]:
        return RULES[rule].is_loose, sum(_diagnosis(each).refutes((rule,)) for each in passing)

    best = min(fitting, key=doubt, default="")
    return best, fitting.get(best, [])


def _partners(rule: str, results: list[CaseResult]) -> list[str]:
    """Each other rule that, together with this one, reproduces all of these results."""
    others = (other for other in RULES if other != rule and not RULES[other].is_loose)
    return [other for other in others if all(follows(each, rule, other) for each in results)]


def _adds_to_the_found(rule: str, witness: CaseResult, causes: Causes) -> bool:
    # Any rule under which no window fits explains a crash or a refusal, so neither is evidence.
    if witness.kind in (*MEMORY_KINDS, "rejects-valid") and not RULES[rule].strays:
        return False
    if witness.kind not in MEMORY_KINDS and {*RULES[rule].kinds}.isdisjoint(
        witness.judgement.kinds
    ):
        return False  # A mistake in the gradient, for example, adds nothing to a wrong value.
    beside = causes.rules_at(witness)
    is_new = rule not in beside and not RULES[rule].is_loose
    return is_new and any(follows(witness, rule, other) for other in beside)
