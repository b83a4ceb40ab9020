"""Runs the default suites on every wrong and right kernel, and says which were blamed.

python benchmarks/mutation.py [--profile NAME] [--seed N] [NAME ...]
"""

import argparse
import os
import sys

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
    options = parser.parse_args()
    names = options.names or [*right_kernels.RIGHT, *mutants.WRONG]
    plan, caught = Plan(profile=options.profile, seed=options.seed), set()
    for start in range(0, len(names), AT_ONCE):
        found = failing_findings(names[start : start + AT_ONCE], plan, os.cpu_count())
        for name, findings in found.items():
            causes = ", ".join(f.kind + f" ({f.rule})" * bool(f.rule) for f in findings)
            fault = mutants.WRONG.get(name, "correct")
            print(f"{fault:15} {name:32} {causes or 'no finding'}", flush=True)
        caught |= {name for name in found if found[name]}
    wrong = set(names) & set(mutants.WRONG)
    print(f"\nCaught {len(caught & wrong)} of {len(wrong)} wrong kernels.")
    print(f"Blamed {len(caught - wrong)} of {len(names) - len(wrong)} correct ones.")
    sys.exit(caught != wrong)


if __name__ == "__main__":
    main()
