"""A folder with a script and a bug report for each finding, and a ranked index of them."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from poolcheck.adapters.native.abi import HEADER
from poolcheck.adapters.native.described import Described
from poolcheck.errors import Unsupported
from poolcheck.findings.notation import counted, headline
from poolcheck.findings.report import Finding, Report
from poolcheck.reports.folder import Folder
from poolcheck.reports.native_repro import standalone
from poolcheck.reports.script import reproduction
from poolcheck.reports.templating import render
from poolcheck.reports.verdict import ranked
from poolcheck.reports.witness import Witness
from poolcheck.storage.files import make_folder, write_atomically

# A finding's files, the script first, and what its bug report is to show of them.
_Made = tuple[dict[str, str | bytes], dict[str, object]]

_INDEX = "index.md"
# How the files look of a release that kept no record. With a line added, one is a person's.
_INDEX_FORM = (
    rb"# Findings\n\n[^\n]*(failing finding|[Jj]udged|Error: |Interrupted)[^\n]*\n"
    rb"((## Failing|## Unspecified|(New before known|These break no rule|\|)[^\n]*|)\n)*\Z"
)
_FORMS = {
    ".md": rb"# .*\nFound by poolcheck [^\n]*\n\Z",
    ".py": rb"# .*\nprint\('ok'\)\n\Z",
    ".npz": rb"PK",
    ".c": rb"/\* .*poolcheck\.h",
    ".jsonl": rb"\{",
}


def write_reproductions(
    report: Report, path: Path, inputs: Sequence[Path] = (), say: Callable[[str], None] = print
) -> dict[Path, Finding]:
    """In place of those of an earlier report. A finding with an edited file stays as it is.

    It returns the scripts that it wrote, each with its finding, in the order of the index.
    """
    files, scripts = _files(report, path)
    folder = Folder(path, "repro", inputs)
    _adopt_unrecorded(folder)
    earlier = sorted({*folder.digests, *folder.unrecorded})
    edited = [name for name in earlier if folder.is_edited(name)]
    kept = {Path(name).stem for name in edited}
    fresh = {name: content for name, content in files.items() if Path(name).stem not in kept}
    stale = [name for name in earlier if name not in files and Path(name).stem not in kept]
    with folder.replacing(fresh, stale):
        make_folder(path)
        for name, content in fresh.items():
            write_atomically(path / name, content)
        if any(name.endswith(".c") for name in scripts) and _lacks_header(path):
            write_atomically(path / HEADER.name, HEADER.read_text())
    for name in edited:
        beside = "" if name == _INDEX else ", with that finding's other files"
        say(f"Kept {path / name}{beside}, as it has been edited. To have it renewed, delete it")
    for remark in folder.remarks():
        say(remark)
    return {path / name: finding for name, finding in scripts.items() if name in fresh}


def what_was_written(scripts: Mapping[Path, Finding], folder: Path) -> list[str]:
    """Lines for the terminal. Whoever has a red gate wants the new findings, so those lead."""
    new = {path: f for path, f in scripts.items() if f.outcome == "fail" and not f.known}
    lines = [f"{path}  {finding.kind}, {headline(finding)}" for path, finding in new.items()]
    if lines:
        lines = [f"{counted(len(new), 'new finding')}:", *(f"  {line}" for line in lines)]
    written = counted(len(scripts), "script with its bug report", "scripts with their bug reports")
    lines.append(f"Wrote {written} to {folder}")
    if others := len(scripts) - len(new):
        verb = "is" if others == 1 else "are"
        lines.append(f"Of those, {others:,} {verb} known or unspecified. See {folder / _INDEX}")
    return lines


def _lacks_header(folder: Path) -> bool:
    """A header from before the strides were added cannot build the programs."""
    header = folder / HEADER.name
    text = header.read_text(errors="replace") if header.exists() else "poolcheck_pool"
    return "poolcheck_pool" in text and "input_strides" not in text


def _adopt_unrecorded(folder: Folder) -> None:
    """Without a record, the index says which files were ours."""
    folder.adopt(_INDEX, _INDEX_FORM)
    if _INDEX not in folder.unrecorded:
        return
    index = (folder.path / _INDEX).read_text(encoding="utf-8", errors="replace")
    for stem in re.findall(r"\| \[report\]\(([\w-]+)\.md\)", index):
        for suffix, form in _FORMS.items():
            folder.adopt(name := stem + suffix, form)
            if name not in folder.unrecorded and (folder.path / name).is_file():
                folder.digests.setdefault(name, "edited")


def _files(report: Report, folder: Path) -> tuple[dict[str, str | bytes], dict[str, Finding]]:
    """By name, all that is to be written; and which of those are the scripts."""
    files: dict[str, str | bytes] = {}
    rows: list[tuple[Witness, Path | None]] = []
    taken = {"index"}
    for finding in ranked(report.findings):
        witness, stem = Witness(report, finding), _file_stem(finding, taken)
        make = _standalone_files if isinstance(witness.adapter, Described) else _script_files
        try:
            own, bug = make(witness, folder, stem)
        except Unsupported:  # No call of this backend says the case, so there is nothing to run.
            rows.append((witness, None))
            continue
        files |= own
        files[f"{stem}.md"] = render(
            "bug.md.jinja", report=report, witness=witness, stem=stem, **bug
        )
        rows.append((Witness(report, finding), Path(next(iter(own)))))  # Anew: arrays are large.
    files[_INDEX] = render("index.md.jinja", report=report, rows=rows)
    return files, {script.name: witness.finding for witness, script in rows if script}


def _script_files(witness: Witness, folder: Path, stem: str) -> _Made:
    script = reproduction(witness, folder)
    files: dict[str, str | bytes] = {f"{stem}.py": script.source}
    if script.arrays:
        np.savez_compressed(stream := io.BytesIO(), **script.arrays)  # type: ignore[arg-type]
        files[f"{stem}.npz"] = stream.getvalue()
    return files, {"script": reproduction(witness), "standalone": None}


def _standalone_files(witness: Witness, folder: Path, stem: str) -> _Made:
    source, suffix, _ = standalone(witness, stem, folder)
    return {f"{stem}{suffix}": source}, {"standalone": standalone(witness, stem)}


def _file_stem(finding: Finding, taken: set[str]) -> str:
    """An id from an edited report must neither lead out of the folder nor overwrite another's."""
    stem = re.sub(r"[^\w-]", "-", finding.id)[:200] or "finding"
    names = stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2))
    free = next(name for name in names if name not in taken)
    taken.add(free)
    return free
