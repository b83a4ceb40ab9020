"""Guided cases reach a kernel's rare paths, repeat, and tell a changed kernel from the same one."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from driving import DATA, poolcheck, program, slow_after

from poolcheck import Case
from poolcheck.adapters.native.abi import HEADER
from poolcheck.adapters.native.building import TRACE
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases.space import Space
from poolcheck.runner.guided import guided_cases
from poolcheck.suites.guided import explore
from poolcheck.suites.profiles import PROFILES
from poolcheck.workers.backend import Loader

SLIPS = [("row_fast_path.c", ""), ("blocked.c", "-DBUG=1"), ("blocked.c", "-DBUG=2")]
ROW_KERNEL = (DATA / "tuned/row_fast_path.c").read_text()
RIGHT_KERNEL = ROW_KERNEL.replace("(fast || j < W)", "j < W")
MAX_2D = Space.of({"op": ["max"], "rank": [2], "dtype": ["float32"]})


def traced_by(terms, outcome="returned"):
    """A kernel that is one chain of conditions. The fourth compares against 77."""

    def trace(case):
        passed = [*terms(case), False].index(False)
        marks = frozenset(range(passed + 1))
        return SimpleNamespace(
            outcome=outcome, marks=marks, constants={77} if passed >= 3 else set()
        )

    return trace


def five_terms(case):
    _, channels, height, _ = case.input_shape
    return height == 1, case.kernel[1] == 3, case.stride[1] == 5, channels == 77, case.ceil_mode


@pytest.mark.parametrize("seed", range(2))
def test_a_path_behind_five_terms_gets_many_cases_given_the_constant(seed):
    kept = explore(traced_by(five_terms), MAX_2D, 4000, seed)
    assert sum(all(five_terms(case)) for case in kept) >= 20


def test_the_kept_cases_are_offered_and_can_be_stored_and_a_seed_repeats():
    space = Space.of({"op": ["max", "avg", "lp", "adaptive_avg", "global_max", "max_unpool"]})

    def trace(case):
        marks = frozenset(map(hash, enumerate(case.input_shape)))
        return SimpleNamespace(outcome="returned", marks=marks, constants=frozenset([300, 5000]))

    first, again, other = (list(explore(trace, space, 1000, seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert {(case.op, case.rank) for case in first} >= {("lp", 1), ("global_max", 3)}
    for case in first:
        assert (space.refusal(case), Case.from_dict(case.to_dict())) == (None, case)


@pytest.mark.parametrize(("outcome", "most_calls"), [("crash", 400), ("hang", 20)])
def test_a_kernel_that_always_dies_is_not_called_for_long(outcome, most_calls):
    calls = []
    trace = traced_by(lambda case: calls.append(case) or (), outcome=outcome)
    assert explore(trace, MAX_2D, PROFILES["default"].guided, 0)
    assert len(calls) <= most_calls


def guidance(path, recorded=None):
    loader = Loader(parse_spec(str(path)), 60)
    try:
        backend = loader.backend(print)
        work = PROFILES["quick"]._replace(guided=1200)
        return guided_cases(backend, backend.space, work, 0, recorded)
    finally:
        loader.stop()


def test_a_gate_gets_cases_only_on_a_path_that_was_not_recorded(tmp_path):
    (kernel := tmp_path / "kernel.c").write_text(RIGHT_KERNEL)
    recorded = guidance(kernel).cases
    assert (len(recorded) > 50, guidance(kernel, recorded)) == (True, ([], ""))
    kernel.write_text(RIGHT_KERNEL.replace("  int fast", "  if (C == 93) return 1;\n  int fast"))
    new = guidance(kernel, recorded).cases
    assert 93 in {case.input_shape[1] for case in new}
    assert not set(new) & set(recorded)


def test_a_library_is_explored_only_if_its_author_built_it_for_that(tmp_path):
    (source := tmp_path / "kernel.c").write_text(RIGHT_KERNEL)
    build = program("gcc"), "-shared", "-fPIC", f"-I{HEADER.parent}", source
    subprocess.run([*build, "-o", tmp_path / "libplain.so"], check=True)
    subprocess.run([*build, TRACE, "-o", tmp_path / "libtraced.so"], check=True)
    assert guidance(tmp_path / "libplain.so") == ([], f"libplain.so was not built with {TRACE}")
    assert len(guidance(tmp_path / "libtraced.so").cases) > 50


def run_on(folder, kernel, flags, *arguments):
    run = "run", "-b", DATA / "tuned" / kernel, "--no-shrink", *arguments
    return poolcheck(folder, *run, env={**os.environ, "CFLAGS": flags})


@pytest.mark.parametrize("seed", slow_after(1, range(5)))
def test_guided_cases_alone_find_the_read_past_a_row(tmp_path, seed):
    ran = run_on(tmp_path, *SLIPS[0], "--suite=guided", "--op=max", f"--seed={seed}")
    assert "crash" in {kind for finding in ran.failing for kind in finding["kinds"]}


@pytest.mark.parametrize(("kernel", "flags"), slow_after(0, SLIPS))
def test_the_grid_alone_finds_each_slip_and_so_does_every_seed(tmp_path, kernel, flags):
    assert run_on(tmp_path, kernel, flags, "--suite=grid").status == 1


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-DBUG=0", "-DBUG=1", "-DBUG=2"])
def test_the_exported_test_finds_the_slips_of_a_blocked_kernel(tmp_path, flags):
    kernel, variables = DATA / "tuned/blocked.c", {**os.environ, "CFLAGS": flags}
    poolcheck(tmp_path, "export", "--out=.", "--format=c", "-b", kernel, env=variables)
    subprocess.run([program("gcc"), flags, "-I.", "poolcheck_main.c", kernel], cwd=tmp_path)
    assert subprocess.run([tmp_path / "a.out"]).returncode == (flags != "-DBUG=0")
