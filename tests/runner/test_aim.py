"""A run spends its work on what the kernel offers."""

import pytest
from driving import ROOT, backend_file, case_file, in_process, line, mutant, poolcheck

from poolcheck import UsageError
from poolcheck.cases.space import Space

RIGHT = f"{ROOT}/benchmarks/right_kernels.py"
SPY = """
def pool(case, x):
    with open("seen", "a") as file:
        print(case.op, case.rank, case.dtype, bool(case.quantization), case.spelling, file=file)
    return plain.forward(case, x)
"""


@pytest.mark.slow
def test_a_kernel_that_declares_nothing_gets_the_same_depth(tmp_path):
    ran = poolcheck(tmp_path, "run", "-b", f"{RIGHT}:only_2d_float32_max", "--profile=quick")
    (backend,) = ran.report["backends"]
    assert (ran.status, backend["with_output"] > 2000) == (0, True)
    exec(backend["supports"], names := {})
    assert names["supports"] == {"rank": [2], "op": ["max"], "dtype": ["float32"]}
    assert backend["supports"] in " ".join(ran.out.split())


@pytest.mark.slow
def test_flags_narrow_and_an_old_backend_gets_nothing_new(tmp_path):
    spec = backend_file(tmp_path, SPY)
    poolcheck(tmp_path, "run", "-b", spec, "--profile=quick", "--rank=2", "--dtype=int8")
    seen = (tmp_path / "seen").read_text().splitlines()
    assert {text.partition(" (")[0] for text in seen} == {
        f"{op} 2 int8 False" for op in ("max", "adaptive_max", "global_max")
    }
    assert len(seen) > 2000 and not any("defaults_spelled" in text for text in seen)


def test_a_case_file_is_sent_as_it_is(tmp_path):
    spec, cases = backend_file(tmp_path, SPY), case_file(tmp_path, line("lp", [1, 2], 2, p=2))
    assert poolcheck(tmp_path, "run", "-b", spec, "--suite", cases).status == 1


def test_a_run_with_little_evidence_says_so_last(tmp_path):
    ran = poolcheck(tmp_path, "run", "-b", mutant("plain"), "--suite=regressions")
    assert (ran.status, "little evidence" in ran.out.splitlines()[-1].lower()) == (0, True)


@pytest.mark.slow
def test_pads_that_the_dialect_refuses_take_no_share_of_the_grid_and_are_no_evidence(tmp_path):
    run = "run", "-b", "torch", "--profile=quick", "--op=avg", "--rank=2", "--dtype=float32"
    grid, invalid = (poolcheck(tmp_path, *run, f"--suite={suite}") for suite in ("grid", "invalid"))
    assert grid.report["backends"][0]["coverage"]["pad above half the kernel"] == 0
    (backend,) = invalid.report["backends"]
    assert backend["coverage"]["pad above half the kernel"] > backend["with_output"] > 0


@pytest.mark.slow
def test_the_printed_dialect_file_accepts_the_convention(tmp_path):
    run = "run", "-b", mutant("keeps_last_window"), "--profile=quick", "--op=max", "--rank=1"
    text = poolcheck(tmp_path, *run).report["backends"][0]["dialect_file"]
    assert text == 'extends = "portable"\nlast_ceil_window = "kept"\n'
    (tmp_path / "mine.toml").write_text(text)
    assert poolcheck(tmp_path, *run, "--dialect=mine.toml").status == 0


@pytest.mark.parametrize(
    ("source", "due"),
    [
        ("def pool(x): pass", "pool(case, x)"),
        ("def pool(x, case): pass", "pool(case, x)"),
        (
            "class pool:\n  def forward(s, c, x): pass\n  def backward(s, g): pass",
            "backward(case, x, grad_output)",
        ),
        ("def pool(case, x): pass\npool.supports = {'ops': ['max']}", "Did you mean 'op'"),
    ],
)
def test_a_wrong_signature_or_key_exits_2_and_shows_the_right_one(tmp_path, source, due):
    ran = poolcheck(tmp_path, "run", "-b", backend_file(tmp_path, source))
    assert (ran.status, due in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("supports", "message"),
    [
        ({"op": ["mean"]}, "Did you mean 'avg'"),
        ({"dtype": "float"}, "Did you mean 'float32'"),
        ({"rank": [4]}, "1, 2 or 3"),
        ({"kernel": [[2, 2]]}, "holds on every axis"),
        ({"op": []}, "empty"),
    ],
)
def test_a_slip_in_supports_is_named(supports, message):
    with pytest.raises(UsageError, match=message):
        Space.of(supports)


def test_a_library_with_torchs_signatures(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch.nn.functional as F\n"
        "def avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False,\n"
        "               count_include_pad=True):\n"
        "    return F.avg_pool1d(input, kernel_size, stride, padding, ceil_mode)\n"
    )
    cases = case_file(
        tmp_path,
        *(line(op, [1, 2], 2, pads=pad) for op, pad in (("avg", 0), ("avg", 1), ("max", 0))),
    )
    ran = poolcheck(tmp_path, "replay", cases, "-b", "torch@ops=mine.py")
    assert (ran.outcomes, ran.failing[0]["rule"]) == (
        ["pass", "fail", "unsupported"],
        "counts-pads",
    )


def test_what_a_slow_backend_refuses_is_replaced(here):
    source = """
def pool(case, x):
    if case.op != "avg":
        raise NotImplementedError
    return plain.forward(case, x)
pool.milliseconds = 100
"""
    ran = in_process("run", "-b", backend_file(here, source), "--suite=grid")
    assert ran.report["backends"][0]["with_output"] > ran.counts["unsupported"] > 0


def test_a_file_that_overrides_aten_ops_is_judged_and_its_calls_are_counted(here):
    (here / "mine.py").write_text(
        "import torch\n"
        "milliseconds, library = 2, torch.library.Library('aten', 'IMPL')\n"
        "library.impl('avg_pool2d_backward', lambda grad, x, *rest: torch.zeros_like(x), 'CPU')\n"
        "library.impl('avg_pool3d', lambda *arguments: None, 'CPU')\n"
    )
    case = {"op": "avg", "input_shape": [1, 1, 2, 2], "kernel": 2}
    cases = case_file(here, case, case | {"gradient": True})
    ran = in_process("replay", cases, "-b", "torch@setup=mine.py", "--no-shrink")
    reached = ran.report["backends"][0]["overrides"]
    assert (ran.outcomes, reached["avg_pool3d CPU"]) == (["pass", "fail"], 0)
    assert reached["avg_pool2d_backward CPU"] > 0 and "no call reached avg_pool3d" in ran.out
