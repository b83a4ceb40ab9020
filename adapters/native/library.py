"""A kernel behind poolcheck.h: a shared library, or a source file that is compiled into one."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from poolcheck.adapters.base import Option, Rejected
from poolcheck.adapters.native import abi, building, coverage, sanitizers
from poolcheck.adapters.native.described import Described
from poolcheck.adapters.program import Program
from poolcheck.case import Case
from poolcheck.errors import Unsupported, UsageError
from poolcheck.guards import GUARDS
from poolcheck.inputs import upstream_gradient
from poolcheck.limits import MAX_CELLS
from poolcheck.result import Array
from poolcheck.space import Space
from poolcheck.validity import RULE_OF, invalidity

_LIBRARY = "POOLCHECK_LIBRARY"
_POOL, _BUFFER = ctypes.POINTER(abi.Pool), ctypes.c_void_p
_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "describe": (ctypes.c_char_p, []),
    "forward": (ctypes.c_int, [_POOL, *[_BUFFER] * 4]),
    "scratch": (ctypes.c_size_t, [_POOL]),
    "backward": (ctypes.c_int, [_POOL, *[_BUFFER] * 4]),
    "prepare": (ctypes.c_int, [_POOL]),
}
_REQUIRED = ("describe", "forward")
_NO_PREPARE = "without poolcheck_prepare it is sent no invalid case"
_INDEX = np.dtype(np.int64)
_ALIGNED_AS_MALLOC = np.dtype(np.complex128)
_MOST_SCRATCH = 2**30


class Library(Described):
    options: ClassVar[Mapping[str, Option]] = {
        "sanitize": Option("off", ("off", "on")),
        "coverage": Option("off", ("off", "on")),
    }
    milliseconds = 0.1  # Its taps cost next to nothing, so it gets the heavy cases in `quick` too.

    def __init__(self, file: Path, chosen: Mapping[str, str], run: str) -> None:
        super().__init__(chosen)
        self.file, self.run = file, run
        self.functions: dict[str, Any] = {}
        self._heap: sanitizers.Heap | None = None

    def environment(self) -> dict[str, str]:
        sanitize, counts = (self.chosen[name] == "on" for name in ("sanitize", "coverage"))
        library, folder = self.file, building.folder_of(self.run)
        if self.file.suffix in building.SOURCES:
            library = building.built(self.file, folder, sanitize, counts)
        binary, variables = library.read_bytes(), {_LIBRARY: str(library)}
        if sanitizers.is_sanitized(binary):
            variables |= sanitizers.environment(binary, building.compiler(self.file))
        elif sanitize:
            flags = " ".join(building.SANITIZE)
            raise UsageError(f"sanitize=on: {self.file.name} was not built with {flags}")
        if counts:
            variables |= coverage.environment(library, binary, folder)
        return variables

    def last_words(self, stderr: str) -> str:
        return sanitizers.last_words(stderr)

    def source_coverage(self) -> dict[str, Any] | None:
        if self.chosen["coverage"] == "off":
            return None
        return coverage.collected(building.folder_of(self.run), self.file.parent)

    def load(self, say: Callable[[str], None]) -> str:
        path = os.environ[_LIBRARY]
        try:
            library = ctypes.CDLL(path)
        except OSError as error:
            reason = str(error).removeprefix(f"{path}: ")
            if "undefined symbol" in reason and self.file.suffix in building.SOURCES:
                reason += ". Include its source, or name that in $CFLAGS"
            raise UsageError(reason) from None
        for name, (result, arguments) in _FUNCTIONS.items():
            if function := getattr(library, f"poolcheck_{name}", None):
                function.restype, function.argtypes = result, arguments
                self.functions[name] = function
            elif name in _REQUIRED:
                raise UsageError(f"it exports no poolcheck_{name}. See `poolcheck header`")
        text = (self.functions["describe"]() or b"").decode(errors="replace")
        version = self.describe(text, self.file.parent)
        self.interface["functions"] = list(self.functions)
        self.has_backward = "backward" in self.functions
        self.names["kernel"] = self
        self._heap = sanitizers.Heap() if sanitizers.Heap.is_there() else None
        return version

    def offer(self) -> Space:
        lacks = {"poolcheck.h has no divisor of 0": ["divisor 0"]}
        if "prepare" not in self.functions:
            rules = self.rules().rules
            refused = [word for word, rule in RULE_OF.items() if rules.get(rule) == "refused"]
            lacks[_NO_PREPARE] = [" or ".join(["invalid", "empty axis", *refused])]
        return super().offer() & Space.of({}, lacks)

    def program(self, case: Case) -> Program:
        where = ", where" if case.definition.inverts else ""
        return Program(
            build="pool = kernel.prepared($case)",
            call=f"y, indices = kernel.forward(pool, $case, x{where})",
            backward="gradient = kernel.backward(pool, x, y.shape)" if case.gradient else "",
            values={"case": case},
        )

    def prepared(self, case: Case) -> abi.Pool:
        if "prepare" in self.functions and not case.definition.inverts:
            pool = abi.Pool(**abi.fields_of(case, None))
            self._call("prepare", pool)
            return pool
        # Its offer leaves out what its own dialect refuses, but another may have been imposed.
        if self.judged_by != self.rules() and invalidity(case, self.judged_by):
            raise Unsupported(_NO_PREPARE)
        return abi.Pool(**abi.fields_of(case, self.judged_by))

    def forward(
        self, pool: abi.Pool, case: Case, x: Array, where: Array | None = None
    ) -> tuple[Array, Array | None]:
        shape = (*x.shape[:2], *[max(size, 0) for size in pool.output_size[: case.rank]])
        if math.prod([side or 1 for side in shape]) > MAX_CELLS:  # No case has such an answer.
            shape = tuple(min(side, 2 ** (48 // len(shape))) for side in shape)
            return _blank(shape, x.dtype), _blank(shape, _INDEX)
        if self._heap:
            self._heap.clear()
        given, y = self._as_given(x), self._empty(shape, x.dtype)
        indices = None if where is None else self._input(where.astype(_INDEX))
        if case.return_indices:
            indices = self._empty(shape, _INDEX)
        self._call("forward", pool, given, y, indices, self._scratch(pool))
        self._show_changes(given, x)
        return self.channels_first(y), None if indices is None else self.channels_first(indices)

    def backward(self, pool: abi.Pool, x: Array, shape: tuple[int, ...]) -> Array:
        if math.prod([side or 1 for side in shape]) > MAX_CELLS:
            return _blank(x.shape, x.dtype)
        given, gradient = self._as_given(x), self._empty(x.shape, x.dtype)
        upstream = self._input(upstream_gradient(shape).astype(x.dtype))
        self._call("backward", pool, given, upstream, gradient, self._scratch(pool))
        self._show_changes(given, x)
        return self.channels_first(gradient)

    def _call(self, name: str, pool: abi.Pool, *buffers: Array | None) -> None:
        addresses = [None if buffer is None else buffer.ctypes.data for buffer in buffers]
        status = self.functions[name](pool, *addresses)
        if status == abi.UNSUPPORTED:
            raise Unsupported(f"poolcheck_{name} returned POOLCHECK_UNSUPPORTED")
        if status != abi.OK:
            raise Rejected(f"poolcheck_{name} returned {status}")

    def _array(self, shape: Sequence[int], dtype: np.dtype[Any], size: int) -> Array:
        return (self._heap or GUARDS).array(shape, dtype, size)

    def _empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        return self._array(self.stored_shape(shape), dtype, math.prod(shape) * dtype.itemsize)

    def _input(self, array: Array) -> Array:
        buffer = self._empty(array.shape, array.dtype)
        buffer[...] = self.stored(array)
        return buffer

    def _as_given(self, x: Array) -> Array:
        """`x` comes fenced, so it serves as it is if it lies in the right order."""
        stored = self.stored(x)
        return stored if stored.flags.c_contiguous and not self._heap else self._input(x)

    def _show_changes(self, given: Array, x: Array) -> None:
        """The worker looks at `x` to see whether the kernel has written to its input."""
        self.stored(x)[...] = given

    def _scratch(self, pool: abi.Pool) -> Array | None:
        if "scratch" not in self.functions:
            return None
        if (size := self.functions["scratch"](pool)) > _MOST_SCRATCH:
            raise Rejected(f"poolcheck_scratch asks for more than {_MOST_SCRATCH >> 30} GiB")
        return self._array((0,), _ALIGNED_AS_MALLOC, size)


def _blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """It has a shape, and takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)
