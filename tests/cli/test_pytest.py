"""The plug-in and `assert_conforms`, in a user's own project."""

import shlex
import shutil
import subprocess
import sys

import pytest
from driving import ROOT, mutant, poolcheck

import poolcheck as api

GATE = "--poolcheck-backend=my_pool.py:pool", "--poolcheck-profile=quick"


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-rx", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    shutil.copy(ROOT / "examples/my_pool.py", tmp_path)
    return tmp_path


@pytest.mark.slow
def test_the_examples_bug_is_caught_and_its_mend_passes(project):
    shutil.copy(ROOT / "examples/test_my_pool.py", project)
    out = run_pytest(project).stdout
    assert "2 failed" in out and "cause: padding takes part in the maximum, as zeros" in out
    kernel = project / "my_pool.py"
    mend = 'case.pads], constant_values=-np.inf if case.op == "max" else 0)'
    kernel.write_text(kernel.read_text().replace("case.pads])", mend))
    assert "2 passed" in run_pytest(project).stdout


@pytest.mark.slow
def test_one_item_for_each_op_and_rank(project):
    out = run_pytest(project, *GATE).stdout
    assert "1 failed, 1 passed, 16 skipped" in out and "my_pool.py:pool-max-1d" in out


def test_a_printed_id_can_be_passed_back(project):
    done = run_pytest(project, *GATE, "poolcheck::my_pool.py:pool-avg-1d", "--collect-only")
    assert done.stdout.split()[:2] == ["poolcheck::my_pool.py:pool-avg-1d", "1"]


@pytest.mark.slow
def test_a_known_fault_is_an_expected_failure_under_xdist_and_in_the_workflow(project):
    options = "--profile=quick", "--baseline=known.toml", "--update-baseline"
    poolcheck(project, "run", "-b", "my_pool.py:pool", *options)
    done = run_pytest(project, *GATE, "--poolcheck-baseline=known.toml", "-n2")
    assert (done.returncode, "2 passed, 16 skipped, 1 xfailed" in done.stdout) == (0, True)

    workflow = (ROOT / "examples/github-workflow.yml").read_text()
    step = workflow.partition("run: >-")[2].partition("- name")[0]
    _, *arguments = shlex.split(step.replace("$GITHUB_STEP_SUMMARY", "summary.md"))
    assert poolcheck(project, *arguments).status == 0
    assert "1 known" in (project / "summary.md").read_text()


def test_pytest_suites_is_the_gate():
    done = run_pytest(ROOT, "suites", "--collect-only")
    items = set(done.stdout.split())
    assert {"poolcheck::torch-max-2d", "poolcheck::kernels-max_unpool-3d"} <= items
    assert "poolcheck::ncnn-max-1d" in items and "poolcheck::ncnn-lp-1d" not in items


def test_a_function_defined_in_a_test_can_be_checked():
    def pool(case, x):
        result = api.expected(case)
        return (result.values, result.indices) if case.return_indices else result.values

    api.assert_conforms(pool, suites=["regressions"])
    with pytest.raises(AssertionError, match="keeps the last ceil window"):
        api.assert_conforms(mutant("keeps_last_window"), suites=["regressions"])
