"""Running a kernel that has AddressSanitizer or UBSan in it, and reading what they print."""

from __future__ import annotations

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from poolcheck.adapters.native.toolchain import SOURCES, compiler, words_of

FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# Each sanitizer, with a name that the code which it has instrumented refers to.
_SIGNS = {"address": b"__asan_init", "undefined": b"__ubsan_handle", "thread": b"__tsan_init"}
_SHARED_CLANG_RUNTIME = re.compile(rb"(libclang_rt\.(?:asan|ubsan)[-\w]*\.so)\0")
_UNDEFINED = re.compile(r"^(.+?):(\d+):\d+: runtime error: (.*)", re.M)
_ERROR = re.compile(r"ERROR: AddressSanitizer:? ([\w-]+)")
_ACCESS = re.compile(r"\b(READ|WRITE)\b")
_SIDE = re.compile(r"is located \d+ bytes (to the left of|before|to the right of|after)")
_FRAME = re.compile(r"^ +#\d+ 0x\w+ in (.+?) (\S+?):(\d+)", re.M)
_NOT_THEIRS = re.compile(
    r"libsanitizer|compiler-rt|^/usr/(include|lib)/|^/lib|/sysdeps/|/csu/|/native/server/"
)


def is_sanitized(binary: bytes) -> bool:
    return any(sign in binary for sign in _SIGNS.values())


def needed_by(library: bytes, kernel: Path) -> tuple[list[str], list[str]]:
    """The compiler and the flags for a program that is to load the library.

    A sanitizer's runtime must be in the program from its start, and must be the one of the compiler
    that built the library. With C++ it also needs the C++ runtime then, to pass exceptions on.
    """
    linker = compiler(kernel)
    if not (names := [name for name, sign in _SIGNS.items() if sign in library]):
        return linker, []
    if kernel.suffix not in SOURCES:
        c, cpp = ("clang", "clang++") if b"clang version" in library else ("cc", "c++")
        linker = words_of("CXX", cpp) if b"libstdc++.so" in library else words_of("CC", c)
    flags = [f"-fsanitize={','.join(names)}"]
    if b"libstdc++.so" in library:
        flags += ["-Wl,--no-as-needed", "-lstdc++"]
    if runtime := _SHARED_CLANG_RUNTIME.search(library):
        flags += ["-shared-libsan", f"-Wl,-rpath,{_folder_of(runtime[1].decode(), linker)}"]
    return linker, flags


def _folder_of(runtime: str, linker: list[str]) -> Path:
    with suppress(OSError):  # Then it cannot build the server either, and that says so.
        asked = [*linker, f"-print-file-name={runtime}"]
        runtime = subprocess.run(asked, capture_output=True, text=True).stdout.strip()
    return Path(runtime).parent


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
    for function, file, line in _FRAME.findall(report):
        if not _NOT_THEIRS.search(file):
            return f"{text} at {Path(file).name}:{line} in {function}"
    return text
