"""Runs the default suites on every wrong and right kernel, and says which were blamed.

python benchmarks/mutation.py [--profile NAME] [--seed N] [NAME ...]
"""

import argparse
import os
import statistics
import sys
from dataclasses import replace

import mutants
import right_kernels

from poolcheck.adapters.spec import parse_spec
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner

AT_ONCE = 10  # Backends in one run share the cost of drawing its cases.


def failing_findings(names, plan, jobs=1):
    specs = {
        name: parse_spec(f"{(mutants if name in mutants.WRONG else right_kernels).__file__}:{name}")
        for name in names
    }
    with Runner(list(specs.values()), jobs=jobs) as runner:
        report = runner.run(plan)
    return {
        name: [f for f in report.findings if f.backend == spec.text and f.fails_gate]
        for name, spec in specs.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--profile", default="default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--both", action="store_true", help="also compare with --no-shrink")
    options = parser.parse_args()
    names = options.names or [*right_kernels.RIGHT, *mutants.WRONG]
    plan, caught = Plan(profile=options.profile, seed=options.seed), set()
    counts, differing = [], []
    for start in range(0, len(names), AT_ONCE):
        found = failing_findings(names[start : start + AT_ONCE], plan, os.cpu_count())
        if options.both:
            bare = failing_findings(list(found), replace(plan, shrinks=False), os.cpu_count())
            differing += [name for name in found if bool(found[name]) != bool(bare[name])]
        counts += [len(findings) for findings in found.values() if findings]
        for name, findings in found.items():
            causes = ", ".join(f"{f.kind} ({f.rule})" if f.rule else f.kind for f in findings)
            fault = mutants.WRONG.get(name, "correct")
            print(f"{fault:15} {name:32} {causes or 'no finding'}", flush=True)
        caught |= {name for name in found if found[name]}
    wrong = set(names) & set(mutants.WRONG)
    print(f"\nCaught {len(caught & wrong)} of {len(wrong)} wrong kernels.")
    print(f"Blamed {len(caught - wrong)} of {len(names) - len(wrong)} correct ones.")
    print(f"Findings a caught kernel: median {statistics.median(counts or [0]):g}.")
    if options.both:
        print(f"With --no-shrink, {len(differing)} have another status: {differing}")
    sys.exit(caught != wrong or bool(differing))


if __name__ == "__main__":
    main()
