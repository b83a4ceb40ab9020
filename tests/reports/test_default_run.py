"""The default run on the frameworks: what it prints, and the scripts that come of it."""

import pytest
from driving import poolcheck, run_script

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("default")


@pytest.fixture(scope="module")
def ran(folder):
    return poolcheck(folder, "run")


def fails_as_stated(finding, status, stderr):
    if finding["kind"] == "crash" and "memory" not in finding["symptom"]:
        return status < 0
    if finding["kind"] == "timeout":
        return "Timeout (" in stderr
    if finding["kind"] == "rejects-valid":
        error = finding["detail"].removeprefix("in the backward pass, ").partition(":")[0]
        return status == 1 and error in stderr and "AssertionError: want" not in stderr
    # A stray access that gave a wrong answer once may kill the process another time.
    killed = status < 0 and finding["severity"] == "memory"
    return killed or "\nAssertionError: " in stderr


def test_it_is_short_and_leads_with_the_worst(ran):
    lines = ran.out.splitlines()
    assert len(lines) <= 120
    assert lines[0].startswith("Failed: ")
    assert next(row for row in lines[:25] if row.startswith("FAIL")).endswith("severity: memory")


def test_every_script_fails_as_it_says_with_the_framework_alone(ran, folder):
    poolcheck(folder, "repro", "report.json", "--out", "bugs")
    astray = {}
    for finding in ran.failing:
        script = folder / f"bugs/{finding['id']}.py"
        assert "poolcheck" not in script.read_text()
        assert max(map(len, script.read_text().splitlines())) <= 100
        done = run_script(script)
        if not fails_as_stated(finding, done.returncode, done.stderr):
            astray[finding["id"]] = done.returncode, done.stderr[-300:]
    assert ran.failing and not astray
