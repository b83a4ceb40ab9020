"""One defect, as far as this run has understood it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from poolcheck import inputs
from poolcheck.case import Case
from poolcheck.features import (
    GEOMETRY_ODDITIES,
    INVALID_ARGUMENTS,
    SPECIAL_VALUES,
    Features,
    features,
)
from poolcheck.ops import OPS, Variant
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause, Region, holds
from poolcheck.runner.diagnosis import ERRATIC, Failure
from poolcheck.runner.reduce.statistics import Table, covering, mask_of, shared_words, simplified
from poolcheck.runner.tally import Lead

_EDGE = frozenset({*SPECIAL_VALUES, "empty window", "empty axis", "empty batch", "invalid"})
_CORE = frozenset(
    {*GEOMETRY_ODDITIES, *INVALID_ARGUMENTS, "special values", "empty axis", "empty batch"}
)
_EXAMPLES = 8
_MOST_MEMBERS = 400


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
    # The features of its cases, each with how many were drawn; apart for those that answer, die
    # and so on.
    members: dict[tuple[str, bool], dict[int, int]] = field(default_factory=dict)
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
        return _CORE & self.shared

    @property
    def shared(self) -> set[str]:
        return shared_words(self.members.get(_aspect(self.witness), [self.witness.mask]))

    @property
    def families(self) -> set[str]:
        return {OPS[variant.op].family for variant in self.variants}

    @property
    def writes_astray(self) -> bool:
        strays = bool(self.rule) and RULES[self.rule].strays
        return not self.earlier and (strays or any(face == "memory" for face, _ in self.members))

    def learn(self, failures: Iterable[Failure], drawn: int = 0) -> None:
        for failure in failures:
            own = self.members.setdefault(_aspect(failure), {})
            # A campaign meets no end of them, and those inside the region have nothing to teach.
            if len(own) < _MOST_MEMBERS or not holds(self.region, failure.features):
                own[failure.mask] = own.get(failure.mask, 0) + drawn
            self.variants.add(failure.case.variant)

    def region_among(self, passing: Table) -> Region:
        """Without the clauses whose cases a clause for a larger group holds."""
        for shown in filter(None, (self.witness, self.worst)):
            # A witness is stored with its values written out, which shows more of their features.
            stored = mask_of(features(shown.case.written_out()))
            self.members.setdefault(_aspect(shown), {}).setdefault(stored, 0)
        clauses: list[Clause] = []
        for own in () if self.earlier else sorted(self.members.values(), key=len, reverse=True):
            table = Table(own)
            if not any(table.split(clause.terms)[0] == len(own) for clause in clauses):
                clauses += covering(own, passing)
        return simplified(clauses)

    def shows_only_this(self, failure: Failure) -> bool:
        return not self.rule or failure.follows((self.rule,))

    def take(self, lead: Lead) -> None:
        failure = lead.failure
        self.learn([failure], drawn=1)
        self.count += lead.is_counted
        self.kinds.update(failure.verdict.kinds or ["unsupported"])
        self.places.add((failure.case.op, failure.case.rank))
        self.change = self.change or lead.decision.change
        self.inside.update(lead.decision.inside)
        self.entries += [lead.entry] * bool(lead.entry)
        if len(self.examples) < _EXAMPLES and self.count.bit_count() <= 1:
            self.examples.append(failure)
        best = self.gravest or self.worst or self.witness
        if gravity(failure, gravity(best)) < gravity(best) and self.shows_only_this(failure):
            self.gravest = failure


def _aspect(failure: Failure) -> tuple[str, bool]:
    return failure.face, "invalid" in failure.features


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
