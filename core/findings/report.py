"""The record of a run. Every writer reads only this, and the JSON report is this as it stands."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from poolcheck.cases.case import Case
from poolcheck.findings.model_report import ModelAnswer, Node

REPORT_FORMAT = 1
OUTCOMES = ("pass", "fail", "unspecified", "unsupported")
KINDS = (
    *("value", "shape", "dtype", "index", "gradient", "rejects-valid", "accepts-invalid"),
    *("crash", "timeout", "nondeterministic", "input-modified"),
    "unsupported",  # Only against a baseline: the case was supported when that was recorded.
)
SEVERITIES = ("memory", "wrong", "refusal", "edge", "lax")  # The worst first.
PARTIAL = "partial"


class Change(StrEnum):
    """What a baseline had said of a case that now goes otherwise. The most telling come first."""

    NONE = ""
    WAS_RIGHT = "was right"
    WAS_SUPPORTED = "was supported"
    WAS_UNSPECIFIED = "was unspecified"
    NEWLY_OFFERED = "was not offered"
    NEW_PATH = "takes a new path"
    NEVER_RECORDED = "was never recorded"
    WAS_OTHERWISE = "was wrong in another way"
    WAS_WRONG = "was wrong"


@dataclass
class Picture:
    """One plane's worth of the arrays that differ, flat, with "nan" and "inf" as strings."""

    want_shape: list[int]
    want: list[float | str]
    got_shape: list[int]
    got: list[float | str]
    wrong: list[int] = field(default_factory=list)  # The flat positions of those that differ.


@dataclass
class Finding:
    """One cause, with its smallest witness."""

    id: str
    backend: str
    outcome: str
    kind: str
    case: Case
    name: str = ""
    severity: str = ""  # Of a failing one.
    kinds: list[str] = field(default_factory=list)  # All that it shows; the witness shows `kind`.
    region: list[list[str]] = field(default_factory=list)
    change: str = ""  # Of a new finding against a baseline: see `Change`.
    resembles: list[str] = field(default_factory=list)  # Known faults, if it has no pinned case.
    inside: list[str] = field(default_factory=list)  # The known faults whose regions hold it.
    mended: int = 0  # Of a known fault: how many of its pinned cases no longer fail.
    # For an order-dependent failure: the calls to make first, in one process, `repeats` times over.
    earlier: list[Case] = field(default_factory=list)
    repeats: int = 1
    stage: str = ""  # Of the program, if that is where it raised.
    count: int = 0
    symptom: str = ""
    other_symptoms: list[str] = field(default_factory=list)  # Only in reports before 0.3.
    beside: list[str] = field(default_factory=list)  # Beside a crash: a wrong answer, as lines.
    detail: str = ""
    want: str = ""
    got: str = ""
    element: list[int] | None = None  # The first that differs; of the input, for a gradient.
    cell: list[int] | None = None  # The input cell that matters most to that element.
    picture: Picture | None = None
    rule: str = ""  # The changed rule that reproduces the output, if one does.
    cause: str = ""
    triggers: list[str] = field(default_factory=list)  # The features that it needs.
    ops: list[str] = field(default_factory=list)  # All that show it; the witness has one of them.
    seen_in: list[str] = field(default_factory=list)  # Such as "max 2D".
    confirmed: bool = True  # In a fresh process.
    known: bool = False
    reason: str = ""
    link: str = ""
    others: dict[str, str] = field(default_factory=dict)  # Other backends' answers to the witness.

    @property
    def is_moved(self) -> bool:
        """Whether all its cases were wrong before, in another way."""
        return self.change == Change.WAS_OTHERWISE

    @property
    def fails_gate(self) -> bool:
        return self.outcome == "fail" and not self.known


