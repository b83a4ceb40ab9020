"""What `init` writes passes as it is, and the int8 example fails as its page says."""

import re
import shlex

import pytest
from driving import ROOT, poolcheck


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["c", "python", "exec"])
def test_the_command_of_its_ci_job_passes(tmp_path, kind):
    assert poolcheck(tmp_path, "init", kind).status == 0
    workflow = (tmp_path / ".github/workflows/poolcheck.yml").read_text()
    ran = poolcheck(
        tmp_path, *shlex.split(re.search("poolcheck (run .*)", workflow)[1]), "--profile=quick"
    )
    assert (ran.status, ran.counts["pass"] > 20 * ran.counts["unsupported"]) == (0, True)


def test_it_overwrites_nothing(tmp_path):
    (tmp_path / "poolcheck.h").write_text("mine")
    ran = poolcheck(tmp_path, "init", "c")
    assert (ran.status, [path.read_text() for path in tmp_path.iterdir()]) == (2, ["mine"])


def test_the_int8_example_has_one_fault(tmp_path):
    ran = poolcheck(tmp_path, "run", "-b", ROOT / "examples/int8_pool.c", "--profile=quick")
    assert [finding["cause"] for finding in ran.failing] == ["an int8 maximum starts from -127"]
