"""One defect, as far as this run has understood it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from poolcheck import inputs
from poolcheck.case import Case
from poolcheck.features import GEOMETRY_ODDITIES, INVALID_ARGUMENTS, SPECIAL_VALUES, Features
from poolcheck.ops import Variant
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause, Region
from poolcheck.runner.diagnosis import ERRATIC, Failure
from poolcheck.runner.reduce.statistics import words_of
from poolcheck.runner.tally import Lead

_EDGE = frozenset({*SPECIAL_VALUES, "empty window", "empty axis", "invalid"})
_CORE = frozenset(
    {*GEOMETRY_ODDITIES, *INVALID_ARGUMENTS, "special values", "empty axis", "empty batch"}
)
_EXAMPLES = 8


@dataclass(eq=False)
class Cause:
    witness: Failure
    needs: Clause  # The features that it is known to need.
    rule: str = ""
    confirmed: bool = True
    earlier: list[Case] = field(default_factory=list)
    repeats: int = 1
    count: int = 0
    kinds: set[str] = field(default_factory=set)
    places: set[tuple[str, int]] = field(default_factory=set)  # Ops and ranks.
    # What its cases have in common, apart for those that answer, die and so on.
    shared: dict[str, set[str]] = field(default_factory=dict)
    ops: dict[str, set[str]] = field(default_factory=dict)
    members: dict[str, int] = field(default_factory=dict)
    variants: set[Variant] = field(default_factory=set)
    examples: list[Failure] = field(default_factory=list)
    gravest: Failure | None = None  # A case that is graver than any that has been shrunk.
    worst: Failure | None = None  # The witness to show, if it is not the first.
    region: Region = ()
    change: str = ""
    inside: set[str] = field(default_factory=set)
    entries: list[str] = field(default_factory=list)  # The format 1 entries that describe it.

    @property
    def face(self) -> str:
        return self.witness.face

    @property
    def core(self) -> Features:
        """What it needs of geometry and values, whatever the flags."""
        return _CORE & self.shared.get(_aspect(self.witness), self.witness.features)

    @property
    def writes_astray(self) -> bool:
        strays = bool(self.rule) and RULES[self.rule].strays
        return not self.earlier and (strays or "memory" in (self.face, *map(_face_of, self.shared)))

    def learn(self, failures: Iterable[Failure]) -> None:
        for failure in failures:
            aspect, words = _aspect(failure), words_of(failure.features)
            self.shared[aspect] = self.shared.get(aspect, words) & words
            self.ops.setdefault(aspect, set()).add(failure.case.op)
            self.members.setdefault(aspect, 0)
            self.variants.add(failure.case.variant)

    def take(self, lead: Lead) -> None:
        failure = lead.failure
        self.learn([failure])
        self.members[_aspect(failure)] += 1
        self.count += lead.is_counted
        self.kinds.update(failure.verdict.kinds or ["unsupported"])
        self.places.add((failure.case.op, failure.case.rank))
        self.change = self.change or lead.decision.change
        self.inside.update(lead.decision.inside)
        self.entries += [lead.entry] * bool(lead.entry)
        if len(self.examples) < _EXAMPLES and self.count.bit_count() <= 1:
            self.examples.append(failure)
        best = self.gravest or self.worst or self.witness
        if gravity(failure, gravity(best)) < gravity(best):
            self.gravest = failure


def _aspect(failure: Failure) -> str:
    return f"{failure.face} {'invalid' in failure.features}"


def _face_of(aspect: str) -> str:
    return aspect.rpartition(" ")[0]


def gravity(failure: Failure, to_beat: int = 9) -> int:
    """Lower is worse: memory, a gross and a slight error on ordinary input, edge, refusal, lax."""
    kind = failure.difference.kind if failure.verdict.differences else "rejects-valid"
    if kind in (*ERRATIC, "input-modified"):
        return 0
    if kind in ("rejects-valid", "accepts-invalid"):
        return 4 + (kind == "accepts-invalid")
    if not _EDGE.isdisjoint(failure.features):
        return 3
    if to_beat <= 1 or (mask := failure.difference.mask) is None or kind == "index":
        return 1
    if "gross" not in vars(failure):
        result, reference = failure.answer.result, failure.reading.reference()
        assert result
        got = result.gradient if kind == "gradient" else result.values
        assert got is not None
        want = (reference.backward.gradient if kind == "gradient" else reference.values)[mask]
        with np.errstate(all="ignore"):
            near = np.abs(inputs.widened(got.real)[mask] - want) <= np.abs(want) / 16
        vars(failure)["gross"] = not near.all()
    return 1 if vars(failure)["gross"] else 2
