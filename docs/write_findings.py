"""Write findings.md from the baselines: `python docs/write_findings.py`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from poolcheck.adapters.indices import as_own
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.findings import notation
from poolcheck.findings.report import SEVERITIES, Finding
from poolcheck.oracles import expected
from poolcheck.reports.templating import markdown_text
from poolcheck.reports.upstream import upstream_links
from poolcheck.reports.verdict import SEVERITY_MEANS
from poolcheck.runner.gate.baseline import read_entries
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.triage.findings import severity_of_entry

DOCS = Path(__file__).resolve().parent
_OPENING = """\
# Findings

poolcheck knows {count} in the releases that [constraints.txt](../constraints.txt) pins, on
x86-64 CPUs. A row is one fault of one library, counted once whatever options reach it. It has the
smallest witness, and the oracle's answer in that backend's [dialect](dialects.md). A witness has
one plane unless it shows more. A link leads to an upstream report of the same fault; a row without
one may have been reported all the same.

To see what a framework returns, with a script and a [bug report](reports.md#bug-reports) for each:

```sh
poolcheck run -b onnxruntime --json report.json; poolcheck repro report.json --out bugs
```

`python docs/write_findings.py` writes this page from {files}.
"""
_HEADINGS = {
    "memory": "Crashes and stray memory access",
    "wrong": "Wrong answers on ordinary input",
    "refusal": "Valid cases refused",
    "edge": "Wrong answers at the edges",
    "lax": "Invalid cases accepted",
}


# A converter shows the faults of the libraries on either side of it. These are not its own.
_SHOWS_THROUGH = {
    *("lp-scales-overhang", "max-loses-minus-infinity", "long-kernel-extra-window"),
    *("refuses-what-onnxruntime-does", "empty-window-as-in-torch", "window-invented-as-in-ncnn"),
    *("override-rescaled-as-in-paddle", "window-invented-as-in-paddle"),
}


class Known(NamedTuple):
    backends: list[str]  # All of one library that have the fault. The witness is the first's.
    fault: Fault

    @property
    def library(self) -> str:
        return self.backends[0].partition("@")[0]

    @property
    def severity(self) -> str:
        return severity_of_entry(self.fault)


def page(baselines: Iterable[Path]) -> str:
    paths = sorted(baselines, key=lambda path: (path.stem != "pinned", path.name))
    faults: dict[tuple[str, str], Known] = {}
    for path in paths:
        for backend, record in read_entries(path).records.items():
            for fault in (each for each in record.faults if each.name not in _SHOWS_THROUGH):
                key = backend.partition("@")[0], fault.name
                faults.setdefault(key, Known([], fault)).backends.append(backend)
    known = faults.values()
    files = notation.listed([f"[{path.name}](../baselines/{path.name})" for path in paths])
    lines = [_OPENING.format(count=notation.counted(len(known), "fault"), files=files)]
    lines += _table(["Library", *SEVERITIES], _counts(list(known)), "--:")
    for severity in SEVERITIES:
        if rows := [_row(each) for each in known if each.severity == severity]:
            lines += [f"## {_HEADINGS[severity]}", ""]
            lines += [f"Severity `{severity}`. {SEVERITY_MEANS[severity]}.", ""]
            lines += _table(["Backend", "Fault", "Witness", "Right answer"], rows, "---")
    return "\n".join(lines)


def _table(headings: list[str], rows: Iterable[list[str]], alignment: str) -> list[str]:
    rule = "|---" + f"|{alignment}" * (len(headings) - 1) + "|"
    first, *others = (f"| {' | '.join(row)} |" for row in (headings, *rows))
    return [first, rule, *others, ""]


def _counts(known: list[Known]) -> Iterator[list[str]]:
    for library in dict.fromkeys(each.library for each in known):
        own = [each.severity for each in known if each.library == library]
        yield [f"`{library}`", *(str(own.count(severity) or "") for severity in SEVERITIES)]


def _row(known: Known) -> list[str]:
    backend, fault = known.backends[0], known.fault
    found = (
        Finding("", backend, "fail", kind, fault.witness, rule=fault.rule) for kind in fault.kinds
    )
    links = [fault.link, *(link for finding in found for link in upstream_links(finding))]
    sentences = [
        text[0].upper() + text[1:].rstrip(".") for text in (fault.cause, fault.reason) if text
    ]
    words = " ".join(f"{markdown_text(sentence)}." for sentence in sentences)
    for link in dict.fromkeys(filter(None, links)):
        words += f" [Upstream]({link})"
    witness = f"{notation.op_and_rank(fault.witness)}: `{notation.call(fault.witness)}`"
    return [
        "<br>".join(f"`{each}`" for each in known.backends),
        f"**{markdown_text(fault.name)}** ({', '.join(fault.kinds)})<br>{words}",
        witness.replace("  ", ", ") + (", after earlier calls" if fault.earlier else ""),
        _answer(backend, fault.witness, fault.kinds),
    ]


def _answer(backend: str, case: Case, kinds: list[str]) -> str:
    adapter = parse_spec(backend, must_exist=False).adapter()
    if reason := invalidity(case, adapter.rules()):
        return f"An error: {reason}"
    result = expected(case, adapter.rules())
    parts = [f"`{notation.excerpt(result.values)}`"]
    if result.indices is not None and "index" in kinds:
        numbering = adapter.numbering(case)
        own = result.indices if numbering is None else as_own(numbering, result.indices)
        parts.append(f"indices `{notation.excerpt(own)}`")
    if result.gradient is not None:
        parts.append(f"gradient `{notation.excerpt(result.gradient)}`")
    return ", ".join(parts)


def current() -> str:
    return page(DOCS.parent.glob("baselines/*.toml"))


if __name__ == "__main__":
    (DOCS / "findings.md").write_text(current(), encoding="utf-8")
