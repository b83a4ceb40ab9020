"""What the runner needs from a backend."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from poolcheck.adapters.program import Program
from poolcheck.adapters.refusals import Refusals
from poolcheck.arrays.inputs import upstream_gradient
from poolcheck.cases.case import Case
from poolcheck.cases.limits import MAX_ARGUMENT
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import Dialect, DialectLike, dialect_of
from poolcheck.errors import UsageError, choose
from poolcheck.features.of_case import LARGE_INPUT_CELLS
from poolcheck.result import Array, Result

# A compiled model: from its inputs to its outputs, each in the model's order.
Runnable: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]


@dataclass(frozen=True)
class Option:
    default: str
    choices: Sequence[str] | range = ()  # Any text, if there are none.

    def checked(self, name: str, value: str) -> str:
        if isinstance(self.choices, range):
            if value.lower() == self.default:  # It may be a word.
                return self.default
            if not value.isdecimal() or len(value) > 9 or int(value) not in self.choices:
                raise UsageError(
                    f"{name} must be a whole number from {self.choices[0]} to "
                    f"{self.choices[-1]}, got {value!r}"
                )
            return str(int(value))
        return choose(name, value, self.choices) if self.choices else value


THREADS = Option("auto", range(1, 1025))
SEVERAL_THREADS = 3  # Few sizes divide by it, so that shares come out uneven.


def let_idle_threads_sleep() -> None:
    """OpenMP's would spin, on cores that other workers need. Call it before the import."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


class WrongType(TypeError):
    """A backend returned something other than the arrays that it should."""


class Rejected(Exception):
    """A backend that is not in Python refused the case. The text is all that it said."""


class Unchanged(Exception):
    """An optimiser left the model, or its answer, as it was. The case then passes."""


class Crashed(Exception):
    """A process that the adapter started for the backend has died in this call."""


class Adapter(ABC):
    """One backend: what it offers, as data, and a `Program` for each case.

    It is made in the runner's process too, so only `load` and the programs may import the library.
    """

    modules: ClassVar[tuple[str, ...]] = ()  # What must be installed; the first gives the version.
    extras: ClassVar[str] = ""
    options: ClassVar[Mapping[str, Option]] = {}
    # For --all-options: each mixture of options that reaches other code than the defaults do.
    option_sets: ClassVar[tuple[str, ...]] = ()

    reads: ClassVar[str] = ""  # "onnx" or "torch", if `whole` takes such a model.

    dialect: DialectLike = "portable"
    setup = ""  # Source that runs once, before any program: the imports.
    supports: Mapping[str, Any] = {}  # As a user's `supports`.
    lacks: Mapping[str, Sequence[str]] = {}  # By reason, the features of cases that it cannot say.
    requires: Sequence[str] = ()  # Terms that every case must have, as in a region.
    limit: int | None = None  # The largest size, stride or pad that it takes, if it says.
    takes_int64 = False  # It says nothing, but its interface has room for any argument.
    rejects_by_abort = False  # An abort on an invalid case is its way to reject.
    # Without these, a listed case is judged on the forward pass of a contiguous input.
    has_backward = False
    has_layouts = False
    spellings: tuple[str, ...] = ()
    native_bfloat16 = False
    guards_itself = False  # Its kernel runs in another process, which lays out its own buffers.
    alignment = 0  # In bytes, of the buffers that it is given. 0 stands for one element.
    overread = 0  # How many bytes past a buffer it may read.

    milliseconds = 0.3  # The rough cost of a case. A slow backend gets the cases that cover most.
    batch = 1  # How many cases `shortcuts` should be given at once. `load` may change it.
    forks = True  # Whether a process may fork once `load` has run in it.

    # Patterns in the library's errors: that it has no kernel for a case, and that the process is
    # spoiled, as a GPU's context is by an illegal access.
    no_kernel = ""
    spoiled = r"illegal memory access|device-side assert|misaligned address|unspecified launch fail"

    _adopted: Dialect | None = None

    def __init__(self, chosen: Mapping[str, str]) -> None:
        self.chosen = {name: chosen.get(name, o.default) for name, o in self.options.items()}
        # By name, the calls that have reached each op which a user's file overrides.
        self.overrides: dict[str, int] = {}
        self.names: dict[str, Any] = {"np": np, "upstream": upstream_gradient}
        # What `load` learns that a report must keep, to say how the backend is called. It is JSON.
        self.interface: dict[str, Any] = {}
        # For `shortcuts`. The worker also notes here how each case fares that runs by itself.
        self.refusals = Refusals()

    def load(self, say: Callable[[str], None]) -> str:
        """Import the library, without starting threads, and return its version."""
        exec(self.setup, self.names)
        library = self.names.get(self.modules[0]) if self.modules else None
        return str(getattr(library, "__version__", ""))

    def rules(self) -> Dialect:
        """Its dialect, as its options make it."""
        return dialect_of(self.dialect)

    def adopt(self, dialect: Dialect) -> None:
        """Told the dialect that the run judges by, which the user may have imposed."""
        self._adopted = dialect

    @property
    def judged_by(self) -> Dialect:
        return self._adopted or self.rules()

    def threads_for(self, case: Case) -> int:
        """The case decides, so that its answer is the same in every run."""
        if (chosen := self.chosen.get("threads", "1")) != "auto":
            return int(chosen)
        return SEVERAL_THREADS if case.cells >= LARGE_INPUT_CELLS else 1

    def set_threads(self, count: int) -> None:  # noqa: B027
        """For a library that has one count for the whole process. It starts at 1 in a worker."""

    def environment(self) -> dict[str, str]:
        """Further variables for the backend's process. It is asked in the runner, before that."""
        return {}

    def finish(self) -> None:  # noqa: B027
        """End any process that the adapter has started in this worker, after its last call.

        It raises `Crashed` if that process does not end cleanly.
        """

    def source_coverage(self) -> dict[str, Any] | None:
        """Asked in the runner, once the workers have ended."""
        return None

    def offer(self) -> Space:
        """Asked after `load`."""
        own = Space.of({"spelling": self.spellings, **self.supports}, self.lacks)
        notions: dict[str, Any] = {} if self.has_backward else {"gradient": [False]}
        if not self.has_layouts:
            notions["layout"] = ["contiguous"]
        limit = MAX_ARGUMENT if self.takes_int64 else self.limit
        return (own & Space.of(notions) & Space.requiring(self.requires, limit)).as_offer()

    @abstractmethod
    def program(self, case: Case) -> Program:
        """Ask for exactly what the case asks for. It may raise `Unsupported`."""

    def shortcuts(self, cases: Sequence[Case]) -> Mapping[Case, Callable[..., Result]]:
        """A chance to convert many cases at once. A failure is confirmed by its own program.

        Each is called with `x`, and for `max_unpool` also with `where=`.
        """
        return {}

    def whole(self, model: Any, inputs: Sequence[Array]) -> Runnable:
        """Compile any model of the kind that it `reads`, given examples of its inputs."""
        raise NotImplementedError

    def numbering(self, case: Case) -> Array | None:
        """The library's index of each input cell, unless that is row-major within the plane."""
        return None

    def sentence(self, error: str) -> str:
        """The useful part of an error's text: C++ libraries bury it among paths and signatures."""
        return error

    def missing_kernel(self, case: Case, error: str) -> str | None:
        """Why the case is unsupported, if that is what the error says."""
        if self.no_kernel and re.search(self.no_kernel, error):
            return f"it has no {case.dtype} kernel for {case.variant}"
        return None
