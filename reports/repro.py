"""A folder with a script and a bug report for each finding, and a ranked index of them."""

from __future__ import annotations

import io
import re
from pathlib import Path

import numpy as np

from poolcheck.errors import Unsupported
from poolcheck.files import make_folder, write_atomically
from poolcheck.report import Finding, Report
from poolcheck.reports.script import reproduction
from poolcheck.reports.templating import render
from poolcheck.reports.verdict import ranked
from poolcheck.reports.witness import Witness


def write_reproductions(report: Report, folder: Path) -> list[Path]:
    make_folder(folder)
    written: list[Path] = []
    rows: list[tuple[Witness, str]] = []
    taken = {"index"}
    for finding in ranked(report.findings):
        witness, stem = Witness(report, finding), _file_stem(finding, taken)
        try:
            script = reproduction(witness, folder)
        except Unsupported:  # No call of this backend says the case, so there is nothing to run.
            rows.append((witness, ""))
            continue
        path = folder / f"{stem}.py"
        write_atomically(path, script.source)
        if script.arrays:
            np.savez_compressed(stream := io.BytesIO(), **script.arrays)  # type: ignore[arg-type]
            write_atomically(path.with_suffix(".npz"), stream.getvalue())
        pasted = reproduction(witness)
        bug = render("bug.md.jinja", report=report, witness=witness, script=pasted, stem=stem)
        write_atomically(path.with_suffix(".md"), bug)
        written.append(path)
        rows.append((Witness(report, finding), stem))  # Anew, to let go of large arrays.
    write_atomically(folder / "index.md", render("index.md.jinja", report=report, rows=rows))
    return written


def _file_stem(finding: Finding, taken: set[str]) -> str:
    """An id from an edited report must neither lead out of the folder nor overwrite another's."""
    stem = re.sub(r"[^\w-]", "-", finding.id)[:200] or "finding"
    free = next(
        s for n in range(len(taken) + 1) if (s := stem + f"-{n + 1}" * (n > 0)) not in taken
    )
    taken.add(free)
    return free
