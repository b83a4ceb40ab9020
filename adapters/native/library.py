"""A kernel behind poolcheck.h: a source file or a shared library, which our C server calls.

The runner builds the server, in `environment`. Each worker then starts a server of its own, and so
a kernel's crash or its damage to the heap never reaches Python.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from poolcheck.adapters.base import Crashed, Option
from poolcheck.adapters.native import abi, coverage, sanitizers, toolchain
from poolcheck.adapters.native.building import Build, folder_of
from poolcheck.adapters.native.calls import Kernel
from poolcheck.adapters.native.cpus import cpu_of
from poolcheck.adapters.native.described import Described
from poolcheck.adapters.native.protocol import Server, Settings
from poolcheck.adapters.program import Program
from poolcheck.arrays.guards import GUARDS
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.cases.validity import RULE_OF, invalidity
from poolcheck.errors import Unsupported, UsageError

_FOLDER = "POOLCHECK_BUILD_FOLDER"  # The variable that tells a worker where the server is.
_REQUIRED = ("describe", "forward")
_NO_PREPARE = "without poolcheck_prepare it is sent no invalid case"
_LAYOUTS = {"layout": ["contiguous", "sliced"], "gradient_layout": ["contiguous"]}


class Library(Described):
    options: ClassVar[Mapping[str, Option]] = {
        "sanitize": Option("off", ("off", "on")),
        "coverage": Option("off", ("off", "on")),
        "runner": Option(""),
    }
    milliseconds = 0.1  # Its taps cost next to nothing, so it gets the heavy cases in `quick` too.

    def __init__(self, file: Path, chosen: Mapping[str, str], run: str) -> None:
        super().__init__(chosen)
        self.file, self.run = file, run
        try:
            self.runner = shlex.split(self.chosen["runner"])
        except ValueError as error:
            raise UsageError(f"runner: {error}") from None
        self._server: Server | None = None

    def build(self, folder: Path) -> Build:
        sanitize, counts = (self.chosen[name] == "on" for name in ("sanitize", "coverage"))
        return Build(self.file, folder, self.runner, sanitize, counts)

    def environment(self) -> dict[str, str]:
        build = self.build(folder_of(self.run))
        build.make()
        variables = {_FOLDER: str(build.folder)}
        if build.sanitize and not sanitizers.is_sanitized(build.binary.read_bytes()):
            flags = " ".join(sanitizers.FLAGS)
            raise UsageError(f"sanitize=on: {self.file.name} was not built with {flags}")
        return variables | (coverage.environment(build) if build.coverage else {})

    def source_coverage(self) -> dict[str, Any] | None:
        if self.chosen["coverage"] == "off":
            return None
        return coverage.collected(self.build(folder_of(self.run)))

    def load(self, say: Callable[[str], None]) -> str:
        server = first_server(self.build(Path(os.environ[_FOLDER])))
        server.child.stop()  # Each worker starts its own.
        return self.learn_from(server)

    def learn_from(self, server: Server) -> str:
        """Take in what a server's greeting says of the kernel, and return the kernel's version."""
        version = self.describe(server.description, self.file.parent)
        if foreign := sorted({*self.supports.get("op", ())} - {*abi.ENUMS["op"]}):
            raise UsageError(f"supports: poolcheck.h has no op {foreign[0]}. Use an exec: backend")
        self.has_backward = "backward" in server.functions
        self.has_layouts = "sliced" in self.supports.get("layout", ())
        self.names["library"] = self
        variables = toolchain.variables_of(self.file)
        self.interface |= {
            "functions": server.functions,
            "guards": server.guards,
            # A bug report builds the kernel again, in the same way.
            "build": {
                "folder": str(Path.cwd()),
                **{name: os.environ[name] for name in variables if os.environ.get(name)},
            },
        }
        return version

    def offer(self) -> Space:
        lacks = {"poolcheck.h has no divisor of 0": ["divisor 0"]}
        if "prepare" not in self.interface["functions"]:
            rules = self.rules().rules
            refused = [word for word, rule in RULE_OF.items() if rules.get(rule) == "refused"]
            lacks[_NO_PREPARE] = [" or ".join(["invalid", "empty axis", *refused])]
        return super().offer() & Space.of(_LAYOUTS if self.has_layouts else {}, lacks)

    def program(self, case: Case) -> Program:
        where = ", where" if case.definition.inverts else ""
        backward = "gradient = library.kernel().backward(pool, $case, x)"
        return Program(
            build="pool = library.prepared(library.kernel(), $case)",
            call=f"y, indices = library.kernel().forward(pool, $case, x{where})",
            backward=backward if case.gradient else "",
            values={"case": case},
        )

    def kernel(self) -> Kernel:
        """The kernel in this worker's server, which places its buffers as the worker says."""
        if not self._server:
            self._server = Server(self.build(Path(os.environ[_FOLDER])).command)
            self._server.await_greeting()
        settings = Settings(GUARDS.placement, self.alignment, self.overread)
        return Kernel(self._server, self.channels_last, settings)

    def prepared(self, kernel: Kernel, case: Case) -> abi.Fields:
        """The case's pool, by the kernel's own arithmetic if it has any."""
        if "prepare" in self.interface["functions"] and not case.definition.inverts:
            return kernel.prepare(case)
        # Its offer leaves out what its own dialect refuses, but another may have been imposed.
        if self.judged_by != self.rules() and invalidity(case, self.judged_by):
            raise Unsupported(_NO_PREPARE)
        return abi.fields_of(case, self.judged_by)

    def finish(self) -> None:
        server, self._server = self._server, None
        if server:
            coverage.keep(server.finish(), Path(os.environ[_FOLDER]))


def first_server(build: Build, leads_group: bool = False, deadline: float | None = None) -> Server:
    """A server that has greeted us. If there is none, the `UsageError` says what to change."""
    try:
        server = Server(build.command, leads_group)
    except UsageError as error:
        raise UsageError(f"{error}{_advice(build, '')}") from None
    server.deadline = deadline or server.deadline
    try:
        server.await_greeting()
        if missing := [name for name in _REQUIRED if name not in server.functions]:
            raise UsageError(f"it exports no poolcheck_{missing[0]}. See `poolcheck header`")
    except Crashed as crash:
        server.child.stop()
        reason = str(crash).replace(f"{build.binary}: ", "")
        raise UsageError(f"{reason}{_advice(build, reason)}") from None
    except BaseException:
        server.child.stop()
        raise
    return server


def _advice(build: Build, reason: str) -> str:
    if hasattr(os, "statvfs") and os.statvfs(build.folder).f_flag & getattr(os, "ST_NOEXEC", 0):
        return f". {build.folder.parent} is mounted noexec: set $TMPDIR to a folder that is not"
    if "undefined symbol" in reason and build.file.suffix in toolchain.SOURCES:
        return ". Include its source, or name that in $CFLAGS"
    if build.runner and "/ld" in reason:  # The emulator has not found the target's loader.
        return ". Link with LDFLAGS=-static, or give QEMU the target's libraries with -L"
    if build.runner and "Invalid ELF image" in reason:
        compiler = toolchain.variables_of(build.file)[0]
        return f". It is built for {cpu_of(build.server)}: set ${compiler} to the target's compiler"
    return ""
