"""Times poolcheck.kernels beside the frameworks, and prints the tables of docs/performance.md.

python benchmarks/kernel_speed.py [TABLE ...] [--rows REGEX]
"""

import argparse
import math
import re
import time
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from kernel_contenders import PEERS, Task, use_threads, with_kernels
from kernel_overheads import extra_bytes, print_overheads
from kernel_quantized import QUANTIZED_PEERS
from kernel_workloads import CORE, FEW_CHANNELS, LP, MORE

ROUNDS = 4
BURST_SECONDS = 0.008
SLOW_SECONDS = 0.005
AT_THE_FLOOR = 1.5


class Setting(NamedTuple):
    title: str
    goal: str = "values"
    channels_last: bool = False
    threads: int = 1
    dtype: type = np.float32
    workloads: list = CORE + MORE


TABLES = {
    name + suffix: setting._replace(
        title=f"{setting.title}, channels {order}", channels_last=bool(suffix)
    )
    for name, setting in {
        "float": Setting("float32"),
        "threads": Setting("Two threads", threads=2),
        "indices": Setting("With indices", "indices"),
        "backward": Setting("Backward", "gradient"),
        "int8": Setting("Quantised int8", dtype=np.int8, workloads=CORE + MORE + FEW_CHANNELS),
        "lp": Setting("Lp", workloads=LP),
        "lp-backward": Setting("Lp, backward", "gradient", workloads=LP),
    }.items()
    for suffix, order in (("", "first"), ("-last", "last"))
}


def random_array(shape, setting):
    stored = (shape[0], *shape[2:], shape[1]) if setting.channels_last else shape
    draw = np.random.default_rng(0)
    if setting.dtype is np.int8:
        array = draw.integers(-128, 128, stored, np.int8)
    else:  # Only ONNX takes the absolute value in an Lp pool, so those get positive cells.
        array = draw.random(stored, np.float32) + np.float32(
            0.5 if setting.workloads is LP else -0.5
        )
    return np.moveaxis(array, -1, 1) if setting.channels_last else array


def make_task(workload, setting):
    x = random_array(workload.shape, setting)
    task = Task(workload, "values", setting.channels_last, setting.threads, x)
    if setting.goal == "gradient":
        forward, _ = next(with_kernels(task))
        task = task._replace(upstream=random_array(forward().shape, setting))
    return task._replace(goal=setting.goal)


def one_read_and_write(task, result):
    """A pass on one thread over what the task must read, and one over new arrays for its result."""
    read = [task.x] if task.goal != "gradient" or task.workload.p else []
    if task.goal == "gradient":
        read.append(task.upstream)
        read += [np.ones(task.upstream.shape, np.int64)] * task.workload.is_max
    words = [array.ravel(order="K").view(np.int32) for array in read]
    sizes = [array.nbytes for array in (result if isinstance(result, tuple) else [result])]

    def call():
        for array in words:
            array.max()
        return [np.full(size, 1, np.uint8) for size in sizes]

    return call


def best_times(calls, threads=1):
    """The shortest time under each name. Contenders take turns, so that noise hits them alike."""
    # On a busy machine, wall time would count against whichever call outlasts a time slice.
    clock = time.thread_time if threads == 1 else time.perf_counter
    best = [math.inf] * len(calls)
    for turn in range(ROUNDS):
        for number, (_, call) in enumerate(calls):
            if turn and best[number] > max(SLOW_SECONDS, 3 * sorted(best)[min(2, len(best) - 1)]):
                continue  # Far behind the fastest peer, and costly to time again.
            stop = clock() + BURST_SECONDS
            while (start := clock()) < stop:
                call()
                best[number] = min(best[number], clock() - start)
    times = {}
    for (name, _), seconds in zip(calls, best, strict=True):
        times[name] = min(seconds, times.get(name, math.inf))
    return times


def measure(task, peers):
    """The times of all that agree with the kernels, and the names of peers that do not."""
    ours, unpack = next(with_kernels(task))
    want = unpack(ours())
    calls, differing = [("floor", one_read_and_write(task, ours())), ("kernels", ours)], set()
    tolerances = (0, 1) if want.dtype == np.int8 else (1e-5, 1e-5)  # A tie may round either way.
    for name, contender in peers.items():
        for call, unpack in contender(task):
            got = unpack(call())
            if got.size == want.size and np.allclose(got.reshape(want.shape), want, *tolerances):
                calls.append((name, call))
            else:
                differing.add(name)
    return best_times(calls, task.threads), differing


def print_table(setting, only):
    use_threads(setting.threads)
    peers = QUANTIZED_PEERS if setting.dtype is np.int8 else PEERS
    columns = ["floor", "kernels", *peers]
    print(f"\n### {setting.title}\n\n| Workload | {' | '.join(columns)} | Speed-up |")
    print("|---" + "|--:" * (len(columns) + 1) + "|")
    ratios = {}
    for workload in setting.workloads:
        if (setting.goal == "indices" and not workload.is_max) or not re.search(
            only, str(workload)
        ):
            continue
        times, differing = measure(make_task(workload, setting), peers)
        cells = [
            f"{times[name] * 1e3:.3f}" if name in times else "differs" if name in differing else "-"
            for name in columns
        ]
        if theirs := [times[name] for name in peers if name in times]:
            ratios[workload] = min(theirs) / times["kernels"]
        mark = " †" * (times["kernels"] <= AT_THE_FLOOR * times["floor"])
        speed_up = f"{ratios[workload]:.2f}" if theirs else "-"
        print(f"| {workload}{mark} | {' | '.join(cells)} | {speed_up} |", flush=True)
    if ratios:
        core = [ratio for workload, ratio in ratios.items() if workload in CORE]
        common = f"{geometric_mean(core):.2f} for the first {len(core)} rows, " if core else ""
        print(
            f"\nGeometric mean: {common}{geometric_mean(ratios.values()):.2f} for all. "
            f"Lowest: {min(ratios.values()):.2f}. † Within {AT_THE_FLOOR} times the floor."
        )


def print_scaling():
    """Ten times the cells, once by the batch and once by the first spatial axis."""
    use_threads(1)
    print("\n### Ten times the size\n")
    print("| Workload | 10x batch | 10x axis | 10x floor | Extra KiB | at 10x axis |")
    print("|---" + "|--:" * 5 + "|")
    for workload in CORE:
        batch, channels, first, *rest = workload.shape
        shapes = [
            workload.shape,
            (10 * batch, channels, first, *rest),
            (batch, channels, 10 * first, *rest),
        ]
        times, extras = [], []
        for shape in shapes:
            task = make_task(workload._replace(shape=shape), TABLES["float"])
            call, _ = next(with_kernels(task))
            times.append(
                best_times([("floor", one_read_and_write(task, call())), ("kernels", call)])
            )
            extras.append(extra_bytes(call) / 1024)
        growth = [each["kernels"] / times[0]["kernels"] for each in times[1:]]
        growth.append(times[1]["floor"] / times[0]["floor"])
        cells = [f"{factor:.1f}x" for factor in growth] + [f"{kib:.0f}" for kib in extras[::2]]
        print(f"| {workload} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = [*TABLES, "scaling", "overheads"]
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(names))
    parser.add_argument("--rows", default="", metavar="REGEX", help="only workloads that match")
    arguments = parser.parse_args()
    chosen = arguments.tables or names
    if unknown := set(chosen) - set(names):
        parser.error(f"no table {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    for name in chosen:
        if name == "scaling":
            print_scaling()
        elif name == "overheads":
            print_overheads()
        else:
            print_table(TABLES[name], arguments.rows)


if __name__ == "__main__":
    main()
