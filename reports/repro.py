"""A folder with a script and a bug report for each finding, and a ranked index of them."""

from __future__ import annotations

import io
import re
from pathlib import Path

import numpy as np

from poolcheck.adapters.native.abi import HEADER
from poolcheck.adapters.native.described import Described
from poolcheck.errors import Unsupported
from poolcheck.files import make_folder, write_atomically
from poolcheck.report import Finding, Report
from poolcheck.reports.native_repro import standalone
from poolcheck.reports.script import reproduction
from poolcheck.reports.templating import render
from poolcheck.reports.verdict import ranked
from poolcheck.reports.witness import Witness


def write_reproductions(report: Report, folder: Path) -> list[Path]:
    make_folder(folder)
    written: list[Path] = []
    rows: list[tuple[Witness, Path | None]] = []
    taken = {"index"}
    for finding in ranked(report.findings):
        witness, stem = Witness(report, finding), _file_stem(finding, taken)
        write = _write_standalone if isinstance(witness.adapter, Described) else _write_script
        try:
            path, bug = write(witness, folder, stem)
        except Unsupported:  # No call of this backend says the case, so there is nothing to run.
            rows.append((witness, None))
            continue
        text = render("bug.md.jinja", report=report, witness=witness, stem=stem, **bug)
        write_atomically(path.with_suffix(".md"), text)
        written.append(path)
        rows.append((Witness(report, finding), path))  # Anew, to let go of large arrays.
    write_atomically(folder / "index.md", render("index.md.jinja", report=report, rows=rows))
    return written


def _write_script(witness: Witness, folder: Path, stem: str) -> tuple[Path, dict[str, object]]:
    """The file, and what its bug report is to show of it."""
    script, path = reproduction(witness, folder), folder / f"{stem}.py"
    write_atomically(path, script.source)
    if script.arrays:
        np.savez_compressed(stream := io.BytesIO(), **script.arrays)  # type: ignore[arg-type]
        write_atomically(path.with_suffix(".npz"), stream.getvalue())
    return path, {"script": reproduction(witness), "standalone": None}


def _write_standalone(witness: Witness, folder: Path, stem: str) -> tuple[Path, dict[str, object]]:
    source, suffix, _ = standalone(witness, stem, folder)
    write_atomically(path := folder / f"{stem}{suffix}", source)
    if suffix == ".c" and not (folder / HEADER.name).exists():
        write_atomically(folder / HEADER.name, HEADER.read_text())
    return path, {"standalone": standalone(witness, stem)}


def _file_stem(finding: Finding, taken: set[str]) -> str:
    """An id from an edited report must neither lead out of the folder nor overwrite another's."""
    stem = re.sub(r"[^\w-]", "-", finding.id)[:200] or "finding"
    names = stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2))
    free = next(name for name in names if name not in taken)
    taken.add(free)
    return free
