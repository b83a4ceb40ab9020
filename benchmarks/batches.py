"""How many more cases a slow compiler judges in a minute with batches than without.

    python benchmarks/batches.py executorch iree

Each backend runs the `grid` of the quick profile twice, once as it is and once with `batch = 1`.
A run counts from its start to its exit, with loading and planning, in the CPU time of all its
processes. Failures are not shrunk, as that judges no further case.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from poolcheck.adapters import registry

ONE_AT_A_TIME = """
from {module} import {name}

class Alone({name}):
    batch = 1
"""


def cases_a_minute(backend: str, folder: Path, minutes: float | None) -> tuple[int, float]:
    """The cases that were judged, and the minutes of CPU time that this took."""
    command = [sys.executable, "-m", "poolcheck", "run", "-b", backend, "--jobs=1", "--no-shrink"]
    command += ["--profile=quick", "--suite=grid", "--json=report.json"]
    command += [f"--minutes={minutes}"] if minutes else []
    run = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    seconds: dict[int, float] = {}
    while run.poll() is None:
        # Workers are killed and not waited for, so each is read while it lives.
        for process in [run, *run.children(recursive=True)]:
            try:
                times = process.cpu_times()
            except psutil.NoSuchProcess:
                continue
            seconds[process.pid] = times.user + times.system
        time.sleep(0.02)
    counts = json.loads((folder / "report.json").read_text())["backends"][0]["counts"]
    return counts["pass"] + counts["fail"] + counts["unspecified"], sum(seconds.values()) / 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="+", choices=["executorch", "iree", "tvm"])
    parser.add_argument("--minutes", type=float, help="stop the run without batches after this")
    options = parser.parse_args()
    for backend in options.backends:
        module, _, name = registry.BUILT_IN[backend].partition(":")
        rates = []
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            (folder / "alone.py").write_text(ONE_AT_A_TIME.format(module=module, name=name))
            for label, spec, limit in (
                ("with", backend, None),
                ("without", "alone.py:Alone", options.minutes),
            ):
                cases, minutes = cases_a_minute(spec, folder, limit)
                rates.append(cases / minutes)
                print(f"{backend} {label} batches: {cases} cases in {minutes:.2f} min", flush=True)
        print(f"{backend}: {rates[0] / rates[1]:.1f} times as many cases a minute")


if __name__ == "__main__":
    main()