@dataclass
class BackendReport:
    spec: str
    version: str = ""
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    dialect: str = "portable"
    target: str = ""  # Where a user's backend was loaded from.
    matrix: dict[str, dict[str, int]] = field(default_factory=dict)  # By "max 2D" and outcome.
    unsupported: dict[str, int] = field(default_factory=dict)  # By reason.
    coverage: dict[str, int] = field(default_factory=dict)  # Cases judged, by edge class.
    dtypes: dict[str, int] = field(default_factory=dict)  # Cases judged, by type.
    notes: list[str] = field(default_factory=list)
    dialect_rules: dict[str, Any] = field(default_factory=dict)  # Where it departs from `portable`.
    with_output: int = 0  # The judged cases that have an answer with at least one element.
    skipped: int = 0  # Cases that were not run, as others crashed or hung repeatedly.
    # The cases that fail the gate: those that were wrong in another way, and all others.
    moved: int = 0
    broke: int = 0
    mended: int = 0  # Pinned as wrong, and no longer failing.
    flaky: int = 0  # Pinned cases that only `flaky = true` excuses.
    unrun_pins: int = 0  # Pinned cases that did not run, although they were asked for.
    unchecked: str = ""  # What else the run had to check on it, and did not.
    gating: str = ""  # PARTIAL, if flags or the baseline leave out some of what could be gated.
    interface: dict[str, Any] | None = None  # How a native or `exec:` backend is called.
    overrides: dict[str, int] | None = None  # The calls that reached each, under `setup=`.
    source_coverage: dict[str, Any] | None = None
    left_out: list[str] = field(default_factory=list)  # Ops that the baseline does not cover.
    supports: str = ""  # The attribute that would say what it was found to offer.
    dialect_file: str = ""  # One that would accept the findings that are others' conventions.

    @property
    def judged(self) -> int:
        return sum(self.counts.values()) - self.counts.get("unsupported", 0)

    @property
    def title(self) -> str:
        return f"{self.spec} {self.version}".strip()


@dataclass
class ResultRow:
    name: str
    backend: str
    outcome: str
    kinds: list[str] = field(default_factory=list)
    detail: str = ""


@dataclass
class Hazard:
    """A case on which backends differ, each within its own dialect."""

    rule: str
    case: Case
    answers: dict[str, str]  # By spec.
    grave: bool = False  # Finite input gives NaN or the lowest float on some backend.


@dataclass
class Report:
    format: int = REPORT_FORMAT
    poolcheck: str = ""
    platform: str = ""
    command: str = "run"
    dialect: str = ""  # If one was imposed on every backend.
    suites: list[str] = field(default_factory=list)
    profile: str = ""
    seed: int = 0
    complete: bool = True
    error: str = ""  # Why the run could not be done as asked.
    baseline: str = ""
    strict: bool = False  # A known fault that now passes fails the gate too.
    backends: list[BackendReport] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    results: list[ResultRow] | None = None
    nodes: list[Node] | None = None  # From `model`.
    whole: list[Node] | None = None  # From `model`: the whole model, at each size.
    model: ModelAnswer | None = None  # From `model`.
    fixed: list[Finding] = field(default_factory=list)
    new: list[Finding] | None = None
    unchanged: list[Finding] | None = None
    untested: list[Finding] = field(default_factory=list)  # Known, but its witness was not run.
    changed: list[Finding] = field(default_factory=list)  # Pinned answers that are now unspecified.

    def backend(self, spec: str) -> BackendReport:
        return next((each for each in self.backends if each.spec == spec), BackendReport(spec))

    def accepted(self) -> Report:
        """As it is once an update has made its failures known."""
        findings = [replace(f, known=f.known or f.outcome == "fail") for f in self.findings]
        backends = [replace(each, moved=0, broke=0, unrun_pins=0) for each in self.backends]
        return replace(self, findings=findings, backends=backends, strict=False)

    @property
    def failed(self) -> bool:
        nodes = [*(self.nodes or ()), *(self.whole or ())]
        return (
            any(backend.broke or backend.moved for backend in self.backends)
            or any(node.changed or node.fails for node in nodes)
            or any(finding.fails_gate for finding in self.findings)
            or self.is_stale
        )

    @property
    def is_stale(self) -> bool:
        """Whether --strict fails it, for a known fault that passes."""
        fixed = any(finding.outcome == "fail" for finding in self.fixed)
        return self.strict and (fixed or any(backend.mended for backend in self.backends))

    @property
    def trouble(self) -> str:
        """Why a run that came to its end gives no verdict, or "" if it gives one."""
        if self.error or self.failed or not self.complete:
            return self.error
        for backend in self.backends:
            if backend.unchecked:
                return f"on {backend.spec}, {backend.unchecked}"
            if backend.unrun_pins:
                return f"{backend.unrun_pins:,} pinned cases did not run on {backend.spec}"
            # A replay says of each case that it is unsupported, which is an answer in itself.
            if not backend.judged and self.results is None:
                return f"nothing was judged on {backend.spec}: {_why_nothing(backend)}"
        return ""

    @property
    def status(self) -> int:
        """The exit status of every command, of the pytest plug-in and of `assert_conforms`."""
        return 2 if self.trouble or not self.complete else int(self.failed)


def _why_nothing(backend: BackendReport) -> str:
    if backend.unsupported:
        return "every case is unsupported"
    if backend.left_out:
        return "the baseline does not cover what was asked for"
    return "it offers no case that was asked for, or --minutes ended before the first"
