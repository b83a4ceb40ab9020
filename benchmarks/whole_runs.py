"""The time and memory of whole commands, such as one run under two releases.

python benchmarks/whole_runs.py "poolcheck run -b torch" "old/bin/poolcheck run -b torch"
"""

import argparse
import shlex
import subprocess
import time
from contextlib import suppress

import psutil


def memory_of(process):
    """Of all its processes together, with shared pages counted once."""
    total = 0
    with suppress(psutil.Error):
        for each in process, *process.children(recursive=True):
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total


def watch(command):
    """Its seconds, and its memory by the second."""
    start, samples = time.perf_counter(), []
    with psutil.Popen(shlex.split(command), stdout=subprocess.DEVNULL) as process:
        while True:
            with suppress(psutil.TimeoutExpired):
                process.wait(2)
                return time.perf_counter() - start, samples
            samples.append((time.perf_counter() - start, memory_of(process)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commands", nargs="+", metavar="COMMAND")
    first = None
    for command in parser.parse_args().commands:
        seconds, samples = watch(command)
        first = first or seconds
        minutes = {}
        for when, memory in samples:
            minutes.setdefault(int(when // 60), []).append(memory >> 20)
        medians = [sorted(each)[len(each) // 2] for each in minutes.values()]
        peak = max(map(max, minutes.values()), default=0)
        print(
            f"{command}\n  {seconds:.0f} s, {seconds / first:.2f} of the first; peak {peak:,} MiB"
        )
        print(f"  median MiB by minute: {medians}", flush=True)


if __name__ == "__main__":
    main()
