"""Records each wrong kernel, then adds a second fault inside its region and one outside it.

python benchmarks/gate.py [--profile NAME] [--jobs N] [NAME ...]
"""

import argparse
import os
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import mutants

from poolcheck.adapters.spec import parse_spec
from poolcheck.runner.gate.baseline import read_baseline
from poolcheck.runner.gate.update import update_baseline
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner

AT_ONCE = 5
SEEDS = 1, 2, 3
# The second fault touches only inputs of an even size, and its kind goes by turns.
KERNEL = """
import sys
sys.path.append({folder!r})
import mutants
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause, holds

first, region = mutants.{name}, tuple(map(Clause, {region!r}))

class pool:
    supports = getattr(first, "supports", {{}})
    backward = getattr(first, "backward", None)

    def forward(self, case, x):
        return self.second(case, first.forward(case, x) if not self.is_hit(case, 2) else None)

    def unpool(self, case, values, indices):
        return self.second(case, first.unpool(case, values, indices))

    def is_hit(self, case, kind):
        is_placed = case.cells % 2 == 0 and holds(region, features(case)) == {inside}
        return is_placed and {kind} == kind

    def second(self, case, answer):
        if self.is_hit(case, 2):
            raise KeyError("the second fault")
        y = answer[0] if isinstance(answer, tuple) else answer
        if self.is_hit(case, 0):
            y[...] = 0
        if self.is_hit(case, 1) and y.size:
            y.flat[-1] = 77
        return answer
"""


def write_kernels(folder, names, found=None, inside=None):
    """With `inside` None there is no second fault. `found` has the findings of the first."""
    specs = []
    for name in names:
        first = tuple((found or {}).get(name, ()))
        region = [tuple(clause) for finding in first for clause in finding.region]
        # Where a kernel refuses, only another error is a change. Where it should, that is a mend.
        turn = list(mutants.WRONG).index(name) % 3
        kind = {"rejects-valid": 2, "accepts-invalid": 1}.get(first and first[0].kind, turn)
        fields = {"name": name, "region": region, "inside": inside, "kind": kind}
        path = folder / f"{name}.py"
        path.write_text(KERNEL.format(folder=str(Path(__file__).parent), **fields))
        specs.append(parse_spec(f"{path}:pool"))
    return specs


def findings(report, names):
    return {
        name: [
            f for f in report.findings if Path(f.backend).name == f"{name}.py:pool" and f.fails_gate
        ]
        for name in names
    }


def measure(folder, names, plan, jobs):
    """By name: the first fault's findings, its red seeds, and whether each second fault is red."""
    path = folder / "known.toml"
    with Runner(write_kernels(folder, names), jobs=jobs) as runner:
        before = read_baseline(path, updating=True)
        found = findings(runner.run(replace(plan, is_update=True), before), names)
        update_baseline(before, runner.revisions)
        baseline = read_baseline(path)
        # Another seed makes it a hunt. Only `search` depends on it, so the other suites run once.
        search = replace(plan, suites=["search"], runs_every_pin=False)
        plans = [replace(plan if n == 1 else search, seed=n) for n in SEEDS]
        seeded = [findings(runner.run(each, baseline), names) for each in plans]
    second = {name: {} for name in names}
    for inside in True, False:
        with Runner(write_kernels(folder, names, found, inside), jobs=jobs) as runner:
            for name, new in findings(runner.run(plan, baseline), names).items():
                # A kernel that dies on a case gives no answer there for a second fault to change.
                if not (inside and all(finding.kinds == ["crash"] for finding in found[name])):
                    second[name]["inside" if inside else "outside"] = bool(new)
    return {n: (found[n], sum(bool(each[n]) for each in seeded), second[n]) for n in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--profile", default="quick")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # Each file is rewritten within the second.
    names, results = options.names or list(mutants.WRONG), {}
    for start in range(0, len(names), AT_ONCE):
        with tempfile.TemporaryDirectory() as folder:
            some = names[start : start + AT_ONCE]
            results |= measure(Path(folder), some, Plan(profile=options.profile), options.jobs)
        for name in some:
            found, seeds, reds = results[name]
            shown = " ".join(f"{place} {'red' if red else 'GREEN'}" for place, red in reds.items())
            print(
                f"{name:34} {shown}, {seeds} red seeds: {', '.join(f.name for f in found)}",
                flush=True,
            )
    recorded = [result for result in results.values() if result[0]]
    reds = [red for _, _, pair in recorded for red in pair.values()]
    counts, red_seeds = [len(result[0]) for result in recorded], sum(r[1] for r in recorded)
    print(f"\nRecorded {len(recorded)} of {len(names)} kernels.")
    print(f"Findings a kernel: median {statistics.median(counts):g}, at most {max(counts)}.")
    print(f"With a second fault: {sum(reds)} of {len(reds)} pairs are red.")
    print(f"Without it: {red_seeds} of {len(SEEDS) * len(recorded)} hunts on other seeds are red.")
    sys.exit(not all(reds))


if __name__ == "__main__":
    main()
