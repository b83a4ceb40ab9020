"""A gate, from its first fault to its last."""

import shutil
import subprocess
import tomllib

import pytest
from driving import COMMAND, backend_file, in_process
from filelock import SoftFileLock
from junitparser import JUnitXml

from poolcheck import UsageError
from poolcheck.adapters.spec import parse_spec
from poolcheck.runner.gate import update
from poolcheck.runner.gate.baseline import read_baseline

# Its dilated windows start at the wrong cell, which no rule explains.
KERNEL = """
import mutants
first = mutants.dilated_start_clamped
def pool(case, x):
    {}
    return first.forward(case, x)
pool.supports = {{"op": ["avg"], "rank": [1], "dtype": ["float32"]}}
"""
MENDED = "return plain.forward(case, x)"
ZEROS = "if case.dilation != (1,) and any(case.pads): return 0 * first.forward(case, x)"
OPTIONS = "--profile=quick", "--baseline=known.toml"


def gate(folder, change, *options):
    backend_file(folder, KERNEL.format(change))
    return in_process("run", "-b", "mine.py:pool", *OPTIONS, *options)


def entries(folder):
    return tomllib.loads((folder / "known.toml").read_text()).get("known", [])


RECORDED = {}


@pytest.fixture
def folder(here):
    if not RECORDED:
        assert gate(here, "", "--update-baseline").status == 0
        text = (here / "known.toml").read_text()
        assert text.count("[[known]]") == 1
        ours = '# Ours.\n[[known]]\nreason = "by design"  # Ask first.\n'
        RECORDED["known.toml"] = text.replace("[[known]]\n", ours)
        RECORDED["known.lock"] = (here / "known.lock").read_text()
    for name, text in RECORDED.items():
        (here / name).write_text(text)
    return here


def test_a_known_fault_stays_known_on_another_seed(folder):
    ran = gate(folder, "", "--seed=1")
    assert (ran.status, [finding["reason"] for finding in ran.failing]) == (0, ["by design"])


def test_a_second_fault_inside_the_region_is_red_and_an_update_keeps_what_people_wrote(folder):
    ran = gate(folder, ZEROS, "--junit=junit.xml")
    assert {finding["change"] for finding in ran.new} == {"was right", "was wrong in another way"}
    assert (ran.status, ran.new[0]["inside"]) == (1, [entries(folder)[0]["id"]])
    assert JUnitXml.fromfile(str(folder / "junit.xml")).failures == 2

    before = (folder / "known.toml").read_text()
    assert gate(folder, ZEROS, "--update-baseline").status == 0
    assert (folder / "known.toml").read_text().startswith(before.partition("region")[0])
    assert gate(folder, ZEROS, "--seed=2").status == 0


@pytest.mark.parametrize(
    "change",
    [
        "if case.ceil_mode: raise NotImplementedError",
        "pass\n    return first.forward(case, x)\n"
        "class pool:\n    supports = {'op': ['avg'], 'ceil_mode': [False]}\n"
        "    forward = first.forward\ndef unused(case, x):",
    ],
    ids=["by raising", "by declaring"],
)
def test_a_case_that_is_no_longer_supported_is_red(folder, change):
    source = KERNEL.format(change).replace(
        "pool.supports", "unused.supports" if "class" in change else "pool.supports"
    )
    backend_file(folder, source)
    ran = in_process("run", "-b", "mine.py:pool", *OPTIONS, "--rank=1", "--dtype=float32")
    (lost,) = (finding for finding in ran.failing if finding["kind"] == "unsupported")
    assert (ran.status, lost["change"], lost["case"]["ceil_mode"]) == (1, "was supported", True)


def test_an_entry_stays_when_the_kernel_starts_to_raise_on_everything(folder):
    ran = gate(folder, "raise ValueError('no')", "--update-baseline")
    assert (ran.report["fixed"], entries(folder)[0]["reason"]) == ([], "by design")


def test_an_entry_stays_while_any_of_its_cases_fails(folder):
    gate(folder, f"if case.cells < 6: {MENDED}", "--suite=regressions", "--update-baseline")
    assert [entry.get("reason") for entry in entries(folder)] == ["by design"]


