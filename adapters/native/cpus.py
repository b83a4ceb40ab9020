"""Telling that a build is for another CPU, so that the user learns what to add."""

from __future__ import annotations

import sys
from pathlib import Path

from poolcheck.errors import UsageError

_ELF = b"\x7fELF"
# By ELF machine number, QEMU's name for it. Some have a 32-bit and a 64-bit form.
_NAMES = {3: "i386", 20: "ppc", 21: "ppc64", 22: "s390x", 40: "arm", 62: "x86_64", 183: "aarch64"}
_NAMES_BY_WIDTH = {8: ("mips", "mips64"), 243: ("riscv32", "riscv64")}
_OTHER_BYTE_ORDER = {
    ("arm", "big"): "armeb",
    ("aarch64", "big"): "aarch64_be",
    ("ppc64", "little"): "ppc64le",
    ("mips", "little"): "mipsel",
    ("mips64", "little"): "mips64el",
}


def cpu_of(binary: Path) -> str:
    """The CPU that an object, a library or a program is for, or "" if it is no ELF file."""
    with binary.open("rb") as file:
        header = file.read(20)
    if len(header) < 20 or not header.startswith(_ELF):
        return ""
    is_wide, is_little = header[4] == 2, header[5] == 1
    machine = int.from_bytes(header[18:20], "little" if is_little else "big")
    name = _NAMES.get(machine, f"machine-{machine}")
    if machine in _NAMES_BY_WIDTH:
        name = _NAMES_BY_WIDTH[machine][is_wide]
    return _OTHER_BYTE_ORDER.get((name, "little" if is_little else "big"), name)


def refuse_another_cpu(binary: Path, kernel: Path) -> None:
    theirs, ours = cpu_of(binary), cpu_of(Path(sys.executable))
    if theirs and ours and theirs != ours:
        advice = (
            f"{kernel.name} is built for {theirs}, and this machine is {ours}. Add a command that "
            f"can run it, as in -b {kernel.name}@runner=qemu-{theirs}"
        )
        if binary != kernel:
            advice += ", and set LDFLAGS=-static"
        if theirs == "arm":
            advice += ". For a Cortex-M, see docs/native.md, under Bare metal"
        raise UsageError(advice)
