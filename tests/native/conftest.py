"""The targets that native kernels are built for."""

import os
import re
import subprocess
from typing import NamedTuple

import pytest
from driving import ROOT, program

CORTEX = ROOT / "examples/cortex_m55"
BOARD = (
    "qemu-system-arm -M mps3-an547 -display none -serial none -monitor none -semihosting -kernel"
)


class Target(NamedTuple):
    variables: dict[str, str]
    runner: str = ""

    def spec(self, file, *options):
        if self.runner:
            options = [*options, f"runner={self.runner}"]
        return f"{file}@{','.join(options)}".removesuffix("@")

    def environment(self, flags=""):
        return os.environ | self.variables | {"CFLAGS": flags, "CXXFLAGS": flags}


def static(prefix, runner):
    return Target({"CC": f"{prefix}-gcc", "CXX": f"{prefix}-g++", "LDFLAGS": "-static"}, runner)


TARGETS = {
    "gcc": Target({"CC": "gcc", "CXX": "g++"}),
    "clang": Target({"CC": "clang", "CXX": "clang++"}),
    "aarch64": static("aarch64-linux-gnu", "qemu-aarch64 -cpu max,sve=off"),
    "powerpc": static("powerpc-linux-gnu", "qemu-ppc"),  # It has 32 bits, and is big-endian.
    "cortex": Target(
        {
            "CC": "arm-none-eabi-gcc -mcpu=cortex-m55 -mfloat-abi=hard",
            "LDFLAGS": f"--specs=rdimon.specs -nostartfiles -T {CORTEX}/memory.ld",
            "LDLIBS": f"{CORTEX}/startup.c",
        },
        BOARD,
    ),
}


@pytest.fixture(scope="module")
def target(request):
    """Name one of TARGETS with `parametrize(..., indirect=True)`."""
    chosen = TARGETS[request.param]
    for command in filter(None, [chosen.variables["CC"], chosen.runner]):
        program(command.split()[0])
    return chosen


@pytest.fixture
def reproduce(tmp_path):
    """Runs the command at the top of each C program in bugs/, and gives their exit statuses."""

    def run(**variables):
        clean = {k: v for k, v in os.environ.items() if k not in ("CFLAGS", "LDFLAGS", "LDLIBS")}
        statuses = []
        for main in sorted((tmp_path / "bugs").glob("*.c")):
            command = re.search(r"^ \* (\(.*)", main.read_text(), re.M)[1]
            command = command.replace(" -g ", " -g -Wall -Werror ")
            done = subprocess.run(command, shell=True, cwd=main.parent, env=clean | variables)
            statuses.append(done.returncode)
        return statuses

    return run
