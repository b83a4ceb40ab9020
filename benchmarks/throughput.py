"""Cases judged a second on torch, beside the usual harness: Hypothesis, a loop and torch.

python benchmarks/throughput.py [--jobs N] [--steps]
"""

import argparse
import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import torch
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from poolcheck.adapters.spec import parse_spec
from poolcheck.features.of_case import features
from poolcheck.runner.affording import NO_WIDE_PADS
from poolcheck.runner.asking import Asker
from poolcheck.runner.gate.baseline import Record
from poolcheck.runner.plan import Plan
from poolcheck.runner.result import CaseResult
from poolcheck.runner.runner import Runner
from poolcheck.runner.schedule import Schedule
from poolcheck.runner.tally import Tally
from poolcheck.suites import cases_within

USUAL_CASES = 2000
SAMPLED_TASKS = 12


@st.composite
def usual_case(draw):
    axes = []
    for _ in range(2):
        kernel, stride = draw(st.integers(1, 4)), draw(st.integers(1, 3))
        pad = draw(st.integers(0, kernel // 2))
        axes.append((draw(st.integers(kernel, 12)), kernel, stride, pad))
    planes = draw(st.integers(1, 2)), draw(st.integers(1, 3))
    return draw(st.booleans()), planes, axes, draw(st.integers(0, 2**32 - 1))


def loop_pool(x, is_max, kernel, stride, pads):
    sizes = [
        (n + 2 * p - k) // s + 1
        for n, k, s, p in zip(x.shape[2:], kernel, stride, pads, strict=True)
    ]
    y = np.empty((*x.shape[:2], *sizes), x.dtype)
    for n, c, i, j in np.ndindex(y.shape):
        top, left = i * stride[0] - pads[0], j * stride[1] - pads[1]
        cells = itertools.product(range(top, top + kernel[0]), range(left, left + kernel[1]))
        taps = [x[n, c, h, w] for h, w in cells if 0 <= h < x.shape[2] and 0 <= w < x.shape[3]]
        y[n, c, i, j] = max(taps) if is_max else sum(taps) / math.prod(kernel)
    return y


def usual_rate():
    """Its start-up, such as importing torch, is not counted against it."""
    torch.set_num_threads(1)

    @seed(0)
    @settings(
        max_examples=USUAL_CASES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(usual_case())
    def check(case):
        is_max, planes, axes, values = case
        lengths, *arguments = zip(*axes, strict=True)
        x = np.random.default_rng(values).standard_normal((*planes, *lengths), np.float32)
        pool = torch.nn.functional.max_pool2d if is_max else torch.nn.functional.avg_pool2d
        got = pool(torch.from_numpy(x), *arguments).numpy()
        np.testing.assert_allclose(got, loop_pool(x, is_max, *arguments), atol=1e-5)

    start = time.perf_counter()
    check()
    return USUAL_CASES / (time.perf_counter() - start)


def poolcheck_run(suite, jobs):
    """Distinct judged cases and seconds for the whole command, start-up and shrinking included."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        command = [sys.executable, "-m", "poolcheck", "run", "-b", "torch", "--profile=thorough"]
        command += [f"--suite={suite}", f"--json={path}"]
        if jobs:
            command.append(f"--jobs={jobs}")
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        seconds = time.perf_counter() - start
        counts = json.loads(path.read_text())["backends"][0]["counts"]
    return sum(counts.values()) - counts["unsupported"] - repeats(suite), seconds


def repeats(suite):
    """How many of the cases were drawn before. They are taken off, be they judged or not."""
    space = parse_spec("torch").adapter().offer()
    space = space & NO_WIDE_PADS if suite == "grid" else space
    drawn = list(cases_within(space, suite, "thorough", 0))
    return len(drawn) - len(set(drawn))


def cpu_seconds_of_workers():
    time.sleep(0.2)  # The fork server has to collect the last worker's status first.
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def step_costs(backend, suite):
    """The microseconds of CPU time that each step takes a case, on a sample of the tasks."""
    schedule = Schedule(Plan([suite], "thorough", 0), backend, Record())
    tasks, seconds, count = list(schedule.drawn(schedule.space)), Counter(), 0

    def timed(step, work, *arguments):
        start = time.process_time()
        done = list(map(work, *arguments))
        seconds[step] += time.process_time() - start
        return done

    def ask(cases):
        with Asker(backend) as asker:
            return asker.answers(cases, is_excusable=True)

    def judge(case, answer, present):
        return CaseResult.of(case, backend.dialect, answer, present)

    before, tally = cpu_seconds_of_workers(), Tally()
    for task in tasks[:: len(tasks) // SAMPLED_TASKS]:
        cases = list(itertools.chain(*timed("draw", lambda part: part.cases(), task.parts)))
        present = timed("features", features, cases)
        (answers,) = timed("make inputs, send and receive", ask, [cases])
        results = timed("oracle and judge", judge, cases, answers, present)
        timed("count", lambda result: tally.count_case(result, True), results)
        count += len(cases)
    seconds["worker: guards and torch"] = cpu_seconds_of_workers() - before
    return {step: 1e6 * spent / count for step, spent in seconds.items()}


def print_steps():
    with Runner([parse_spec("torch")]) as runner:
        grid, search = (step_costs(runner.backends[0], suite) for suite in ("grid", "search"))
    print("| Step | grid | search |\n|---|--:|--:|")
    for step in grid:
        print(f"| {step} | {grid[step]:.0f} | {search[step]:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, help="by default, as poolcheck's own default")
    parser.add_argument("--steps", action="store_true", help="the cost of each step of a case")
    options = parser.parse_args()
    if options.steps:
        print_steps()
        return
    jobs, usual = options.jobs, usual_rate()
    print("| Harness | Cases judged | Seconds | A second | Ratio |\n|---|--:|--:|--:|--:|")
    print(f"| usual | {USUAL_CASES:,} | {USUAL_CASES / usual:.0f} | {usual:,.0f} | 1.0 |")
    for suite in "grid", "search":
        cases, seconds = poolcheck_run(suite, jobs)
        rate = cases / seconds
        print(f"| {suite} | {cases:,} | {seconds:.0f} | {rate:,.0f} | {rate / usual:.1f} |")


if __name__ == "__main__":
    main()
