"""Mutates a C kernel mechanically, and gates each mutant against the original.

python benchmarks/c_mutation.py SHIM.c FILE[:FIRST-LAST]... [--count N] [--seed N]

SHIM.c is what `poolcheck run -b` takes, and each FILE lies under its folder. $CFLAGS is read from
that folder. No file there is changed. A mutant that compiles to the original's bytes, or not at
all, is not counted. Read each survivor: it is equivalent, or it shows a kind of case that we lack.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from c_mutants import mutants_of

from poolcheck.adapters.native import building
from poolcheck.adapters.native.abi import HEADER
from poolcheck.adapters.spec import parse_spec
from poolcheck.errors import UsageError
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.baseline import Gate
from poolcheck.runner.plan import Plan, Schedule
from poolcheck.runner.result import CaseResult
from poolcheck.runner.runner import Runner
from poolcheck.workers.session import Call, Session

PROFILES = ("quick", "default")
TIMEOUT = 2
STALLS = ("timeout", "out of memory", "gave up")


class Tree:
    """Links to the shim's folder, in which one file at a time is replaced."""

    def __init__(self, shim, folder):
        self.shim, self.folder = shim, folder
        shutil.copytree(shim.parent, folder, copy_function=os.symlink)

    def _compile(self, *flags):
        command = [*building.compiler(self.shim), f"-I{HEADER.parent}", self.shim.name, *flags]
        command += building.user_flags(self.shim)
        return subprocess.run(command, cwd=self.folder, capture_output=True, errors="replace")

    def compiled_lines(self):
        """The files and lines that the preprocessor keeps."""
        kept, file, number = set(), None, 0
        for line in self._compile("-E").stdout.splitlines():
            if marker := re.match(r'# (\d+) "(.*)"', line):
                number, file = int(marker[1]), (self.folder / marker[2]).resolve()
                continue
            if line.strip():
                kept.add((file, number))
            number += 1
        return kept

    def built(self, mutant=None):
        """The library, or None if it does not compile."""
        library = self.folder / "libmutant.so"
        if mutant:
            link = self.folder / mutant.file.relative_to(self.shim.parent)
            link.unlink()
            link.write_text(mutant.source())
        strict = "-Werror=incompatible-pointer-types", "-Werror=int-conversion"
        done = self._compile("-shared", "-fPIC", "-O2", "-Wl,-Bsymbolic", *strict, "-o", library)
        if mutant:
            link.unlink()
            link.symlink_to(mutant.file)
        elif done.returncode:
            raise SystemExit(done.stderr)
        return None if done.returncode else library


@contextmanager
def loaded(library):
    with Runner([parse_spec(str(library))], timeout=TIMEOUT) as runner:
        yield runner.backends[0]


def recorded(library, seed):
    """By profile, the original's answer to each case that the profile before it lacks."""
    found, seen = {}, set()
    with loaded(library) as backend, Session(backend) as session:
        for profile in PROFILES:
            tasks = Schedule(Plan(profile=profile, seed=seed), backend, Gate()).unpinned()
            drawn = (case for task in tasks for part in task.parts for case in part.block.cases())
            cases = [
                c for c in dict.fromkeys(drawn) if c not in seen and not backend.space.refusal(c)
            ]
            seen.update(cases)
            answers = zip(cases, session.answers(cases), strict=True)
            # Leaving out the stalls saves their time, and can only lose a kill.
            kept = [pair for pair in answers if pair[1].status not in STALLS]
            found[profile] = dict(sorted(kept, key=lambda pair: pair[1].status == "crash"))
    return found


def fails_gate(case, dialect, before, after):
    """As with a baseline of the original, in which each of its own faults is known."""
    if after == before:
        return False
    old, new = (CaseResult.of(case, dialect, answer) for answer in (before, after))
    if new.outcome == "unsupported":
        return old.outcome != "unsupported"
    is_known = old.outcome == "fail" and pins.matches(pins.pin_of(old), new)
    return new.outcome == "fail" and not is_known


def killer(library, original):
    """The first profile that kills it, or "survived"."""
    with loaded(library) as backend, Session(backend) as session:
        for profile, answers in original.items():
            cases, done = list(answers), 0
            while done < len(cases):
                for after in session.until_death(map(Call, cases[done:])):
                    if fails_gate(cases[done], backend.dialect, answers[cases[done]], after):
                        return profile
                    done += 1
    return "survived"


def candidates(places, compiled_lines):
    for place in places:
        name, first, last = re.fullmatch(r"(.*?)(?::(\d+)-(\d+))?", place).groups()
        for mutant in mutants_of(Path(name).resolve()):
            is_asked = not first or int(first) <= mutant.line <= int(last)
            if is_asked and (mutant.file, mutant.line) in compiled_lines:
                yield mutant


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shim", type=lambda text: Path(text).resolve())
    parser.add_argument("files", nargs="+", metavar="FILE[:FIRST-LAST]")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="Of the mutants, and of `search`.")
    options = parser.parse_args()
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        tree = Tree(options.shim, Path(folder, "tree"))
        mutants = list(candidates(options.files, tree.compiled_lines()))
        random.Random(options.seed).shuffle(mutants)
        seen = {tree.built().read_bytes()}
        original = recorded(tree.built(), options.seed)
        for mutant in mutants:
            if counts.total() == options.count:
                break
            if not (library := tree.built(mutant)) or library.read_bytes() in seen:
                continue
            seen.add(library.read_bytes())
            try:
                verdict = killer(library, original)
            except UsageError:  # It does not link.
                continue
            counts[verdict] += 1
            print(f"{verdict:9}{mutant}", flush=True)
    killed = counts["quick"] + counts["default"]
    print(f"\nOf {counts.total()} mutants, quick killed {counts['quick']} and default {killed}.")


if __name__ == "__main__":
    main()
