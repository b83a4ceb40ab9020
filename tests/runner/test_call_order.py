"""Faults that need earlier calls."""

import pytest
from driving import backend_file, case_file, line, poolcheck, run_script, slow_after

KERNEL = """
seen, calls = {{}}, []
def pool(case, x):
    calls.append(0)
    {}
    return plain.forward(case, x)
pool.supports = {{"op": ["max"], "rank": [1], "dtype": ["float32"], "return_indices": [False]}}
"""
STALE_PLAN = "if seen.setdefault(x.shape, case.kernel) != case.kernel: raise ValueError('stale')"
RUN = "run", "-b", "mine.py:pool", "--profile=quick", "--suite=search", "--timeout=1", "-j1"


@pytest.mark.parametrize(
    ("statement", "kind", "calls"),
    slow_after(
        3,
        [
            (STALE_PLAN, "rejects-valid", 1),
            ("if len(calls) > 60: os.abort()", "crash", 60),
            ("if len(calls) > 60: raise OSError('handles')", "rejects-valid", 60),
            ("if len(calls) > 60: time.sleep(999)", "timeout", None),
            ("calls.append(np.ones(30 << 17))", "crash", None),
        ],
    ),
)
def test_it_is_a_finding_with_the_fewest_calls_before_it(tmp_path, statement, kind, calls):
    backend_file(tmp_path, KERNEL.format(statement))
    ran = poolcheck(tmp_path, *RUN)
    (finding,) = ran.failing
    assert (ran.status, finding["kind"], ran.counts["fail"] > 0) == (1, kind, True)
    assert len(finding["earlier"]) == 1 and calls in (None, finding["repeats"])


def test_a_cached_answer_is_recorded_replayed_and_reproduced(tmp_path):
    cached = """if case.cells < 4:
        return seen.setdefault((case.input_shape, case.kernel), plain.forward(case, x))"""
    backend_file(tmp_path, KERNEL.format(cached))
    (finding,) = poolcheck(
        tmp_path, *RUN, "--suite=grid", "--baseline=k.toml", "--update-baseline"
    ).failing
    saved = (tmp_path / "report.json").rename(tmp_path / "saved.json")
    assert len(finding["earlier"]) == 1
    assert poolcheck(tmp_path, *RUN, "--suite=grid", "--baseline=k.toml", "--seed=1").status == 0
    assert poolcheck(tmp_path, "replay", saved).status == 1
    poolcheck(tmp_path, "repro", saved, "--out=bugs")
    assert "AssertionError" in run_script(tmp_path / f"bugs/{finding['id']}.py").stderr

    backend_file(tmp_path, KERNEL.format(f"x = x + (case.cells == 5)\n    {cached}"))
    assert poolcheck(tmp_path, *RUN, "--baseline=k.toml").status == 1


def test_the_victim_of_a_known_stray_write_is_not_blamed(tmp_path):
    stray = """if case.kernel == (3,):
        seen[0] = True
        if len(calls) > 20: os.abort()
    elif seen: os.abort()"""
    spec = backend_file(tmp_path, KERNEL.format(stray))
    cases = case_file(tmp_path, line("max", [1, 2, 3], 3), line("max", [1, 2, 3], 2))
    ran = poolcheck(tmp_path, "replay", cases, "-b", spec)
    assert [(f["kind"], f["case"]["kernel"], f["earlier"]) for f in ran.failing] == [
        ("crash", [3], [])
    ]
    assert ran.outcomes[1] == "pass"


def test_a_failure_that_never_comes_back_is_no_pass(tmp_path):
    once = "if len(calls) == 9 and not os.path.exists('done'): open('done', 'w'); x = x + 1"
    backend_file(tmp_path, KERNEL.format(once))
    ran = poolcheck(tmp_path, *RUN)
    assert (ran.status, [finding["confirmed"] for finding in ran.failing]) == (1, [False])
