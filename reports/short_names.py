"""Short names for backends whose specs are long, as a command for an emulator is.

`kernel.c@runner=qemu-system-arm -M mps3-an547 ...` would otherwise fill most of each line. A report
prints it once, and says `kernel.c@qemu-system-arm` after that.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from poolcheck.findings.report import Finding, Report

_LONGEST = 50


def short_names(specs: Iterable[str]) -> dict[str, str]:
    """By spec, for those that are long. No two backends get the same name."""
    specs = list(specs)
    names: dict[str, str] = {}
    for spec in specs:
        if len(spec) > _LONGEST:
            name = stem = _short(spec)
            number = 1
            while name in (*specs, *names.values()):
                number += 1
                name = f"{stem} ({number})"
            names[spec] = name
    return names


def _short(spec: str) -> str:
    if spec.startswith("exec:"):  # The program is most often the last word that is no flag.
        words = [word for word in spec.removeprefix("exec:").split() if not word.startswith("-")]
        return f"exec:{words[-1].rpartition('/')[2]}"[:_LONGEST]
    # An environment is known by its folder, as every interpreter is called python.
    spec = re.sub(r"(python=[^,]*)/bin/python[\d.]*", r"\1", spec)
    # Of each path and command, the name of the file is left.
    plain = re.sub(r"runner=\s*(\S+).*", r"\1", spec)
    return re.sub(r"[^@=,\s]*/", "", plain)[:_LONGEST]


def renamed(report: Report, names: dict[str, str]) -> Report:
    """A copy for printing, in which the backends go by these names."""

    def name(spec: str) -> str:
        return names.get(spec, spec)

    def findings(some: list[Finding]) -> list[Finding]:
        return [
            replace(f, backend=name(f.backend), others={name(s): a for s, a in f.others.items()})
            for f in some
        ]

    return replace(
        report,
        backends=[replace(backend, spec=name(backend.spec)) for backend in report.backends],
        findings=findings(report.findings),
        fixed=findings(report.fixed),
        untested=findings(report.untested),
        changed=findings(report.changed),
        new=report.new and findings(report.new),
        results=report.results and [replace(r, backend=name(r.backend)) for r in report.results],
        hazards=[
            replace(hazard, answers={name(spec): each for spec, each in hazard.answers.items()})
            for hazard in report.hazards
        ],
    )
