"""Running a library that has AddressSanitizer or UBSan in it, and reading what they print."""

from __future__ import annotations

import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.errors import UsageError
from poolcheck.guards import GUARDS, POISON, SKEWED
from poolcheck.result import Array

_OPTIONS = {
    # Python leaks by design. A small quarantine keeps the worker within its memory limit.
    "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=16:handle_sigill=1:malloc_context_size=0",
    "UBSAN_OPTIONS": "halt_on_error=1",
}
_LINKED_RUNTIME = re.compile(rb"(libasan\.so\.\d+|libclang_rt\.asan[-\w]*\.so)\0")
_UNDEFINED = re.compile(r"^(.+?):(\d+):\d+: runtime error: (.*)", re.M)
_ERROR = re.compile(r"ERROR: AddressSanitizer:? ([\w-]+)")
_ACCESS = re.compile(r"\b(READ|WRITE)\b")
_SIDE = re.compile(r"is located \d+ bytes (to the left of|before|to the right of|after)")
_FRAME = re.compile(r"^ +#\d+ 0x\w+ in (\S+) (.+?):(\d+)", re.M)
_BARE_FRAME = re.compile(r"^ +#\d+ 0x\w+ +\((.+)\+(0x\w+)\)", re.M)
_NOT_THEIRS = re.compile(r"libsanitizer|compiler-rt|libasan|libclang_rt|^/usr/(include|lib)/|^/lib")
_MALLOC_ALIGNMENT = 16


def is_sanitized(binary: bytes) -> bool:
    return b"__asan_init" in binary or b"__ubsan_handle" in binary


def environment(binary: bytes, compiler: Sequence[str]) -> dict[str, str]:
    """AddressSanitizer must be the first library of the process, and Python has none."""
    # The runtime would read all of Python's debug information again for each crash.
    symbolize = f"symbolize={int(not shutil.which('addr2line'))}"
    variables = {
        name: f"{ours}:{symbolize}:{os.environ.get(name, '')}" for name, ours in _OPTIONS.items()
    }
    if b"__asan_init" not in binary:
        return variables
    if sys.platform != "linux":
        raise UsageError("a kernel can be run under AddressSanitizer only on Linux")
    linked = _LINKED_RUNTIME.search(binary)
    name = linked[1].decode() if linked else f"libclang_rt.asan-{platform.machine()}.so"
    preloaded = [_path_of(name, compiler)]
    if b"libstdc++.so.6\0" in binary:  # Or the runtime cannot pass an exception on.
        preloaded.append("libstdc++.so.6")
    return {**variables, "LD_PRELOAD": " ".join(preloaded)}


def _path_of(name: str, compiler: Sequence[str]) -> str:
    """Or the bare name, for the loader to find."""
    with suppress(OSError):
        asked = [*compiler, f"-print-file-name={name}"]
        return subprocess.run(asked, capture_output=True, text=True).stdout.strip() or name
    return name


def last_words(stderr: str) -> str:
    """The kind of error and its source line, without the addresses that differ in each run."""
    if undefined := _UNDEFINED.search(stderr):
        file, line, what = undefined.groups()
        what = re.sub(r" ?0x[0-9a-f]+", "", what)
        return f"UBSan: {what} at {Path(file).name}:{line}"
    if not (error := _ERROR.search(stderr)):
        return ""
    report = stderr[error.start() :]
    text = f"AddressSanitizer: {error[1]}"
    if access := _ACCESS.search(report):
        text += f", a {access[1].lower()}"
    if side := _SIDE.search(report):
        is_before = side[1] in ("to the left of", "before")
        text += f" {'before the start' if is_before else 'past the end'} of a buffer"
    for function, file, line in _frames(report):
        if not _NOT_THEIRS.search(file):
            return f"{text} at {Path(file).name}:{line} in {function}"
    return text


def _frames(report: str) -> Iterator[tuple[str, str, str]]:
    """The function, file and line of each frame that has them, the innermost first."""
    yield from _FRAME.findall(report)
    for module, offset in _BARE_FRAME.findall(report):
        if "libffi" in module:  # From here on it is Python, which called the kernel.
            return
        if not _NOT_THEIRS.search(module):
            yield from _source_of(module, offset)


@lru_cache(maxsize=256)
def _source_of(module: str, offset: str) -> list[tuple[str, str, str]]:
    with suppress(OSError):
        asked = ["addr2line", "--functions", "--inlines", "--demangle", "-e", module, offset]
        printed = subprocess.run(asked, capture_output=True, errors="replace").stdout
        return re.findall(r"^(.+)\n(.+):([1-9]\d*)", printed, re.M)
    return []


class Heap:
    """Buffers from AddressSanitizer's own heap, which it watches on both sides to the byte."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._blocks: list[ctypes.c_void_p] = []

    @staticmethod
    def is_there() -> bool:
        return sys.platform == "linux" and hasattr(ctypes.CDLL(None), "__asan_init")

    def array(self, shape: Sequence[int], dtype: np.dtype[Any], size: int) -> Array:
        """As `Guards.array`. It holds until `clear`."""
        step = max(GUARDS.alignment, dtype.itemsize)
        skew = step if GUARDS.placement == SKEWED else 0
        block, whole = ctypes.c_void_p(), skew + size
        alignment = ctypes.c_size_t(max(2 * step, _MALLOC_ALIGNMENT))
        asked = ctypes.c_size_t(whole + GUARDS.overread)
        if self._libc.posix_memalign(ctypes.byref(block), alignment, asked):
            raise MemoryError
        self._blocks.append(block)
        ctypes.memset(block, POISON, whole)
        memory = (ctypes.c_char * whole).from_address(block.value or 0)
        return np.ndarray(shape, dtype, memoryview(memory), skew)

    def clear(self) -> None:
        while self._blocks:
            self._libc.free(self._blocks.pop())
