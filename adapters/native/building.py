"""Compiling a kernel's source into a shared library."""

from __future__ import annotations

import atexit
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from poolcheck.adapters.native.abi import HEADER
from poolcheck.errors import UsageError

# By ending: the variable that names the compiler, its default, and the variable with its flags.
SOURCES = {
    ".c": ("CC", "cc", "CFLAGS"),
    **dict.fromkeys((".cc", ".cpp", ".cxx"), ("CXX", "c++", "CXXFLAGS")),
}
LIBRARIES = (".so", ".dylib", ".dll")
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
_SHOWN_LINES = 40


def folder_of(run: str) -> Path:
    """For what one run builds and counts. Every process of that run finds the same."""
    folder = Path(tempfile.gettempdir(), f"poolcheck-{run}")
    try:
        folder.mkdir(0o700)
    except FileExistsError:
        if hasattr(os, "geteuid") and folder.lstat().st_uid != os.geteuid():
            raise UsageError(f"{folder} belongs to another user") from None
    else:
        atexit.register(_remove, folder, os.getpid())
    return folder


def _remove(folder: Path, maker: int) -> None:
    if os.getpid() == maker:  # And not a fork of it.
        shutil.rmtree(folder, ignore_errors=True)


def words_of(variable: str, default: str = "") -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, "").strip() or default)
    except ValueError as error:
        raise UsageError(f"${variable}: {error}") from None


def compiler(source: Path) -> list[str]:
    return words_of(*SOURCES.get(source.suffix, SOURCES[".c"])[:2])


def user_flags(source: Path) -> list[str]:
    """They come after the source, so that they may name further sources and libraries."""
    variables = "CPPFLAGS", SOURCES[source.suffix][2], "LDFLAGS", "LDLIBS"
    return [word for variable in variables for word in words_of(variable)]


def built(source: Path, folder: Path, sanitize: bool, coverage: bool) -> Path:
    from filelock import FileLock  # Only the runner builds, and a worker may not have it.

    library = folder / f"lib{source.stem}.so"
    with FileLock(folder / "lock"):
        if not library.exists():
            _compile(source, library, _own_flags(sanitize, coverage))
    return library


def _own_flags(sanitize: bool, coverage: bool) -> list[str]:
    # An optimiser merges the lines that coverage is to tell apart.
    flags = ["-shared", "-fPIC", "-g", "-O0" if coverage else "-O1" if sanitize else "-O2"]
    if sys.platform == "linux":  # Or a function of its own named as one of libc's would call that.
        flags.append("-Wl,-Bsymbolic")
    if sanitize:
        flags += SANITIZE
    if coverage:
        flags.append("--coverage")
    return flags


def _compile(source: Path, library: Path, flags: list[str]) -> None:
    command = [*compiler(source), *flags, f"-I{HEADER.parent}", str(source), *user_flags(source)]
    try:
        done = subprocess.run(
            [*command, "-lm", "-o", str(library)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        variable = SOURCES[source.suffix][0]
        raise UsageError(
            f"{source.name} cannot be compiled: {command[0]}: {error.strerror}. "
            f"Set ${variable} to a compiler"
        ) from None
    if done.returncode or not library.exists():
        lines = done.stdout.splitlines()
        # Warnings must not crowd out the first error.
        first = next((n for n, line in enumerate(lines) if "error: " in line), 0)
        words = "\n".join(
            lines[max(first - 2, 0) if first > _SHOWN_LINES // 2 else 0 :][:_SHOWN_LINES]
        )
        raise UsageError(f"{source.name} does not compile:\n{words}")
