"""From one confirmed failure to a cause: shrink it, try its neighbours, and look for a rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

from poolcheck.case import Case
from poolcheck.features import ODDITIES
from poolcheck.ops import Variant
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause
from poolcheck.runner.diagnosis import Failure
from poolcheck.runner.reduce import neighbours, statistics
from poolcheck.runner.reduce.cause import Cause, gravity
from poolcheck.runner.reduce.causes import Causes
from poolcheck.runner.reduce.shrink import Shrinker, plainness
from poolcheck.runner.reduce.statistics import EMPTY, Table, shared_words
from poolcheck.runner.reduce.trials import Trials

Item = TypeVar("Item")


class Discovery:
    def __init__(
        self, trials: Trials, causes: Causes, passing: Table, variants: list[Variant]
    ) -> None:
        self.trials, self.causes, self.passing, self.variants = trials, causes, passing, variants

    def cause_of(self, start: Failure, unexplained: Sequence[Failure], rule: str = "") -> Cause:
        """Shrinking may slide to another new fault, so the cause need not explain `start`.

        With a `rule`, it keeps to the cases that follow that, whichever cause has claimed them.
        """
        face, worst = start.face, gravity(start)
        self.trials.session.kill()

        def is_alike(failure: Failure) -> bool:
            return failure.face == face and (
                failure.follows((rule,)) if rule else self.causes.is_new(failure)
            )

        own_rules = cache(lambda: [names for names in start.rules() if len(names) == 1])

        def adds_a_fault(failure: Failure) -> bool:
            """A wrong shape that the start's own rule does not give would muddle the witness."""
            if "shape" in start.verdict.kinds or "shape" not in failure.verdict.kinds:
                return False
            return bool(own_rules()) and not any(map(failure.follows, own_rules()))

        def still(failure: Failure) -> bool:
            return is_alike(failure) and gravity(failure) <= worst and not adds_a_fault(failure)

        shrinker = Shrinker(self.trials, start, still)
        shrinker.descend()
        nearby = self._tried(neighbours.other_geometries(shrinker.case), face)
        if plainer := [f for f in nearby if shrinker.is_plainer(f.case) and still(f)]:
            shrinker.accept(min(plainer, key=lambda each: plainness(each.case, each.features)))
            shrinker.descend()
        witness = shrinker.confirmed()
        options = neighbours.other_options(witness.case.written_out(), self.variants)
        nearby += self._tried(options, face)
        alike = [*filter(is_alike, nearby), *shrinker.path[-4:-1]]
        alike = [each for each in alike if each.features >= witness.features & EMPTY]
        others = [each for each in unexplained if each.face == face]
        rules = (rule,) if rule else self._vote(witness, alike, nearby, others)
        if rules:
            alike = [each for each in alike if each.follows(rules[:1]) or each.follows(rules)]
        cause = Cause(witness, Clause(()), rules[0] if rules else "")
        cause.kinds = set(witness.verdict.kinds)
        cause.places = {(each.case.op, each.case.rank) for each in (witness, *alike)}
        cause.learn([witness, *alike])
        shared = shared_words(each.mask for each in (witness, *alike)) | {witness.case.op}
        # A refusal is steady, so one that comes only now and then without a word is another's.
        steady = witness.is_vague and witness.answer.status == "rejected"
        cause.needs = statistics.needs(shared, Table(f.mask for f in others), self.passing, steady)
        return cause

    def hidden_among(self, members: list[Failure]) -> Cause | None:
        """A cause without a rule goes by features, so it may have taken in another's cases."""
        sample, found = _spread(members, 20), {cause.rule for cause in self.causes}
        beside = self.causes.rules_beside
        votes = Counter(
            name
            for failure in sample
            for name, *_ in failure.rules()
            if name not in found and not RULES[name].is_loose and failure.case.cells > 2
        )
        for rule, _ in votes.most_common(3):
            following = [failure for failure in members if failure.follows((rule,))]
            # By chance a rule fits a few of the cases that it bears on. A true one fits most,
            # unless another fault is at work in them too.
            against = sum(
                failure.bears_on(rule) and not any(map(failure.bears_on, beside(failure)))
                for failure in members
                if not failure.follows((rule,))
            )
            if len(following) >= max(4, against) and not self.trials.exhausted:
                alone = self.trials.alone(following[0].case)
                return self.cause_of(alone, following, rule) if alone.follows((rule,)) else None
        return None

    def try_other_ops(self, cause: Cause) -> None:
        """A fault that is rare in one op may never be drawn there, yet its region must hold it."""
        examples = [each.case for each in cause.untried.values() if each and each.case.cells < 300]
        cause.untried = dict.fromkeys(cause.untried)
        if cause.rule and not self.trials.exhausted:
            cases = (c for case in examples for c in neighbours.other_ops(case, self.variants))
            tried = self._tried((c for c in cases if c.variant not in cause.variants), cause.face)
            answered = (each for each in tried if each.face == "wrong answer")
            cause.learn(
                each
                for each in answered
                if self.causes.is_new(each) and each.follows((cause.rule,))
            )

    def show_worst(self, cause: Cause) -> None:
        """A mild witness must not stand for a grave fault."""
        start, cause.gravest = cause.gravest, None
        if not start or self.trials.exhausted or cause.earlier:
            return

        def still(failure: Failure) -> bool:
            is_grave = failure.verdict.outcome == "fail" and gravity(failure) <= gravity(start)
            is_own = is_grave and cause.shows_only_this(failure)
            return is_own and self.causes.explaining(failure) is cause

        if still(alone := self.trials.alone(start.case, start.face == "memory")):
            shrinker = Shrinker(self.trials, alone, still)
            shrinker.descend()
            cause.worst = shrinker.confirmed()
            cause.learn([cause.worst])

    def _tried(self, cases: Iterable[Case], face: str) -> list[Failure]:
        trials = self.trials
        most = 8 if face == "timeout" else 20 if face == "memory" or trials.is_slow else 64
        most = min(most, int(trials.seconds * 250 / trials.backend.milliseconds))
        chosen = _spread([case for case in dict.fromkeys(cases) if trials.can_run(case)], most)
        return trials.together(chosen, face == "memory") if chosen else []

    def _vote(
        self, witness: Failure, alike: list[Failure], nearby: list[Failure], others: list[Failure]
    ) -> tuple[str, ...]:
        """On one tiny case many rules agree by chance; the true one predicts the neighbours."""
        if not (candidates := witness.rules(self.causes.rules_beside(witness))):
            return ()
        needed = witness.features & ODDITIES | {witness.case.op}
        close = _spread(alike, 30)
        far = _spread([each for each in others if needed <= each.features], 12)
        right = _spread([each for each in nearby if each.verdict.outcome == "pass"], 20)
        quorum = 1 if self.trials.is_slow or witness.case.cells > 64 else 3
        scores = {}
        for names in candidates:
            rule = RULES[names[0]]
            votes = [sum(each.follows(names) for each in voters) for voters in (close, far)]
            # A rule that allows a range of answers fits much by chance, so it must fit nearly all.
            due = 0.8 * len(close + far) - votes[1] if rule.is_loose else len(close) / 2
            if votes[0] >= due and votes[1] >= len(far) // 6 and sum(votes) >= quorum:
                refuted = sum(each.refutes(names) for each in right)
                weight = 0.6 if rule.is_loose else 1
                scores[names] = sum(votes) * weight - refuted / (8 if rule.patchy else 2)
        return max(scores, key=scores.__getitem__, default=())


def _spread(items: list[Item], most: int) -> list[Item]:
    count = min(len(items), most)
    return [items[number * len(items) // count] for number in range(count)]
