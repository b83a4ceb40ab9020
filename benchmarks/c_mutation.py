"""Mutates a C kernel mechanically, and gates each mutant against the original.

python benchmarks/c_mutation.py SHIM.c FILE[:FIRST-LAST]... [--count N] [--seed N] [--subtle]

SHIM.c is what `poolcheck run -b` takes, and each FILE lies under its folder. $CFLAGS is read from
that folder. No file there is changed. A mutant that compiles to the original's bytes, or not at
all, is not counted. With --subtle, nor is one that a small unit test would kill: 16 small cases of
each op and type. Read each survivor: it is equivalent, or it shows a kind of case that we lack.
Exploring is the costly part, so run with --blind first, and then --only the survivors that differ.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from c_mutants import mutants_of
from c_tape import Tape

from poolcheck.adapters.native import building
from poolcheck.adapters.native.abi import HEADER
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases import geometry
from poolcheck.features.of_case import features
from poolcheck.runner.allowance import Question
from poolcheck.runner.asking import Asker
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.baseline import Record
from poolcheck.runner.guided import guided_cases
from poolcheck.runner.plan import Plan
from poolcheck.runner.result import CaseResult
from poolcheck.runner.schedule import Schedule
from poolcheck.suites import blocks
from poolcheck.workers.backend import Loader

PROFILES = ("quick", "default")
TIMEOUT = 5
MOST_WORK = 2_000_000
LINKED, TRACED = "-Wl,--no-undefined", ("-O0", building.TRACE)
UNIT_TEST_CASES = 16
BLIND_SUITES = [suite for suite in blocks.DEFAULT_SUITES if suite != blocks.GUIDED]
COLUMNS = [f"{what} {way}" for what in (*PROFILES, "header") for way in ("blind", "guided")]


class Tree:
    """Links to the shim's folder, in which one file at a time is replaced."""

    def __init__(self, shim, folder):
        self.shim, self.folder = shim, folder
        shutil.copytree(shim.parent, folder, copy_function=os.symlink)

    def _compile(self, *flags):
        command = [*building.compiler(self.shim), f"-I{HEADER.parent}", self.shim.name]
        command += [*building.user_flags(self.shim), *flags]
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

    def built(self, name, mutant=None, flags=("-O2", LINKED)):
        """The library, or None if it does not compile."""
        library = self.folder / f"lib{name}.so"
        if mutant:
            link = self.folder / mutant.file.relative_to(self.shim.parent)
            link.unlink()
            link.write_text(mutant.source())
        strict = "incompatible-pointer-types", "int-conversion", "implicit-function-declaration"
        shared = "-shared", "-fPIC", "-Wl,-Bsymbolic", "-lm", "-o", library
        done = self._compile(*flags, *(f"-Werror={each}" for each in strict), *shared)
        if mutant:
            link.unlink()
            link.symlink_to(mutant.file)
        elif done.returncode:
            raise SystemExit(done.stderr)
        return None if done.returncode else library

    def exported_test(self, name, suites):
        """The program that `export` writes for the original. It calls libmutant.so."""
        out = self.folder / name
        export = "export", "-b", self.shim.name, "--format=c", f"--out={out}"
        command = [sys.executable, "-m", "poolcheck", *export, *(f"--suite={s}" for s in suites)]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
        libraries = f"-L{self.folder}", f"-Wl,-rpath,{self.folder}", "-lmutant"
        subprocess.run(["cc", "poolcheck_main.c", *libraries, "-o", "test"], cwd=out, check=True)
        return out / "test"


