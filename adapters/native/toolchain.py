"""The user's compiler and flags, which come from the environment as they do for make."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from poolcheck.errors import UsageError

# By ending: the variable that names the compiler, its default, and the variable with its flags.
SOURCES = {
    ".c": ("CC", "cc", "CFLAGS"),
    **dict.fromkeys((".cc", ".cpp", ".cxx"), ("CXX", "c++", "CXXFLAGS")),
}
LIBRARIES = (".so", ".dylib", ".dll")
# The flags that choose a CPU, an ABI or a C library. Our own C must be compiled with these too.
_TARGET_FLAG = re.compile(
    r"-m|-B|-E[BL]$|--?(target|specs|sysroot|isysroot|isystem|arch|config|gcc-toolchain)"
    r"|-f(no-)?(sanitize=|pic$|PIC$|pie$|PIE$)|-DPOOLCHECK_"
)
_TAKES_A_WORD = re.compile(r"-B|-mllvm|--?(target|specs|sysroot|isysroot|isystem|arch|config)")
_SHOWN_LINES = 40


def words_of(variable: str, default: str = "") -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, "").strip() or default)
    except ValueError as error:
        raise UsageError(f"${variable}: {error}") from None


def variables_of(file: Path) -> tuple[str, ...]:
    """The variable that names the file's compiler, and then those that hold its flags."""
    if file.suffix not in SOURCES:
        return ("CC",)
    compiler_variable, _, flags_variable = SOURCES[file.suffix]
    return compiler_variable, "CPPFLAGS", flags_variable, "LDFLAGS", "LDLIBS"


def compiler(file: Path) -> list[str]:
    return words_of(*SOURCES.get(file.suffix, SOURCES[".c"])[:2])


def user_flags(file: Path) -> list[str]:
    """They come after the source, so that they may name further sources and libraries."""
    return [word for variable in variables_of(file)[1:] for word in words_of(variable)]


def target_flags(flags: Iterable[str]) -> list[str]:
    """The flags that say what machine the code is for, without those meant for the kernel."""
    return [
        flag
        for before, flag in pairwise(["", *flags])
        if _TARGET_FLAG.match(flag) or _TAKES_A_WORD.fullmatch(before)
    ]


def run_compiler(command: Sequence[str | Path], file: Path, failure: str = "") -> None:
    """Raises `UsageError` with the compiler's words. `file` is the kernel that it is run for."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise UsageError(
            f"{file.name} needs a compiler, and {command[0]} cannot be started: {error.strerror}. "
            f"Set ${variables_of(file)[0]} to one"
        ) from None
    if done.returncode or not Path(command[-1]).exists():
        lines = done.stdout.splitlines()
        # Warnings must not crowd out the first error.
        first_error = next((n for n, line in enumerate(lines) if "error: " in line), 0)
        start = first_error - 2 if first_error > _SHOWN_LINES // 2 else 0
        shown = "\n".join(lines[start : start + _SHOWN_LINES])
        raise UsageError(f"{failure or f'{file.name} does not compile'}:\n{shown}")