def test_a_fixed_fault_is_reported_and_then_dropped_but_not_its_comments(folder):
    ran = gate(folder, MENDED, "--update-baseline")
    assert (ran.status, len(ran.report["fixed"]), entries(folder)) == (0, 1, [])
    assert "# Ours.\n# Ask first." in (folder / "known.toml").read_text()


def test_two_files_of_one_name_that_are_updated_at_once_lose_nothing(folder):
    for name, change in ("cpu", ""), ("gpu", "case = case.replace(divisor_override=None)"):
        (folder / name).mkdir()
        backend_file(folder / name, KERNEL.format(change))
    backend_file(folder, KERNEL.format(""))
    options = *OPTIONS, "--suite=regressions", "--update-baseline", "-j1"
    running = [
        subprocess.Popen([*COMMAND, "run", "-b", f"{name}/mine.py:pool", *options], cwd=folder)
        for name in ("cpu", "gpu")
    ]
    assert [process.wait() for process in running] == [0, 0]
    owners = {*read_baseline(folder / "known.toml").records}
    assert owners == {"mine.py:pool", "cpu/mine.py:pool", "gpu/mine.py:pool"}


def test_an_update_is_refused_if_the_same_part_has_changed_meanwhile(folder):
    edit = "t = open('known.toml').read(); open('known.toml', 'w').write(t.replace('by d', 'BY D'))"
    ran = gate(folder, f"if case.cells == 2: {edit}", "--suite=regressions", "--update-baseline")
    assert (ran.status, "changed during this run" in ran.err) == (2, True)
    assert entries(folder)[0]["reason"] == "BY Design"


def test_a_baseline_moves_with_its_project(folder, tmp_path_factory):
    backend_file(folder, KERNEL.format(""))
    moved = shutil.copytree(folder, tmp_path_factory.mktemp("checkout") / "project")
    gate = read_baseline(moved / "known.toml").record_for(parse_spec(f"{moved}/mine.py:pool"))
    assert (len(gate.faults), gate.is_locked) == (1, True)
    other = parse_spec(f"{folder}/mine.py:pool")
    assert not read_baseline(moved / "known.toml").record_for(other).is_locked


def test_a_baseline_as_people_save_it(folder):
    path, baseline = folder / "known.toml", RECORDED["known.toml"]
    clean = read_baseline(path).records
    typed = (
        baseline.replace("kinds = ", "Kinds = ").replace('"avg"', '"AVG"').replace("\n", "\r\n\r\n")
    )
    path.write_bytes(typed.replace("[[known]]", "[[Known]]").encode("utf-8-sig"))
    assert read_baseline(path).records == clean
    assert gate(folder, "", "--update-baseline").status == 0
    assert (read_baseline(path).records, b"# Ask first.\r\n" in path.read_bytes()) == (clean, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("witness =", "witnes =", "Did you mean 'witness'"),
        ('"dilation"', '"dilatoin"', "Did you mean 'dilation'"),
        ("kernel =", "kernal =", r"known\[0\]: witness: .*'kernel'"),
        ("[[known]]", "[[known]", "line"),
        ("[[known]]", "<<<<<<< HEAD\n[[known]]", "merge conflict"),
        ("mine.py:pool", "onnxruntim", "Did you mean 'onnxruntime'"),
        ("format = 4", "Format = 5", "version 5 is newer"),
        ('0": "', '0": "a 1:?! ', "damaged"),
    ],
)
def test_a_slip_in_a_baseline_is_named(folder, old, new, message):
    for name, text in RECORDED.items():
        (folder / name).write_text(text.replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_baseline(folder / "known.toml")


def test_a_lock_that_was_left_behind_shows_before_the_run(folder, monkeypatch):
    monkeypatch.setattr(update, "_WAIT_TO_START", 0.1)
    with SoftFileLock(folder / ".known.toml.lock"):
        ran = gate(folder, "open('called', 'w')", "--update-baseline")
    assert (ran.status, "delete" in ran.err, (folder / "called").exists()) == (2, True, False)
