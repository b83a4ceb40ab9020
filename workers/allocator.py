"""Building allocator.c for a run, and switching it on and off inside a worker."""

from __future__ import annotations

import ctypes
import itertools
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from poolcheck.arrays.guards import GUARDS

_MACHINE = slice(18, 20)  # Where an ELF file names its kind of CPU.
_CLOSE_ON_EXEC = 1
# PyDataMem_SetHandler's place in numpy's C API, and the first release of numpy that has it.
_SET_HANDLER, _FIRST_WITH_HANDLERS = 304, "1.22.0"
_CAPSULE_NAME = b"mem_handler"  # A capsule keeps no copy of it.


class Built(NamedTuple):
    path: str = ""  # For LD_PRELOAD.
    obstacle: str = ""


@cache
def build() -> Built:
    """It lives in this process's memory, so there is no file to tidy or to go stale."""
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        return Built(obstacle="it needs Linux and glibc")
    # The flags in $CC are meant for the user's kernel, and may ask for a sanitizer or another CPU.
    words = shlex.split(os.environ.get("CC", ""))
    compiler = list(itertools.takewhile(lambda word: not word.startswith("-"), words)) or ["cc"]
    try:
        library = _compiled(compiler)
        with Path("/proc/self/exe").open("rb") as python:
            if library[_MACHINE] != python.read(_MACHINE.stop)[_MACHINE]:
                library = _compiled(compiler := ["cc"])  # $CC is a cross-compiler.
    except (OSError, subprocess.CalledProcessError):
        return Built(obstacle=f"it cannot be built with the C compiler {compiler[0]!r}")
    # Python has `os.memfd_create` only if it was built against a recent glibc, and conda's is not.
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if not create or (file := create(b"poolcheck-allocator", _CLOSE_ON_EXEC)) < 0:
        return Built(obstacle="this system has no memfd_create")
    os.write(file, library)
    return Built(f"/proc/{os.getpid()}/fd/{file}")


def _compiled(compiler: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), Path(folder, "allocator.so")
        flags = "-O1", "-fno-builtin", "-shared", "-fPIC", "-pthread"
        command = [*compiler, *flags, str(source), "-o", str(library), "-ldl"]
        subprocess.run(command, check=True, capture_output=True)
        return library.read_bytes()


def why_off() -> str:
    """For a worker that lacks the allocator."""
    if os.environ.get("LD_PRELOAD"):
        return "LD_PRELOAD is set"
    return build().obstacle or "it cannot be loaded into that process"


def is_loaded() -> bool:
    return sys.platform == "linux" and hasattr(ctypes.CDLL(None), "poolcheck_start")


class Allocator:
    """Without the library, its methods do nothing."""

    def __init__(self) -> None:
        self._library = ctypes.PyDLL(None) if is_loaded() else None
        if library := self._library:
            library.poolcheck_end_call.restype = ctypes.c_char_p
            library.poolcheck_check_all.restype = ctypes.c_char_p
            count = ctypes.c_size_t(len(GUARDS.bounds))
            if not library.poolcheck_start(ctypes.c_size_t(GUARDS.overread), GUARDS.bounds, count):
                raise MemoryError("there is no address space for guarded memory; see ulimit -v")
            _give_to_numpy(ctypes.addressof(ctypes.c_char.in_dll(library, "poolcheck_numpy")))

    def begin_call(self) -> None:
        if self._library:
            self._library.poolcheck_begin_call()

    def end_call(self) -> str:
        """What the call has damaged, or "" if nothing."""
        return str(self._library.poolcheck_end_call().decode()) if self._library else ""

    def check_all(self) -> str:
        """The same for the blocks that earlier calls have left in use, such as static scratch."""
        return str(self._library.poolcheck_check_all().decode()) if self._library else ""


def _give_to_numpy(handler: int) -> None:
    if np.lib.NumpyVersion(np.__version__) < _FIRST_WITH_HANDLERS:
        return  # Its arrays come from `malloc`, and get that one's canary.
    pointer, python = ctypes.c_void_p, ctypes.py_object
    new = ctypes.PYFUNCTYPE(python, pointer, ctypes.c_char_p, pointer)
    opened = ctypes.PYFUNCTYPE(ctypes.POINTER(pointer), python, pointer)
    core = "core" if np.__version__.startswith("1.") else "_core"
    api = import_module(f"numpy.{core}._multiarray_umath")._ARRAY_API
    table = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(api, None)
    capsule = new(("PyCapsule_New", ctypes.pythonapi))(handler, _CAPSULE_NAME, None)
    ctypes.PYFUNCTYPE(python, python)(table[_SET_HANDLER])(capsule)
