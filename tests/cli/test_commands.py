import json
import resource

import pytest
from driving import case_file, line, mutant, poolcheck

OVERHANG = line("avg", [1, 2, 3], 2, stride=2, ceil_mode=True, count_include_pad=True)
PLAIN = mutant("plain")


def test_a_finding_is_five_lines_and_its_report_replays(tmp_path):
    spec = mutant("counts_overhang")
    ran = poolcheck(tmp_path, "run", "-b", spec, "--suite", case_file(tmp_path, OVERHANG))
    first, *rest = ran.out[ran.out.index("FAIL") :].split("\n\n")[0].splitlines()
    assert "value  avg 1D" in first
    assert [text.split()[0] for text in rest] == ["x", "want", "got", "cause:", "replay:"]
    assert (ran.status, ran.report["format"], ran.report["backends"][0]["spec"]) == (1, 1, spec)
    assert "input" in ran.failing[0]["case"]

    saved = (tmp_path / "report.json").rename(tmp_path / "first.json")
    assert poolcheck(tmp_path, "replay", saved).outcomes == ["fail"]
    assert poolcheck(tmp_path, "replay", saved, "-b", PLAIN).outcomes == ["pass"]


def test_explain_shows_windows_and_marks_the_wrong_answer(tmp_path):
    cases = case_file(tmp_path, OVERHANG)
    ran = poolcheck(tmp_path, "explain", cases, "-b", PLAIN, "-b", mutant("counts_overhang"))
    rows = [text.split() for text in ran.out.splitlines() if text.startswith("[0, 0, ")]
    assert rows[1][3:] == ["(2", "o)", "3", "1", "3", "3", "1.5", "!"]
    assert "the divisor counts overhang" in ran.out


def test_backends_lists_versions_and_options(tmp_path):
    out = poolcheck(tmp_path, "backends").out
    assert "1.32.0" in out and "mode=eager|compile" in out and "paddle2onnx" in out


def test_a_backend_from_an_entry_point(tmp_path):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[poolcheck.adapters]\nmine = mine:Pool\n")
    (tmp_path / "mine.py").write_text(
        "class Pool:\n    dialect = 'ncnn'\n    def forward(self, case, x):\n"
        "        return x[..., :2] * 0 + 1.5\n"
    )
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, OVERHANG), "-b", "mine")
    assert (ran.outcomes, ran.report["backends"][0]["dialect"]) == (["pass"], "ncnn")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--suite", "gird"], "Did you mean 'grid'"),
        (["--profile", "quik"], "Did you mean 'quick'"),
        (["--dialect", "pytorch"], "Did you mean 'torch'"),
        (["--html", "no/such/folder.html"], "cannot write no/such/folder.html"),
        (["--junit", "."], "it is a folder"),
        (["--baseline", "absent.toml"], "--update-baseline"),
        (["--update-baseline"], "needs --baseline"),
        (["--minutes", "0"], "--minutes"),
    ],
)
def test_a_bad_option_exits_2_before_any_work(tmp_path, arguments, message):
    ran = poolcheck(tmp_path, "run", "-b", PLAIN, *arguments)
    assert (ran.status, ran.out, ran.report) == (2, "", None)
    assert message in ran.err


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"op": "max", "input_shape": [100000] * 3, "kernel": 2}),
        json.dumps(OVERHANG | {"pads": 10**12}),
        "[" * 100_000,
    ],
    ids=["shape", "pad", "brackets"],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path, text):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))

    (tmp_path / "big.json").write_text(text)
    ran = poolcheck(tmp_path, "replay", "big.json", "-b", "kernels", preexec_fn=cap)
    assert (ran.status, "big.json" in ran.err, "limit" in ran.err) == (2, True, True)