class Bench:
    """Each worker loads libmutant.so anew, so one loaded backend serves for every mutant."""

    def __init__(self, tree, seed, stack):
        self.tree, self.seed = tree, seed
        self.original = self._loaded(tree.built("original"), stack)
        self.mutant = self._loaded(tree.built("mutant"), stack)
        self.traced = self._loaded(tree.built("traced", flags=TRACED), stack)
        self.answers = {}  # The original's, to the cases that a mutant has failed.
        quick, default = map(self._blind_cases, PROFILES)
        in_quick = set(quick)
        lists = {
            "unit": self._unit_test(),
            "quick": quick,
            "default": [case for case in default if case not in in_quick],
        }
        self.tapes = {
            name: Tape(self.original, cases, tree.folder / f"{name}.tape", 1 + len(cases) // 1000)
            for name, cases in lists.items()
        }
        suites = {"blind": BLIND_SUITES, "guided": blocks.DEFAULT_SUITES}
        self.tests = {way: tree.exported_test(way, own) for way, own in suites.items()}
        self.printed = {way: _output_of(test) for way, test in self.tests.items()}

    def _loaded(self, library, stack):
        loader = Loader(parse_spec(str(library)), TIMEOUT)
        stack.callback(loader.stop)
        return loader.backend(print)

    def _blind_cases(self, profile):
        schedule = Schedule(Plan(profile=profile, seed=self.seed), self.original, Record())
        tasks = [*schedule.listed(), *schedule.drawn(schedule.space)]
        drawn = (case for task in tasks for part in task.parts for case in part.block.cases())
        # Leaving out the cases that the original may give up on can only lose a kill.
        offered = (case for case in drawn if not self.original.space.refusal(case))
        return [case for case in offered if geometry.naive_work(case) <= MOST_WORK]

    def _unit_test(self):
        by_kernel = defaultdict(list)
        for block in blocks.drawn_blocks("grid", self.original.space, blocks.PROFILES["quick"]):
            for case in block.cases() if block.suite in ("grid", "int16") else ():
                if "special values" not in features(case):
                    by_kernel[case.variant, case.dtype].append(case)
        return [case for cases in by_kernel.values() for case in cases[:UNIT_TEST_CASES]]

    def is_killed_by(self, cases):
        """Whether a gate on these cases is red. It stops at the first that shows so."""
        with Asker(self.mutant) as asker:
            done = 0
            while done < len(cases):
                questions = (Question(case, is_excusable=True) for case in cases[done:])
                for answer in asker.until_death(questions):
                    if self._fails_gate(cases[done], answer):
                        return True
                    done += 1
        return False

    def _fails_gate(self, case, answer):
        """As with a baseline of the original, in which each of its own faults is known."""
        new = CaseResult.of(case, self.original.dialect, answer)
        if new.outcome not in ("fail", "unsupported"):
            return False
        if case not in self.answers:
            with Asker(self.original) as asker:
                (self.answers[case],) = asker.answers([case], is_excusable=True)
        old = CaseResult.of(case, self.original.dialect, self.answers[case])
        if new.outcome == "unsupported":
            return old.outcome != "unsupported"
        return old.outcome != "fail" or not pins.matches(pins.pin_of(old), new)

    def killers(self, mutant, library, explores):
        """The columns that kill the mutant. Guidance only adds cases to a run."""
        found = set()
        for profile in PROFILES:
            if "quick blind" in found or self.is_killed_by(self.tapes[profile].suspects(library)):
                found |= {f"{profile} blind", f"{profile} guided"}
            elif explores and self.is_killed_by(self._guided(mutant, profile)):
                found.add(f"{profile} guided")
        for way, test in self.tests.items():
            if not _output_of(test) <= self.printed[way]:
                found.add(f"header {way}")
        return found

    def _guided(self, mutant, profile):
        self.tree.built("traced", mutant, TRACED)
        work = blocks.PROFILES[profile]
        guidance = guided_cases(self.traced, self.traced.space, work, self.seed, None)
        assert not guidance.obstacle, guidance.obstacle
        return guidance.cases


def _output_of(test):
    """The failures that an exported test prints, and how it dies if it does."""
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run([test], capture_output=True, errors="replace", timeout=4 * TIMEOUT)
        failures = set(re.findall("FAIL.*", done.stdout))
        if done.returncode not in (0, 1):
            failures.add("died")
        return failures
    return {"hung"}


def candidates(places, compiled_lines, subtle):
    for place in places:
        name, first, last = re.fullmatch(r"(.*?)(?::(\d+)-(\d+))?", place).groups()
        for mutant in mutants_of(Path(name).resolve(), subtle):
            is_asked = not first or int(first) <= mutant.line <= int(last)
            if is_asked and (mutant.file, mutant.line) in compiled_lines:
                yield mutant


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shim", type=lambda text: Path(text).resolve())
    parser.add_argument("files", nargs="+", metavar="FILE[:FIRST-LAST]")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="Of the mutants, and of the cases.")
    parser.add_argument("--subtle", action="store_true")
    parser.add_argument("--blind", action="store_true", help="Do not explore the survivors.")
    parser.add_argument("--only", type=int, nargs="+", help="The numbers of the mutants to try.")
    parser.add_argument("--keep", type=Path, help="A folder for each mutant's source and library.")
    options = parser.parse_args()
    kills, count = Counter(), 0
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        tree = Tree(options.shim, Path(folder, "tree"))
        mutants = list(candidates(options.files, tree.compiled_lines(), options.subtle))
        random.Random(options.seed).shuffle(mutants)
        bench, seen = Bench(tree, options.seed, stack), {tree.built("mutant").read_bytes()}
        print("An x for a kill by:", ", ".join(COLUMNS), flush=True)
        for number, mutant in enumerate(mutants):
            if count == options.count or (options.only and number not in options.only):
                continue
            if (
                options.subtle
            ):  # Most mutants are gross, and an unoptimised build shows that sooner.
                library = tree.built("mutant", mutant, ("-O0", LINKED))
                if not library or bench.tapes["unit"].suspects(library):
                    continue
            if not (library := tree.built("mutant", mutant)) or library.read_bytes() in seen:
                continue
            seen.add(library.read_bytes())
            kills.update(killers := bench.killers(mutant, library, not options.blind))
            count += 1
            marks = "".join("x" if column in killers else "." for column in COLUMNS)
            print(f"{number:4} {marks} {mutant}", flush=True)
            if options.keep:
                options.keep.mkdir(exist_ok=True)
                shutil.copy(library, options.keep / f"{number}.so")
                (options.keep / f"{number}-{mutant.file.name}").write_text(mutant.source())
    print(f"\nOf {count} mutants:", ", ".join(f"{name} killed {kills[name]}" for name in COLUMNS))


if __name__ == "__main__":
    main()
