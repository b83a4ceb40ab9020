"""The lines and branches of a kernel that a run reached, from gcov."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from poolcheck.adapters.native.building import words_of
from poolcheck.errors import UsageError
from poolcheck.files import json_values

_COUNTS = "counts"
_SYSTEM_HEADERS = ("/usr/include/", "/usr/lib/", "/usr/local/include/")


def environment(library: Path, binary: bytes, folder: Path) -> dict[str, str]:
    """The counts go to the run's folder, so that no earlier run's are among them."""
    if b".gcda\0" not in binary:
        raise UsageError(f"coverage=on: {library.name} was not built with --coverage")
    if not shutil.which(gcov := words_of("GCOV", "gcov")[0]):
        raise UsageError(f"coverage=on: there is no {gcov}. Set $GCOV to the compiler's own")
    for counts in re.findall(rb"(?<=\0)/[^\0]+\.gcda(?=\0)", binary):
        if not (notes := Path(os.fsdecode(counts)).with_suffix(".gcno")).exists():
            raise UsageError(f"coverage=on: {notes}, which the compiler wrote, is gone")
    return {"GCOV_PREFIX": str(folder / _COUNTS), "GCOV_PREFIX_STRIP": "0"}


def collected(folder: Path, home: Path) -> dict[str, Any] | None:
    """Files are named from `home`. None if no worker lived to write its counts."""
    lines: Counter[tuple[str, int]] = Counter()
    branches: Counter[tuple[str, int, int]] = Counter()
    for counts in (folder / _COUNTS).rglob("*.gcda"):
        unit = _gcov(counts, Path("/", counts.relative_to(folder / _COUNTS)))
        for file in unit["files"]:
            path = Path(unit.get("current_working_directory", ""), file["file"])
            if str(path).startswith(_SYSTEM_HEADERS):
                continue
            name = os.path.relpath(path.resolve(), home.resolve())
            for line in file["lines"]:
                lines[name, line["line_number"]] += line["count"]
                for number, branch in enumerate(line["branches"]):
                    if not branch["throw"]:
                        branches[name, line["line_number"], number] += branch["count"]
    if not lines:
        return None
    never = {place for place, count in lines.items() if not count}
    partly = {place[:2] for place, count in branches.items() if not count} - never
    return {
        "lines": [len(+lines), len(lines)],
        "branches": [len(+branches), len(branches)],
        "missed": [f"{name}:{line}" for name, line in sorted(never | partly)],
        "partly": [f"{name}:{line}" for name, line in sorted(partly)],
    }


def _gcov(counts: Path, built_as: Path) -> Any:
    shutil.copyfile(built_as.with_suffix(".gcno"), counts.with_suffix(".gcno"))
    command = [*words_of("GCOV", "gcov"), "--json-format", "--stdout", "-b", counts.name]
    done = subprocess.run(command, cwd=counts.parent, capture_output=True, errors="replace")
    if done.returncode or not done.stdout.startswith("{"):
        raise UsageError(
            f"coverage=on: gcov failed: {done.stderr.strip()[:300]}. It takes GCC 9 or later, "
            "and $GCOV must be the compiler's own"
        )
    return next(json_values(done.stdout))[1]
