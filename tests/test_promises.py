"""Programs and files of earlier releases. In tests/data/formats, 0.3.0 wrote gate-3,
0.2.0 wrote gate-2, and 0.1.0 the rest.
"""

import inspect
import shutil
import tomllib

import pytest
from driving import DATA, ROOT, in_process, poolcheck

import poolcheck as api
from poolcheck import kernels, suites
from poolcheck.suites import strategies

GATE = "run", "-b", "kernel.py:pool", "--profile=quick", "--baseline=known.toml"


@pytest.fixture
def project(here):
    """With the entry twice, as that release often split one cause, and with people's words."""
    folder = shutil.copytree(DATA / "formats/gate-1", here, dirs_exist_ok=True)
    shutil.copy(ROOT / "benchmarks/plain_pool.py", folder)
    text = (folder / "known.toml").read_text()
    again = text[text.index("[[known]]") :].replace("0ebaa7", "second")
    words = 'reason = "{0} reason"  # {0} comment\nlink = "https://example.org/{0}"\n'
    (folder / "known.toml").write_text(
        f"{text}{words.format('one')}\n# Between.\n{again}{words.format('two')}"
    )
    return folder


def test_a_format_1_baseline_still_gates_and_says_that_it_is_weaker(project, monkeypatch):
    ran = in_process(*GATE)
    assert (ran.status, "weaker" in ran.out) == (0, True)
    assert [f["reason"] for f in ran.failing] == ["one reason", "two reason"]
    monkeypatch.setenv("SECOND_FAULT", "1")
    assert in_process(*GATE).status == 1


def test_an_upgrade_keeps_every_reason_link_and_comment(project):
    assert in_process(*GATE, "--update-baseline").status == 0
    text = (project / "known.toml").read_text()
    document = tomllib.loads(text)
    assert (document["format"], len(document["known"])) == (4, 1)
    kept = [f"{n} {what}" for n in ("one", "two") for what in ("reason", "comment")]
    assert [w for w in (*kept, "org/one", "org/two", "# Between.") if w not in text] == []
    ran = in_process(*GATE, "--seed=1")
    assert (ran.status, "weaker" in ran.out) == (0, False)


def test_a_format_2_baseline_gates_with_its_pins_and_an_update_keeps_its_words(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(here := tmp_path)  # With the real profiles, which the recorded blocks imply.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    shutil.copytree(DATA / "formats/gate-2", here, dirs_exist_ok=True)
    both = "run", "-b", "kernel.py:pool", "-b", "kernel.py:other", "--baseline=known.toml"
    source = (here / "kernel.py").read_text()

    def statuses():
        found = []
        for edit in "y = y + 0", "y = np.maximum(y, 0) if any(case.pads) else y":
            (here / "kernel.py").write_text(source.replace("y = y + 0", edit))
            found.append(in_process(*both[:3], both[-1], "--no-shrink", "--suite=grid").status)
        (here / "kernel.py").write_text(source)
        return found

    assert statuses() == [0, 1]
    assert in_process(*both[:1], *both[3:], "--update-baseline").status == 0
    text = (here / "known.toml").read_text()
    assert ("# Ours." in text, 'reason = "by design"' in text, "[[pins]]" in text) == (1, 1, 0)
    assert statuses() == [0, 1]


def test_a_format_3_baseline_gates_with_its_pins_and_an_update_keeps_its_words(here):
    shutil.copytree(DATA / "formats/gate-3", here, dirs_exist_ok=True)
    (here / "link.py").symlink_to("kernel.py")  # Release 0.3.0 stored the name behind a link.
    run = "run", "-b", "link.py:pool", "--baseline=known.toml", "--no-shrink"
    source = (here / "kernel.py").read_text()

    def statuses():
        found = []
        for edit in "y = y + 0", "y = y * np.float32(1 - any(case.pads) / 4)":
            (here / "kernel.py").write_text(source.replace("y = y + 0", edit))
            found.append(in_process(*run).status)
        (here / "kernel.py").write_text(source)
        return found

    assert statuses() == [0, 1]
    assert in_process(*run, "--update-baseline").status == 0
    document = tomllib.loads((here / "known.toml").read_text())
    assert (document["format"], document["known"][0]["reason"]) == (4, "by design")
    assert statuses() == [0, 1]


def test_a_format_1_baseline_keeps_a_run_to_the_ops_that_it_knew(tmp_path):
    options = "--profile=quick", "--suite=invalid", "--baseline", DATA / "formats/baseline-1.toml"
    ran = poolcheck(tmp_path, "run", "-b", "onnxruntime", *options)
    (backend,) = ran.report["backends"]
    assert {"lp", "quantized avg"} <= set(backend["left_out"]) and "does not cover" in ran.out
    assert not any(name.startswith("lp") for name in backend["matrix"])


def test_a_format_1_report_replays_and_reproduces(tmp_path):
    report = DATA / "formats/report-1.json"
    assert poolcheck(tmp_path, "replay", report).status == 1
    assert poolcheck(tmp_path, "repro", report, "--out=bugs").status == 0


def test_the_released_names_and_arguments():
    assert {"Case", "InvalidPool", "Result", "Unsupported", "UsageError"} <= set(api.__all__)
    for op in "max", "avg", "adaptive_max", "adaptive_avg", "global_max", "global_avg":
        assert {f"{op}_pool", f"{op}_pool_backward"} <= set(kernels.__all__)
    calls = {
        api.assert_conforms: "backend dialect profile seed suites baseline",
        api.expected: "case dialect",
        api.Result: "values indices gradient declared_shape",
        api.Case: "op input_shape dtype input fill kernel stride dilation pads auto_pad ceil_mode "
        "count_include_pad return_indices divisor_override output_size layout unbatched gradient "
        "spelling label",
        suites.cases: "suite profile seed",
        strategies.cases: "ops ranks dtypes",
    }
    for function, names in calls.items():
        assert " ".join(inspect.signature(function).parameters).startswith(names)
