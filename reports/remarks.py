"""What every report says of a backend besides its findings, and how it sorts those."""

from __future__ import annotations

from collections import Counter

from poolcheck.features.in_words import in_plain_words
from poolcheck.findings import notation
from poolcheck.findings.notation import counted
from poolcheck.findings.report import BackendReport, Finding, Hazard, Report
from poolcheck.ops import VARIANTS

RANKS = (1, 2, 3)
# These say again, less exactly, what the list of types does.
_KINDS_OF_TYPE = ("float64", "16-bit floats", "integers")


def notes(report: Report) -> list[str]:
    """Each starts with the backends that it is true of."""
    specs: dict[str, list[str]] = {}
    for backend in report.backends:
        own = [note.rstrip(".") for note in backend.notes]
        if backend.left_out and not any(backend.left_out[0] in note for note in own):
            own.append(f"left out until --update-baseline adds them: {', '.join(backend.left_out)}")
        for note in own:
            specs.setdefault(note, []).append(backend.spec)
    return [f"{', '.join(own)}: {note}" for note, own in specs.items()]


def movement(report: Report, backend: BackendReport) -> str:
    """How its cases have changed since the baseline was recorded."""
    if not report.baseline and report.command != "compare":
        return ""
    counts = {
        "newly failing": backend.broke,
        "wrong in another way": backend.moved,
        "no longer failing": backend.mended,
        "excused as flaky": backend.flaky,
    }
    said = [f"{counted(count, 'case')} {words}" for words, count in counts.items() if count]
    return f"on {backend.spec}: {', '.join(said)}" if said else ""


def movements(report: Report) -> list[str]:
    return [text for backend in report.backends if (text := movement(report, backend))]


def source_coverage(backend: BackendReport) -> list[str]:
    if not (found := backend.source_coverage):
        return []
    counts = (f"{found[key][0]} of {found[key][1]} {key}" for key in ("lines", "branches"))
    partly = found.get("partly", [])
    places = {
        "no case reached": [place for place in found["missed"] if place not in partly],
        "a branch was never taken at": partly,
    }
    return [", ".join(counts), *(f"{text}: {', '.join(at)}" for text, at in places.items() if at)]


def not_tested(backend: BackendReport) -> dict[str, list[str]]:
    """What no judged case had, whether the backend lacks it or the run did not ask for it."""
    if not backend.matrix:
        return {}
    judged = {
        place
        for place, counts in backend.matrix.items()
        if any(count for outcome, count in counts.items() if outcome != "unsupported")
    }
    ops = []
    for op in VARIANTS:
        ranks = [f"{rank}D" for rank in RANKS if f"{op} {rank}D" not in judged]
        is_quantized_only = any(place.startswith(f"quantized {op} ") for place in judged)
        if len(ranks) == len(RANKS):
            ops.append(f"unquantized {op}" if is_quantized_only else op)
        elif ranks:
            ops.append(f"{op} {' and '.join(ranks)}")
    told = [*_KINDS_OF_TYPE] if backend.dtypes else []
    if (backend.interface or {}).get("channels_last"):  # Every case reached it in that order.
        told.append("channels last")
    features = [name for name, count in backend.coverage.items() if not count and name not in told]
    found = {
        "ops": ops,
        "types": [name for name, count in backend.dtypes.items() if not count],
        "cases with": list(map(in_plain_words, features)),
    }
    return {what: names for what, names in found.items() if names}


def open_points(report: Report, backend: BackendReport) -> Counter[str]:
    points = Counter[str]()
    for finding in report.findings:
        if finding.backend == backend.spec and finding.outcome == "unspecified":
            points[notation.open_point(finding)] += finding.count
    return points


def by_answer(hazard: Hazard) -> dict[str, list[str]]:
    specs: dict[str, list[str]] = {}
    for spec, answer in hazard.answers.items():
        specs.setdefault(answer, []).append(spec)
    return specs


def findings_on(report: Report, backend: BackendReport) -> int:
    own = [f for f in report.findings if f.backend == backend.spec]
    if report.command == "compare" and backend is report.backends[0]:
        own = [*report.fixed, *report.untested, *(f for f in report.findings if f.known)]
    return sum(finding.outcome == "fail" for finding in own)


def known_around(report: Report, finding: Finding) -> list[Finding]:
    """The known faults among whose cases a new finding lies."""
    known = (f for f in (*report.findings, *report.untested) if f.known and f is not finding)
    return [f for f in known if f.id in finding.inside and f.backend == finding.backend]


def described(report: Report, finding: Finding) -> str:
    """In full, and with the known fault that it has taken the place of."""
    lines = [notation.describe(finding, report.backend(finding.backend).title)]
    if report.model and (nodes := report.model.finding_nodes.get(finding.id)):
        lines.append(notation.clipped(notation.printable(f"node: {', '.join(nodes)}"), 200))
    for known in known_around(report, finding) if finding.is_moved else ():
        lines.append(notation.printable(f"known fault {known.id}: {notation.why(known)}"))
    return "\n  ".join(lines)


def superseded(report: Report) -> list[Finding]:
    """Known faults that did not show, as their cases now go wrong in another way."""
    ids = {id_ for finding in report.findings if finding.is_moved for id_ in finding.inside}
    return [finding for finding in report.untested if finding.id in ids]


def not_rechecked(report: Report) -> list[Finding]:
    gone = {finding.id for finding in superseded(report)}
    return [finding for finding in report.untested if finding.id not in gone]
