"""A cause names what sets the failing cases apart, and a dialect is suggested only if it helps."""

import os

import pytest
from driving import DATA, backend_file, poolcheck


def run_on_quirk(folder, number, suite):
    run = "run", "-b", DATA / "tuned/quirks.c", "--profile=quick", "--op=max", "--jobs=1"
    return poolcheck(
        folder, *run, f"--suite={suite}", env={**os.environ, "CFLAGS": f"-DQ={number}"}
    )


def test_a_2d_kernel_is_not_told_that_its_fault_needs_2d(tmp_path):
    (finding,) = run_on_quirk(tmp_path, 1, "guided").failing
    assert (finding["cause"].split(":")[0], finding["triggers"]) == ("only with kernel 1x1", [])
    assert "axes" not in finding["id"]


def test_a_lost_tap_is_named_and_its_cell_is_shown(tmp_path):
    ran = run_on_quirk(tmp_path, 4, "grid")
    (finding,) = ran.failing
    assert finding["cause"].startswith("only with a window of 18, 27, 36, ... cells: ")
    assert "misses cell 18 of the 18 in its window" in finding["cause"]
    shown = next(line for line in ran.out.splitlines() if line.startswith("  x = "))
    assert finding["want"].strip("[]") in shown.partition("]")[0].replace("[", " ").split()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("refused", "suggested"),
    [("max(case.pads) > 0", False), ("max(case.pads) > case.kernel[0] // 2", True)],
)
def test_a_dialect_is_suggested_only_if_the_run_then_passes(tmp_path, refused, suggested):
    source = f"def pool(case, x):\n  assert not {refused}\n  return plain.forward(case, x)"
    run = "run", "-b", backend_file(tmp_path, source), "--profile=quick", "--suite=grid"
    run += "--op=max", "--rank=1", "--dtype=float32", "--jobs=1"
    ran = poolcheck(tmp_path, *run)
    text = ran.report["backends"][0]["dialect_file"]
    assert (ran.status, bool(text)) == (1, suggested)
    if suggested:
        (tmp_path / "mine.toml").write_text(text)
        assert poolcheck(tmp_path, *run, "--dialect=mine.toml").status == 0


SHIFTS_AND_COUNTS = """
def pool(case, x):
    (k,), (s,), (n,), length = case.kernel, case.stride, case.output_shape[2:], x.shape[2]
    overhang = max((n - 1) * s + k - length, 0)
    x = np.pad(x, [(0, 0), (0, 0), (overhang // 2, overhang - overhang // 2)])
    return np.stack([x[..., i * s : i * s + k].sum(2) / k for i in range(n)], 2)
pool.dialect = "onnx"
pool.supports = {"op": ["avg"], "rank": [1], "dtype": ["float32"], "pads": [0], "dilation": [1],
    "auto_pad": ["NOTSET"], "count_include_pad": [True], "divisor_override": [False],
    "fill": ["distinct"]}
"""


def test_two_mistakes_on_the_same_cases_are_both_named(tmp_path):
    spec = backend_file(tmp_path, SHIFTS_AND_COUNTS)
    ran = poolcheck(tmp_path, "run", "-b", spec, "--profile=quick", "--suite=search")
    assert {finding["rule"] for finding in ran.failing} == {"counts-overhang", "overhang-split"}
