"""Asking a native kernel which way it goes on a case, with no oracle and no worker.

A tuned kernel is many small kernels behind conditions. To find cases for each, the kernel is built
a second time with the compiler's hooks at every basic block and comparison. A call then gives its
*marks*: the edges between blocks that it took, and whether each comparison came out less, equal or
greater. In `if (channels >= 16)`, cases of 15, 16 and 17 channels each hit a mark of their own, and
each reports the constant that the compiler compares against.

A mark is a number that is the same in every run of the same build, and means nothing in another.
"""

from __future__ import annotations

import copy
import time
from dataclasses import replace
from typing import Literal, NamedTuple

from poolcheck.adapters.base import Adapter, Crashed, Rejected
from poolcheck.adapters.native.building import TRACE, folder_of
from poolcheck.adapters.native.calls import Kernel, OutOfBlocks
from poolcheck.adapters.native.library import Library, first_server
from poolcheck.adapters.native.protocol import Server, Settings
from poolcheck.adapters.native.toolchain import SOURCES
from poolcheck.arrays.guards import AT_END
from poolcheck.cases.case import Case
from poolcheck.errors import Unsupported, UsageError
from poolcheck.result import Array

Outcome = Literal["returned", "unsupported", "rejected", "crash", "hang"]

# A call is stopped after so many basic blocks. Unlike a clock, a count is the same in every run.
MOST_BLOCKS = 2_000_000
# The clock is only for a call that sleeps, or that spins in code which has no hooks.
_SECONDS = 10.0
_CONSTANT = 4  # The kind of a row that holds a constant, as in server/trace.h.
_HOOK = b"__sanitizer_cov_trace_pc\0"


class Untraceable(Exception):
    """The backend cannot be traced. The text says why, and can follow "as"."""


class Trace(NamedTuple):
    outcome: Outcome
    marks: frozenset[int]  # After a crash or a hang, those that it had hit by then.
    constants: frozenset[int]  # The integers in its code that it compared something against.


class Tracer:
    """Use it in a `with` statement, and from one thread. It raises `Untraceable` as it is made."""

    def __init__(
        self, adapter: Adapter, most_blocks: int = MOST_BLOCKS, seconds: float = _SECONDS
    ) -> None:
        if not isinstance(adapter, Library):
            raise Untraceable("it is no C kernel or library")
        if adapter.file.suffix not in SOURCES and _HOOK not in adapter.file.read_bytes():
            raise Untraceable(f"{adapter.file.name} was not built with {TRACE}")
        self._most_blocks, self._seconds = most_blocks, seconds
        plain = adapter.build(folder_of(adapter.run) / "traced")
        self._build = replace(plain, sanitize=False, coverage=False, traces=True)
        self._library = copy.copy(adapter)  # The runner's own has not been loaded, and stays so.
        self._library.names = {}
        self._server: Server | None = None
        try:
            self._build.make()
            self._library.learn_from(self._started())
        except (UsageError, TimeoutError) as error:
            self.close()
            lines = str(error).splitlines() or ["it did not start in time"]
            reason = next((line for line in lines if "error: " in line), lines[-1])
            raise Untraceable(f"its build with {TRACE} failed: {reason[:200]}") from None

    def __enter__(self) -> Tracer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        server, self._server = self._server, None
        if server:
            server.child.stop()

    def trace(self, case: Case, x: Array | None = None, where: Array | None = None) -> Trace:
        """Prepare the case, and run it forward and, if it has a gradient, backward.

        `x` is the case's own input unless it is given. A `max_unpool` needs both arrays.
        """
        server = self._started()
        server.deadline = time.monotonic() + self._seconds
        outcome = self._outcome(server, case, case.values() if x is None else x, where)
        marks, constants = set[int](), set[int]()
        while server.marks:
            kinds, values = server.marks.pop().T
            is_constant = kinds == _CONSTANT
            marks.update(values[~is_constant].tolist())
            constants.update(values[is_constant].tolist())
        if outcome in ("crash", "hang"):
            self.close()
        return Trace(outcome, frozenset(marks), frozenset(constants))

    def _outcome(self, server: Server, case: Case, x: Array, where: Array | None) -> Outcome:
        library = self._library
        settings = Settings(AT_END, library.alignment, library.overread)
        kernel = Kernel(server, library.channels_last, settings)
        try:
            pool = library.prepared(kernel, case)
            kernel.forward(pool, case, x, where)
            if case.gradient and library.has_backward:
                kernel.backward(pool, case, x)
        except Unsupported:
            return "unsupported"
        except Rejected:
            return "rejected"
        except Crashed:
            return "crash"
        except (OutOfBlocks, TimeoutError):
            return "hang"
        return "returned"

    def _started(self) -> Server:
        """It leads a process group, as Ctrl-C is for the runner and must not pass for a crash."""
        if not self._server:
            self._server = first_server(self._build, True, time.monotonic() + 6 * self._seconds)
            self._server.most_blocks = self._most_blocks
        return self._server
