"""Building a native kernel and the server that calls it.

    kernel.c                a shared library, which the server loads
    libkernel.so            the server alone
    kernel.c@runner=...     one program of both, as a static or bare-metal target loads nothing

A library keeps its names and flags to itself, so a kernel may have a `main` of its own. That is why
a source is not linked with the server where it need not be.
"""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from poolcheck.adapters.native import sanitizers
from poolcheck.adapters.native.abi import HEADER
from poolcheck.adapters.native.child import refuse_windows
from poolcheck.adapters.native.cpus import refuse_another_cpu
from poolcheck.adapters.native.toolchain import (
    SOURCES,
    compiler,
    run_compiler,
    target_flags,
    user_flags,
)
from poolcheck.adapters.scratch import janitor_for
from poolcheck.errors import UsageError

SERVER = HEADER.parent / "server" / "main.c"
TRACE = "-fsanitize-coverage=trace-pc,trace-cmp"
_ASSEMBLY = (".s", ".S")
_IS_LINUX = sys.platform == "linux"


def folder_of(run: str) -> Path:
    """For what one run builds and counts. Every process of that run finds the same."""
    folder = Path(tempfile.gettempdir(), f"poolcheck-{run}")
    try:
        folder.mkdir(0o700)
    except FileExistsError:
        if hasattr(os, "geteuid") and folder.lstat().st_uid != os.geteuid():
            raise UsageError(f"{folder} belongs to another user") from None
    else:
        atexit.register(_remove, folder, os.getpid(), janitor_for(str(folder)))
    return folder


def _remove(folder: Path, maker: int, janitor: object) -> None:
    """The janitor is held until now. It removes the folder if this process is killed instead."""
    if os.getpid() == maker:  # And not a fork of it.
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Build:
    file: Path  # The kernel's source, or its library.
    folder: Path
    runner: Sequence[str] = ()
    sanitize: bool = False
    coverage: bool = False
    traces: bool = False

    @property
    def is_linked(self) -> bool:
        return bool(self.runner) and self.file.suffix in SOURCES

    @property
    def server(self) -> Path:
        return self.folder / "server"

    @property
    def binary(self) -> Path:
        """The file that holds the kernel's code."""
        if self.file.suffix not in SOURCES:
            return self.file
        return self.server if self.is_linked else self.folder / f"lib{self.file.stem}.so"

    @property
    def command(self) -> list[str]:
        """The words that start the server."""
        return [*self.runner, str(self.server), *([] if self.is_linked else [str(self.binary)])]

    def make(self) -> None:
        """Build it, unless another process of this run has."""
        from filelock import FileLock  # Only the runner builds, and a worker may not have it.

        refuse_windows()
        self.folder.mkdir(exist_ok=True)
        with FileLock(self.folder / "lock"):
            if self.server.exists():
                return
            if self.is_linked:
                self._compile_kernel([str(self._server_object())])
                return
            if self.file.suffix in SOURCES:
                self._compile_library()
            if not self.runner:
                refuse_another_cpu(self.binary, self.file)
            self._compile_loading_server()

    def _compile_library(self) -> None:
        flags = ["-shared", "-fPIC"]
        if _IS_LINUX:  # Or a function of its own named as one of libc's would call that.
            flags.append("-Wl,-Bsymbolic")
        try:
            self._compile_kernel(flags)
        except UsageError:
            # A cross-compiler's flags, such as -static, fail here with words that hide the cause.
            with suppress(UsageError):
                self._server_object()
            if (server_object := self.folder / "server.o").exists():
                refuse_another_cpu(server_object, self.file)
            raise

    def _compile_kernel(self, for_linking: list[str]) -> None:
        # An optimiser merges the lines and branches that coverage and tracing are to tell apart.
        level = "-O0" if self.coverage or self.traces else "-O1" if self.sanitize else "-O2"
        start = [*compiler(self.file), "-g", level, f"-I{HEADER.parent}"]
        start += sanitizers.FLAGS if self.sanitize else []
        words = [str(self.file), *user_flags(self.file)]
        if self.traces:  # They come last, as the user's flags may name a level too.
            words += ["-O0", "-w", TRACE]
        if self.coverage:
            start.append("--coverage")
            words = self._compiled_apart(start, words)
        run_compiler([*start, *for_linking, *words, "-lm", "-o", self.binary], self.file)

    def _compiled_apart(self, start: list[str], words: list[str]) -> list[str]:
        """The words, with each source replaced by an object of a name that no other has.

        A compiler names the coverage notes after the object, or else after the source's base name,
        which two sources may share.
        """
        endings = (*SOURCES, *_ASSEMBLY)
        sources = [word for word in words if word.endswith(endings) and not word.startswith("-")]
        flags = [word for word in words if word not in sources]
        flags += ["-Wno-unused-command-line-argument", *([] if self.is_linked else ["-fPIC"])]
        objects = {}
        for number, source in enumerate(sources):
            objects[source] = str(self.folder / f"{number}-{Path(source).stem}.o")
            run_compiler([*start, "-c", source, *flags, "-o", objects[source]], self.file)
        return [objects.get(word, word) for word in words]

    def _server_object(self) -> Path:
        flags = [*(sanitizers.FLAGS if self.sanitize else []), "-c"]
        if self.coverage:
            flags.append("-DPOOLCHECK_COUNTS")
        return self._compile_server(compiler(self.file), flags, self.folder / "server.o")

    def _compile_loading_server(self) -> None:
        """It exports malloc and the tracing hooks to the library, and brings its sanitizers."""
        linker, flags = sanitizers.needed_by(self.binary.read_bytes(), self.file)
        flags += ["-DPOOLCHECK_LOADS_LIBRARY", "-rdynamic", *(["-ldl"] if _IS_LINUX else [])]
        self._compile_server(linker, flags, self.server)

    def _compile_server(self, start: list[str], flags: list[str], output: Path) -> Path:
        # On the host, an optimiser would take longer than it saves in a whole run.
        level = "-O1" if self.runner or self.traces else "-O0"
        # Without -fno-builtin, a compiler may turn the body of our calloc into a call of calloc.
        own = [
            "-std=gnu99",
            level,
            "-pipe",
            "-w",
            "-fno-builtin",
            "-fno-lto",
            "-fvisibility=default",
        ]
        source = ["-x", "c", str(SERVER), "-x", "none"]
        command = [*start, *target_flags(user_flags(self.file)), *own, *source, *flags, "-o"]
        run_compiler([*command, output], self.file, f"{start[0]} cannot build poolcheck's server")
        return output
