"""A group: the failures that share a key, and so come out as one finding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.features.names import SPECIAL_VALUES
from poolcheck.features.of_case import Features, features
from poolcheck.features.region import Clause
from poolcheck.findings.report import Change
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.result import MEMORY_KINDS, CaseResult
from poolcheck.runner.tally import Decided

# What no ordinary layer has. A signal of 48,000 samples is ordinary, and such a stride is not.
_EDGE = frozenset(
    {*SPECIAL_VALUES, "empty window", "empty axis", "empty batch", "invalid"}
    | {f"{number} past 32767" for number in ("stride", "dilation", "pad")}
    | {f"{number} past {2**24 - 1}" for number in ("kernel", "span")}
)
_SLIGHT = 1 / 16  # Of the right value: more than any rounding of a short sum.
_SAMPLED = 40
MEMORY, GROSS, SLIGHT, REFUSAL, EDGE, LAX = range(6)


@dataclass(eq=False)
class Group:
    key: Hashable
    witness: CaseResult
    rule: str = ""
    region: list[Clause] = field(default_factory=list)
    # By signature, where it claims failures that no rule reproduces.
    claims: dict[str, list[Clause]] = field(default_factory=dict)
    known: Fault | None = None  # What poolcheck knows of it, if it is a framework's.
    earlier: list[Case] = field(default_factory=list)
    repeats: int = 1
    is_confirmed: bool = True  # Whether its witness was seen to fail in a new worker.
    is_shrunk: bool = True
    members: int = 0
    cases: list[Case] = field(default_factory=list)  # Those of its members.
    sample: list[CaseResult] = field(default_factory=list)  # Some small members, with answers.
    count: int = 0  # Those of them that are cases of a suite.
    kinds: set[str] = field(default_factory=set)
    places: set[tuple[str, int]] = field(default_factory=set)  # Ops and ranks.
    changes: Counter[Change] = field(default_factory=Counter)  # What was recorded of its members.
    inside: set[str] = field(default_factory=set)  # The known faults whose regions hold those.
    # Its most severe wrong answer or refusal, and a crash or a hang. Either may be the witness.
    worst: CaseResult | None = None
    death: CaseResult | None = None

    @property
    def witnesses(self) -> list[CaseResult]:
        return [each for each in (self.death, self.worst, self.witness) if each]

    @property
    def shown(self) -> CaseResult:
        """Its most severe witness."""
        return min(self.witnesses, key=severity)

    def take(self, failure: Decided) -> None:
        result, decision = failure.result, failure.decision
        self.members += 1
        self.cases.append(result.case)
        if len(self.sample) < _SAMPLED and result.case.cells <= inputs.WRITTEN_OUT_CELLS:
            self.sample.append(result)
        self.count += failure.is_counted
        self.kinds.update(result.judgement.kinds or [result.kind])
        self.places.add((str(result.case.variant), result.case.rank))
        if decision.change:
            self.changes[decision.change] += 1
            self.inside.update(decision.faults)


def edges_of(case: Case) -> Features:
    """Its features that no ordinary layer has."""
    edges = _EDGE & features(case)
    # An 8-bit network uses its whole range: after a ReLU, every 0 is stored as the lowest value.
    # And a large input reaches the ends of any narrow type by counting.
    counts = case.cells > inputs.WRITTEN_OUT_CELLS and case.fill not in ("extremes", "constant")
    if counts or case.dtype in ("int8", "uint8"):
        edges -= {"extreme values"}
    return edges


def severity(result: CaseResult) -> int:
    """Lower is worse."""
    if result.kind in MEMORY_KINDS:
        return MEMORY
    if result.kind in ("rejects-valid", "unsupported", "accepts-invalid"):
        return LAX if result.kind == "accepts-invalid" else REFUSAL
    if edges_of(result.case):
        return EDGE
    mask, answer = result.difference.mask, result.answer.result
    if mask is None or answer is None or result.kind == "index":
        return GROSS
    reference = result.reading.reference()
    got, want = answer.values, reference.values
    if result.kind == "gradient" and answer.gradient is not None:
        got, want = answer.gradient, reference.backward.gradient
    with np.errstate(all="ignore"):
        error = np.abs(inputs.widened(got.real)[mask] - want[mask])
        return SLIGHT if (error <= np.abs(want[mask]) * _SLIGHT).all() else GROSS
