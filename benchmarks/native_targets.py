"""What a C kernel's run costs under an emulator against the host, or against another release.

python benchmarks/native_targets.py [--release old/bin/poolcheck]

Both clocks are shown. CPU time covers every process of the run, and suffers less from other load.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import poolcheck.suites
from poolcheck.arrays.inputs import PLAIN_FILLS

KERNEL = Path(__file__).parents[1] / "cli/starters/kernel.c"
OURS = [sys.executable, "-m", "poolcheck"]
ON_ARM = {"CC": "aarch64-linux-gnu-gcc", "LDFLAGS": "-static"}


def timed(command, variables, folder):
    """The seconds by the clock, those of the CPU, and the cases that passed."""
    report = Path(folder, "report.json")
    command = [*command, "--jobs=1", "--json", str(report)]
    start, before = time.perf_counter(), psutil.Process().cpu_times()
    subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    seconds, after = time.perf_counter() - start, psutil.Process().cpu_times()
    cpu = sum(after[2:4]) - sum(before[2:4])  # The children's user and system time.
    return seconds, cpu, json.loads(report.read_text())["backends"][0]["counts"]["pass"]


def compare(runs, repeats, folder):
    """The runs take turns, and each is given its best time."""
    rounds = [[timed(*run, folder) for run in runs.values()] for _ in range(repeats)]
    best = [[min(column) for column in zip(*own, strict=True)] for own in zip(*rounds, strict=True)]
    for name, (seconds, cpu, cases) in zip(runs, best, strict=True):
        print(
            f"  {name:14} {cases:6,} cases  {seconds:5.1f} s ({seconds / best[0][0]:.2f})"
            f"  CPU {cpu:5.1f} s ({cpu / best[0][1]:.2f})",
            flush=True,
        )


def under_emulation():
    quick = [*OURS, "run", "--profile=quick", "-b"]
    return {
        "host": ([*quick, str(KERNEL)], {}),
        "qemu-aarch64": ([*quick, f"{KERNEL}@runner=qemu-aarch64"], ON_ARM),
    }


def against_release(release, folder):
    """Releases draw different cases, so both get one file of cases that either can read."""
    cases = poolcheck.suites.cases("grid", "default", ops=["max", "avg"], ranks=[2])
    kept = [
        case
        for case in cases
        if case.dtype == "float32" and {*case.dilation} == {1} and case.fill in PLAIN_FILLS
        if not (case.return_indices or case.count_include_pad or case.divisor_override)
        if max(*case.kernel, *case.pads) < 1000  # Releases wait differently for a naive loop.
    ]
    file = Path(folder, "cases.jsonl")
    file.write_text("".join(json.dumps(case.to_dict()) + "\n" for case in kept))
    listed = ["run", "--suite", str(file), "-b", str(KERNEL)]
    return {"that release": ([release, *listed], {}), "this one": ([*OURS, *listed], {})}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--release", help="compare with this poolcheck command, and not with QEMU")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        release = arguments.release
        runs = against_release(release, folder) if release else under_emulation()
        compare(runs, arguments.repeats, folder)


if __name__ == "__main__":
    main()
