"""The gate against a model of it, which calls both kernels itself.

POOLCHECK_EXAMPLES=500 pytest tests/runner/test_gate_model.py
"""

import os
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
from driving import case_file, in_process, line
from hypothesis import HealthCheck, Phase, event, given, settings
from hypothesis import strategies as st
from small_kernel import EFFECTS, PLACES, Dies, Kernel, write

import poolcheck
from poolcheck.adapters.spec import parse_spec
from poolcheck.features import features
from poolcheck.region import Clause
from poolcheck.runner.gate.baseline import read_baseline
from poolcheck.runner.plan import Plan, Schedule
from poolcheck.runner.runner import Runner
from poolcheck.space import Space
from poolcheck.suites import grid
from poolcheck.suites.profiles import PROFILES, Profile

FAULTS = st.tuples(*map(st.sampled_from, (EFFECTS, ["max", "avg"], list(PLACES))))
OTHER_SUPPORTS = [
    {"dtype": ["float32", "float64"]},
    {"op": ["max"]},
    {"layout": ["contiguous"]},
    {"stride": [1, 2]},
]
BASELINE = "--baseline=known.toml"


def by_assertion():
    try:
        poolcheck.assert_conforms("k.py:pool", baseline="known.toml")
    except AssertionError:
        return 1
    return 0


def by_pytest():
    options = "--poolcheck-backend=k.py:pool", "--poolcheck-baseline=known.toml"
    return int(
        pytest.main(["-q", "--tb=no", "-p", "no:cacheprovider", "-c", os.devnull, *options, "."])
    )


ENTRY_POINTS = {
    "run": lambda: in_process("run", "-b", "k.py:pool", BASELINE).status,
    "no shrink": lambda: in_process("run", "-b", "k.py:pool", BASELINE, "--no-shrink").status,
    "replay": lambda: in_process("replay", "cases.jsonl", "-b", "k.py:pool", BASELINE).status,
    "compare": lambda: in_process("compare", "old.py:pool", "k.py:pool", "--profile=quick").status,
    "assert_conforms": by_assertion,
    "pytest": by_pytest,
}


@st.composite
def edited_kernels(draw):
    faults = draw(st.lists(FAULTS, max_size=3, unique=True))
    old = {"faults": faults, "milliseconds": draw(st.sampled_from([0.3, 0.3, 0.3, 200]))}
    edits = [
        st.builds(lambda fault: {"faults": [*faults, fault]}, FAULTS),
        st.just({"backwards": True}),
        st.sampled_from([{"supports": supports} for supports in OTHER_SUPPORTS]),
        st.just({"milliseconds": 200.3 - old["milliseconds"]}),
    ]
    if faults:
        mends = [{"faults": [other for other in faults if other != one]} for one in faults]
        edits.insert(1, st.sampled_from(mends))
    return old, old | draw(st.one_of(edits))


@np.errstate(invalid="ignore")
def answer(kernel, case):
    """One of "unsupported", "crash", "refusal", "right", or how far the values are off."""
    if Space.of(kernel.supports).refusal(case):
        return "unsupported"
    try:
        y = kernel.forward(case, case.array())
    except Dies:
        return "crash"
    except poolcheck.InvalidPool:
        return "right"
    except ValueError:
        return "refusal"
    error = np.nan_to_num(y - Kernel().forward(case, case.array()), posinf=0, neginf=0)
    return round(float(np.abs(error).max(initial=0)), -3) or "right"


def answers(settings, cases, restarts=()):
    """In one process, which starts anew after a crash."""
    kernel, found = Kernel(**settings, for_real=False), []
    for number, case in enumerate(cases):
        found.append(answer(kernel, case))
        if found[-1] == "crash" or number in restarts:
            kernel = Kernel(**settings, for_real=False)
    return found


def cases_of(task):
    return [case for part in task.parts for case in part.block.cases()]


def is_in_a_region(case, now):
    for entry in tomllib.loads(Path("known.toml").read_text()).get("known", []):
        inside = any(Clause.parse(terms).holds(features(case)) for terms in entry["region"])
        if inside and (now != "crash" or "crash" in entry["kinds"]):
            return True
    return False


def right_status(old, new, entry_point):
    spec = parse_spec("k.py:pool")
    gate = read_baseline(Path("known.toml")).gate_for(spec)
    for cases in map(cases_of, gate.lock.tasks):
        before = answers(old, cases)
        crashes = [number for number, was in enumerate(before) if was == "crash"]
        for case, was, now in zip(cases, before, answers(new, cases, crashes), strict=True):
            if now not in (was, "right") and not (
                was == "unsupported" and is_in_a_region(case, now)
            ):
                return 1
    for fault in gate.faults:  # The witnesses are pinned too.
        cases = [*fault.earlier * fault.repeats, fault.witness]
        if answers(new, cases)[-1] not in (answers(old, cases)[-1], "right"):
            return 1
    unpinned = [[poolcheck.Case.from_dict(line("max", [1], 1))]] if entry_point == "replay" else []
    if not unpinned and (new.get("supports") or new["milliseconds"] != old["milliseconds"]):
        with Runner([spec]) as runner:
            tasks = Schedule(Plan(profile="quick"), runner.backends[0], gate).unpinned()
        unpinned = list(map(cases_of, tasks))
    for cases in unpinned:
        for case, now in zip(cases, answers(new, cases), strict=True):
            if now not in ("right", "unsupported") and not is_in_a_region(case, now):
                return 1
    return 0


@settings(
    max_examples=int(os.environ.get("POOLCHECK_EXAMPLES", "20")),
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(edited_kernels(), st.sampled_from(list(ENTRY_POINTS)))
def test_every_entry_point_gives_the_status_that_the_model_does(
    here, monkeypatch, kernels, entry_point
):
    monkeypatch.setattr(grid, "BLOCK_CASES", 30)
    for name, cases in ("quick", 50), ("default", 100):
        monkeypatch.setitem(PROFILES, name, Profile(cases, 0, 0, 1, 0, 0))
    monkeypatch.chdir(folder := Path(tempfile.mkdtemp(dir=here)))
    old, new = kernels
    case_file(folder, line("max", [1], 1))
    write(folder / "old.py", **old)
    spec = write(folder / "k.py", **old)
    record = in_process("run", "-b", spec, "--profile=quick", BASELINE, "--update-baseline")
    assert record.status == 0, record.err

    write(folder / "k.py", **new)
    status = right_status(old, new, entry_point)
    event(f"{entry_point}: status {status}")
    assert ENTRY_POINTS[entry_point]() == status
