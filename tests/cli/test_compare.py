import subprocess

import pytest
from driving import case_file, line, mutant, poolcheck

QUICK = "--profile=quick"


def failing(findings):
    return {
        finding["rule"] or finding["kind"] for finding in findings if finding["outcome"] == "fail"
    }


@pytest.mark.slow
def test_one_fault_is_fixed_and_another_is_new(tmp_path):
    ran = poolcheck(tmp_path, "compare", mutant("counts_overhang"), mutant("pads_with_zero"), QUICK)
    assert failing(ran.report["fixed"]) == {"counts-overhang"}
    assert "pads-with-zero" in failing(ran.report["new"])
    assert (failing(ran.report["unchanged"]), ran.status) == (set(), 1)


@pytest.mark.slow
def test_an_update_keeps_the_entries_of_the_old_side(tmp_path):
    old, update = mutant("counts_overhang"), ("--baseline=known.toml", "--update-baseline")
    poolcheck(tmp_path, "run", "-b", old, "--suite=regressions", *update)
    before = (tmp_path / "known.toml").read_text()
    ran = poolcheck(tmp_path, "compare", old, mutant("plain"), "--suite=regressions", *update)
    assert failing(ran.report["fixed"]) == {"counts-overhang"}
    assert (tmp_path / "known.toml").read_text().startswith(before)


@pytest.mark.slow
def test_a_fault_on_both_sides_is_no_new_failure(tmp_path):
    spec = mutant("counts_overhang")
    ran = poolcheck(tmp_path, "compare", spec, spec, QUICK)
    assert failing(ran.report["unchanged"]) == {"counts-overhang"}
    assert (ran.report["new"], ran.report["fixed"], ran.status) == ([], [], 0)


def test_a_fault_is_fixed_although_another_takes_some_of_its_cases(tmp_path):
    (tmp_path / "k.py").write_text(
        "from poolcheck import expected\n"
        "def old(case, x):\n    return expected(case).values + 1\n"
        "def new(case, x):\n    return expected(case).values[..., : 2]\n"
    )
    cases = case_file(tmp_path, line("avg", [1, 2], 1), line("avg", [1, 2, 3], 1))
    ran = poolcheck(tmp_path, "compare", "k.py:old", "k.py:new", "--suite", cases)
    assert [finding["kind"] for finding in ran.report["fixed"]] == ["value"]
    assert ([finding["kind"] for finding in ran.failing], ran.status) == (["shape"], 1)


@pytest.mark.slow
def test_an_old_onnxruntime_in_its_own_interpreter(tmp_path, old_onnxruntime):
    check = (
        "import numpy, importlib.util as u; print(numpy.__version__[0], u.find_spec('poolcheck'))"
    )
    assert subprocess.check_output([old_onnxruntime, "-I", "-c", check]).split() == [b"1", b"None"]
    old = f"onnxruntime@opset=19,python={old_onnxruntime}"
    ran = poolcheck(tmp_path, "compare", old, "onnxruntime@opset=19", QUICK)
    assert [backend["version"] for backend in ran.report["backends"]] == ["1.17.3", "1.32.0"]
    assert ran.counts["pass"] > 500
    assert "same-ignores-dilation" in failing(ran.report["unchanged"])
    # Release 1.17.3 counts the overhang in float averages too, and today's only in quantised ones.
    fixed = {finding["name"]: finding["case"] for finding in ran.report["fixed"]}
    assert "quantization" not in fixed["counts-overhang"]
    assert "quantized-counts-overhang" in {finding["name"] for finding in ran.report["unchanged"]}
