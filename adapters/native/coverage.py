"""The lines and branches of a kernel that a run reached, from GCC's gcov or from LLVM's."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from poolcheck.adapters.native.building import Build
from poolcheck.adapters.native.toolchain import compiler, words_of
from poolcheck.errors import UsageError
from poolcheck.storage.files import json_values

_COUNTS = "counts"
_SYSTEM_HEADERS = re.compile(r"/usr/(include|lib|local/include|[\w-]+/include)/")
_LLVM_LINE = re.compile(r" *(#####|=====|\d+)\*?: *(\d+):")
_LLVM_BRANCH = re.compile(r"branch +\d+ (?:taken (\d+)|never executed)")


class _Line(NamedTuple):
    file: Path
    number: int
    runs: int
    branches: list[int]  # How often each was taken.


def environment(build: Build) -> dict[str, str]:
    """The counts go to the run's folder, so that no earlier run's are among them."""
    binary = build.binary.read_bytes()
    if b".gcda\0" not in binary:
        raise UsageError(f"coverage=on: {build.file.name} was not built with --coverage")
    if not shutil.which(gcov := _gcov_for(build)[0]):
        raise UsageError(f"coverage=on: there is no {gcov}. Set $GCOV to the compiler's own")
    for counts in re.findall(rb"(?<=\0)/[^\0]+\.gcda(?=\0)", binary):
        if not (notes := Path(os.fsdecode(counts)).with_suffix(".gcno")).exists():
            raise UsageError(f"coverage=on: {notes}, which the compiler wrote, is gone")
    return {"GCOV_PREFIX": str(build.folder / _COUNTS / "merged"), "GCOV_PREFIX_STRIP": "0"}


def keep(counts: Mapping[str, bytes], folder: Path) -> None:
    """Store what a bare-metal server has sent. Each server's counts get a folder of their own."""
    own = folder / _COUNTS / uuid.uuid4().hex
    for name, content in counts.items():
        (file := own / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


def _is_from_clang(build: Build) -> bool:
    return b"llvm_gcda" in build.binary.read_bytes()


def _gcov_for(build: Build) -> list[str]:
    """Each compiler has its own, as `aarch64-linux-gnu-gcc-12` has `aarch64-linux-gnu-gcov-12`."""
    if _is_from_clang(build):
        return words_of("GCOV", "llvm-cov gcov")
    name, is_gcc = re.subn(r"g(cc|\+\+)(?=[-\d.]*$)", "gcov", compiler(build.file)[0])
    return words_of("GCOV") or [name if is_gcc else "gcov"]


def collected(build: Build) -> dict[str, Any] | None:
    """Files are named from the kernel's folder. None if no server lived to write its counts."""
    lines: Counter[tuple[str, int]] = Counter()
    branches: Counter[tuple[str, int, int]] = Counter()
    read, gcov = _llvm_lines if _is_from_clang(build) else _gcc_lines, _gcov_for(build)
    for counts in (build.folder / _COUNTS).rglob("*.gcda"):
        _, *built_as = counts.relative_to(build.folder / _COUNTS).parts
        notes = Path("/", *built_as).with_suffix(".gcno")
        shutil.copyfile(notes, counts.with_suffix(".gcno"))
        for line in read(gcov, counts):
            if _SYSTEM_HEADERS.match(os.path.normpath(line.file)):
                continue
            name = os.path.relpath(line.file.resolve(), build.file.parent.resolve())
            lines[name, line.number] += line.runs
            for number, taken in enumerate(line.branches):
                branches[name, line.number, number] += taken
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


def _gcc_lines(gcov: list[str], counts: Path) -> Iterator[_Line]:
    unit: Any = next(json_values(_printed([*gcov, "--json-format", "--stdout", "-b"], counts)))[1]
    for file in unit["files"]:
        path = Path(unit.get("current_working_directory", ""), file["file"])
        for line in file["lines"]:
            taken = [branch["count"] for branch in line["branches"] if not branch["throw"]]
            yield _Line(path, line["line_number"], line["count"], taken)


def _llvm_lines(gcov: list[str], counts: Path) -> list[_Line]:
    """LLVM's gcov prints only the source, with a count before each line and its branches after."""
    file, lines = Path(), list[_Line]()
    for text in _printed([*gcov, "--stdout", "-b", "-c"], counts).splitlines():
        if source := re.match(r" *-: *0:Source:(.*)", text):
            file = Path(source[1])
        elif line := _LLVM_LINE.match(text):
            lines.append(_Line(file, int(line[2]), int(line[1]) if line[1].isdigit() else 0, []))
        elif branch := _LLVM_BRANCH.match(text):
            lines[-1].branches.append(int(branch[1] or 0))
    return lines


def _printed(gcov: list[str], counts: Path) -> str:
    done = subprocess.run([*gcov, counts], capture_output=True, errors="replace")
    if done.returncode or not done.stdout:
        raise UsageError(
            f"coverage=on: gcov failed: {done.stderr.strip()[:300]}. It takes GCC 9 or later, or "
            "Clang, and $GCOV must be the compiler's own"
        )
    return done.stdout
