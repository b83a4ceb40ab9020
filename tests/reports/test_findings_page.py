"""docs/findings.md follows from the baselines."""

import runpy

import pytest
from driving import ROOT

BASELINE = """
format = 2
[[known]]
id = "lax"
backend = "paddle"
kinds = ["accepts-invalid"]
region = [["negative pad"]]
witness = {op = "max", input_shape = [1, 1, 3], kernel = 1, pads = -1}
[[known]]
id = "kept"
backend = "paddle"
kinds = ["shape"]
cause = "it drops | a window"
link = "https://example.org/1"
region = [["ceil mode"]]
[known.witness]
op = "avg"
input_shape = [1, 1, 3]
input = [1, 2, 3]
kernel = 2
stride = 2
ceil_mode = true
"""


@pytest.fixture(scope="module")
def writer():
    return runpy.run_path(str(ROOT / "docs/write_findings.py"))


def test_it_is_current(writer):
    written = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    assert written == writer["current"](), "run python docs/write_findings.py"


def test_rows_are_ranked_and_have_a_witness_its_answer_and_a_link(writer, tmp_path):
    (tmp_path / "known.toml").write_text(BASELINE)
    text = writer["page"]([tmp_path / "known.toml"])
    worse, milder = [row for row in text.splitlines() if "**" in row]
    assert "It drops \\| a window. [Upstream](https://example.org/1)" in worse
    assert worse.endswith("`x = [1 2 3], kernel 2, stride 2, ceil_mode` | `[1.5 3]` |")
    assert milder.endswith("| An error: negative pad |")
