"""Faults that need earlier calls."""

import json

import pytest
from driving import backend_file, in_process, poolcheck, run_script, slow_after

KERNEL = """
seen, calls = {{}}, []
def pool(case, x):
    calls.append(0)
    {}
    return plain.forward(case, x)
pool.supports = {{"op": ["max"], "rank": [1], "dtype": ["float32"], "return_indices": [False]}}
"""
STALE_PLAN = "if seen.setdefault(x.shape, case.kernel) != case.kernel: raise ValueError('stale')"
RUN = "run", "-b", "mine.py:pool", "--profile=quick", "--suite=grid", "--timeout=1"


@pytest.mark.parametrize(
    ("statement", "kind", "calls"),
    slow_after(
        3,
        [
            (STALE_PLAN, "rejects-valid", 1),
            ("if len(calls) > 30: os.abort()", "crash", 30),
            ("if len(calls) > 30: raise OSError('handles')", "rejects-valid", 30),
            ("if len(calls) > 30: time.sleep(999)", "timeout", None),
            ("calls.append(np.ones(30 << 17))", "crash", None),
        ],
    ),
)
def test_it_is_a_finding_with_the_fewest_calls_before_it(here, statement, kind, calls):
    backend_file(here, KERNEL.format(statement))
    ran = in_process(*RUN)
    (finding,) = ran.failing
    assert (ran.status, finding["kind"], ran.counts["fail"] > 0) == (1, kind, True)
    assert len(finding["earlier"]) == 1 and calls in (None, finding["repeats"])


def test_a_replay_fails_if_its_earlier_calls_hang(here):
    backend_file(here, KERNEL.format(STALE_PLAN))
    assert in_process(*RUN).status == 1
    saved = (here / "report.json").rename(here / "saved.json")
    (earlier,) = json.loads(saved.read_text())["findings"][0]["earlier"]
    hangs = f"if list(case.kernel) == {earlier['kernel']}: time.sleep(999)"
    backend_file(here, KERNEL.format(hangs))
    assert in_process("replay", saved, "--timeout=1", "--no-shrink").status == 1


def test_a_cached_answer_is_recorded_replayed_and_reproduced(here):
    cached = """if case.cells < 4:
        return seen.setdefault((case.input_shape, case.kernel), plain.forward(case, x))"""
    backend_file(here, KERNEL.format(cached))
    (finding,) = in_process(*RUN, "--baseline=k.toml", "--update-baseline").failing
    saved = (here / "report.json").rename(here / "saved.json")
    assert len(finding["earlier"]) == 1
    assert in_process(*RUN, "--baseline=k.toml", "--seed=1").status == 0
    assert in_process("replay", saved).status == 1
    poolcheck(here, "repro", saved, "--out=bugs")
    assert "AssertionError" in run_script(here / f"bugs/{finding['id']}.py").stderr

    backend_file(here, KERNEL.format(f"x = x + (case.cells == 5)\n    {cached}"))
    assert in_process(*RUN, "--baseline=k.toml").status == 1
