"""Telling a report of ours, which a new run may replace, from what a person has written."""

from __future__ import annotations

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from poolcheck.errors import UsageError
from poolcheck.findings.report_schema import is_report
from poolcheck.storage.files import check_writable, is_stream, located

_BLANK_SEAL = "poolcheck checksum " + "0" * 16
_SEAL = re.compile(r"poolcheck checksum [0-9a-f]{16}(?=(?:\)| -->\n</html>)\s*\Z)")
_OPENING_BYTES = 1024  # Every format names poolcheck by then, so a stranger's file is not read.
_JUNIT = re.compile(r'<\?xml[^>]*>\s*<testsuites name="poolcheck".*(</testsuites>|/>)\s*', re.S)
_PAGE = re.compile(r"<!doctype html>.{,600}<title>poolcheck: .*</html>\s*", re.S)
_FENCED = re.compile(r"^(```+)$.*?^\1$", re.S | re.M)
_SUMMARY_LINE = re.compile(r"|(\*\*|\||Note on |### |- |  - ).*")


def sealed(text: str) -> str:
    """Fills in the checksum with which the text ends, so that a later edit shows."""
    blank = _SEAL.sub(_BLANK_SEAL, text)
    digest = hashlib.sha256(blank.rstrip().encode(errors="backslashreplace")).hexdigest()[:16]
    return _SEAL.sub(f"poolcheck checksum {digest}", blank)


def check_replaceable(path: Path) -> None:
    """A report may go to a new or empty file, to a stream, or in place of an earlier report."""
    check_writable(path)
    with located(f"cannot write {path}"):
        if path.exists() and not is_stream(path) and not _is_ours(path):
            raise UsageError(
                "it is not a report of poolcheck's, or it has been edited since. "
                "Choose another path, or delete it first"
            )


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    if b"poolcheck" not in opening:
        return len(opening) < _OPENING_BYTES and not opening.strip()
    text = path.read_text(encoding="utf-8", errors="replace")
    if _SEAL.search(text):
        return sealed(text) == text
    with suppress(ValueError, RecursionError):
        return is_report(document := json.loads(text)) and "poolcheck" in document
    return bool(_JUNIT.fullmatch(text) or _PAGE.fullmatch(text)) or _is_bare_summary(text)


def _is_bare_summary(text: str) -> bool:
    """Releases before 0.3 wrote no checksum, so only a line of another form shows an edit."""
    first, *rest = _FENCED.sub("", text).split("\n")
    is_intact = "poolcheck checksum" not in text and all(map(_SUMMARY_LINE.fullmatch, rest))
    return first.startswith("## poolcheck: ") and "\n| Backend | Dialect |" in text and is_intact
