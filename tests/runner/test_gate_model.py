"""The gate against the truth, which this test gets by calling both kernels itself.

An edit makes a kernel worse if it gets a case wrong that it got right before, did not offer, or
got wrong in another way. Then the gate must not be green. An unchanged kernel must be green.

POOLCHECK_EXAMPLES=500 pytest tests/runner/test_gate_model.py
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from driving import in_process
from hypothesis import HealthCheck, Phase, event, given, settings
from hypothesis import strategies as st
from small_kernel import EFFECTS, PLACES, Dies, Kernel, write

import poolcheck
from poolcheck.cases.space import Space
from poolcheck.suites import grid
from poolcheck.suites.profiles import PROFILES, Profile

FAULTS = st.tuples(*map(st.sampled_from, (EFFECTS, ["max", "avg"], list(PLACES))))
OFFERS = [
    {},
    {"dtype": ["float32", "float64"]},
    {"op": ["max"]},
    {"layout": ["contiguous"]},
    {"stride": [1, 3]},
]
SPELLINGS = "k.py:pool", "./k.py:pool", "{}/k.py:pool", "sub/../k.py:pool", "k:pool"
BASELINE = "--baseline=known.toml"


def by_assertion(spec):
    try:
        poolcheck.assert_conforms(spec, baseline="known.toml")
    except (AssertionError, poolcheck.UsageError):
        return 1
    return 0


def by_pytest(spec):
    options = f"--poolcheck-backend={spec}", "--poolcheck-baseline=known.toml"
    quietly = "-q", "--tb=no", "-p", "no:cacheprovider", "-c", os.devnull
    return int(pytest.main([*quietly, *options, "."]))


def by_command(*words):
    return lambda spec: in_process(*words, "-b", spec, BASELINE).status


WHOLE_RUNS = {
    "run": by_command("run"),
    "no shrink": by_command("run", "--no-shrink"),
    "assert_conforms": by_assertion,
    "pytest": by_pytest,
    "compare": lambda spec: (
        in_process("compare", "old.py:pool", spec, "--profile=quick", BASELINE).status
    ),
}
# These run other cases than a gate does, or fewer, so they may be red for an unchanged kernel.
OTHER_RUNS = {
    "hardly any time": by_command("run", "--no-shrink", "--minutes=0.002"),
    "little time": by_command("run", "--no-shrink", "--minutes=0.015"),
    "another seed": by_command("run", "--no-shrink", "--seed=1"),
}


def without_pins(spec):
    lock = json.loads(Path("known.lock").read_text())
    Path("known.lock").write_text(json.dumps(lock | {"backends": {}}))
    return spec


# Each spoils the record, and gives the spec to run.
LOSSES = {
    "another name": lambda spec: spec.replace(":pool", ":alias"),
    "no pins": without_pins,
    "no lock file": lambda spec: Path("known.lock").unlink() or spec,
}


@st.composite
def edited_kernels(draw):
    faults = draw(st.lists(FAULTS, max_size=3, unique=True))
    old = {"faults": faults, "supports": draw(st.sampled_from(OFFERS))}
    old["milliseconds"] = draw(st.sampled_from([0.3, 0.3, 0.3, 200]))
    edits = [
        st.builds(lambda fault: {"faults": [*faults, fault]}, FAULTS),
        st.sampled_from([{"supports": supports} for supports in OFFERS]),
        st.just({"backwards": True}),
        st.just({"milliseconds": 200.3 - old["milliseconds"]}),
    ]
    if faults:
        mends = [{"faults": [other for other in faults if other != one]} for one in faults]
        edits.append(st.sampled_from(mends))
    new = dict(old)
    for edit in draw(st.lists(st.one_of(edits), min_size=1, max_size=2)):
        new |= edit
    return old, new


@np.errstate(invalid="ignore")
def answer(kernel, before, case):
    """One of "unsupported", "crash", "refusal" and "right", or else the wrong values."""
    if Space.of(kernel.supports).refusal(case):
        return "unsupported"
    kernel.case = before
    try:
        y = kernel.forward(case, case.array())
    except Dies:
        return "crash"
    except poolcheck.InvalidPool:
        return "right"
    except ValueError:
        return "refusal"
    right = Kernel(for_real=False).forward(case, case.array())
    return "right" if np.allclose(y, right, 1e-3, 1e-3, equal_nan=True) else y


def is_same(one, other):
    if isinstance(one, str) or isinstance(other, str):
        return type(one) is type(other) and one == other
    return np.allclose(one, other, 1e-5, 1e-2, equal_nan=True)


def calls_of(monkeypatch, *options):
    """The status of a run on k.py, and each case that reached it, with the one before."""
    log = Path(tempfile.mkstemp(dir=".")[1])
    with monkeypatch.context() as patch:
        patch.setenv("CALLS", str(log))
        status = in_process("run", "-b", "k.py:pool", "--no-shrink", *options).status
    pairs = map(json.loads, dict.fromkeys(log.read_text().splitlines()))
    return status, [[each and poolcheck.Case.from_dict(each) for each in pair] for pair in pairs]


def breaks_a_recorded_case(old, new, calls):
    for before, case in calls:
        was, now = answer(old, before, case), answer(new, before, case)
        # Some refusals of a case that we drew with a huge argument are nobody's fault.
        if not is_same(now, "right") and not is_same(was, now) and not is_excusable(case, was, now):
            return True
    return False


def is_excusable(case, was, now):
    is_huge = max(*case.input_shape, *case.kernel, *case.stride) > 32767
    return is_huge and is_same(now, "refusal") and not is_same(was, "right")


def breaks_a_new_case(old, new, calls):
    has_the_rule = any(effect == "is at least 0" for effect, _, _ in old.faults)
    by_the_rule = Kernel([("is at least 0", "max", "everywhere")], new.supports, for_real=False)
    for _, case in calls:
        now = answer(new, None, case)
        is_new = is_same(answer(old, None, case), "unsupported")
        is_by_rule = has_the_rule and is_same(now, answer(by_the_rule, None, case))
        if (
            is_new
            and not is_same(now, "right")
            and not is_by_rule
            and not is_excusable(case, "", now)
        ):
            return True
    return False


@settings(
    max_examples=int(os.environ.get("POOLCHECK_EXAMPLES", "5")),
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(
    edited_kernels(),
    st.sampled_from([*WHOLE_RUNS, *OTHER_RUNS]),
    st.sampled_from(SPELLINGS),
    st.sampled_from([None] * 12 + list(LOSSES)),
)
def test_no_entry_point_is_green_for_a_worse_kernel(
    here, monkeypatch, kernels, entry_point, spelling, loss
):
    monkeypatch.setattr(grid, "BLOCK_CASES", 30)
    for name, cases in ("quick", 50), ("default", 100):
        monkeypatch.setitem(PROFILES, name, Profile(cases, 0, 16, 1, 0, 0))
    monkeypatch.chdir(folder := Path(tempfile.mkdtemp(dir=here)))
    (folder / "sub").mkdir()
    write(folder / "old.py", **kernels[0])
    write(folder / "k.py", **kernels[0])
    update = in_process("run", "-b", "k.py:pool", "--profile=quick", BASELINE, "--update-baseline")
    assert update.status == 0, update.err
    status, recorded = calls_of(monkeypatch, BASELINE)
    assert status == 0, "an unchanged kernel is red"

    write(folder / "k.py", **kernels[1])
    old, new = (Kernel(**each, for_real=False) for each in kernels)
    is_worse = breaks_a_recorded_case(old, new, recorded)
    if not is_worse and new.supports != old.supports:
        is_worse = breaks_a_new_case(old, new, calls_of(monkeypatch, "--profile=quick")[1])
    spec = spelling.format(folder)
    status = (WHOLE_RUNS | OTHER_RUNS)[entry_point](LOSSES[loss](spec) if loss else spec)
    event(f"{'no record' if loss else 'worse' if is_worse else 'no worse'}: status {status}")
    if is_worse or loss:
        assert status != 0
    elif entry_point in WHOLE_RUNS and new.supports == old.supports:
        assert status == 0
