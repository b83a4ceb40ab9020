"""Where the gate cannot be sure, it is not green."""

import json
import os
import shutil
from pathlib import Path

import pytest
from driving import ROOT, case_file, in_process, line, poolcheck
from edited_kernel import BASELINE, NO_AVG, PADS_WITH_ZERO, entries, gate, kernel, record

from poolcheck.suites import search
from poolcheck.suites.profiles import PROFILES

pytestmark = pytest.mark.usefixtures("here")

# No rule explains it, and it needs nothing that a region can name, so its region is the whole op.
RARE = "if case.op == 'max' and x.shape[2] % 3 == 1 and x.size: return good(case, x) + 1000"
WITH_DILATION = "del pool.supports['dilation']; pool.supports['op'] = ['max']"
ONLY_MAX = "pool.supports['op'] = ['max']"


def test_a_region_excuses_no_case_that_was_not_offered():
    wrong = "if case.dilation != (1,): return np.full(case.output_shape, 77, 'f4')"
    record(RARE, after=ONLY_MAX)
    text = Path("known.toml").read_text()
    (region,) = {row for row in text.splitlines() if row.startswith("region")}
    Path("known.toml").write_text(text.replace(region, 'region = [["max"]]'))
    ran = gate(wrong, RARE, after=WITH_DILATION)
    assert (ran.status, {finding["change"] for finding in ran.new}) == (1, {"was not offered"})

    before = len(entries())
    assert "added k-pool" in record(wrong, RARE, after=WITH_DILATION).err
    assert (len(entries()) > before, gate(wrong, RARE, after=WITH_DILATION).status) == (True, 0)


def test_an_update_of_one_op_leaves_the_new_cases_of_another_to_be_checked():
    wider = "pool.supports['dtype'].append('float64')"
    wrong = "if case.op == 'avg' and x.dtype == 'f8': return good(case, x) + 1"
    record()
    record(wrong, after=wider, options=["--op=max"])
    assert gate(wrong, after=wider).status == 1


def test_a_gate_repeats_the_recorded_search_under_any_hypothesis(monkeypatch):
    record(RARE, options=["--seed=4", "--suite=search"])
    monkeypatch.setattr(search, "block", None)
    ran = gate(RARE)
    assert (ran.status, ran.report["seed"], ran.report["suites"]) == (0, 4, ["search"])
    assert "--update-baseline would add them" in ran.out
    assert gate(RARE.replace("1000", "2000")).status == 1


def test_a_hunt_that_meets_a_known_fault_outside_its_region_says_so(here):
    record(RARE, after=ONLY_MAX)
    text = Path("known.toml").read_text()
    (region,) = {row for row in text.splitlines() if row.startswith("region")}
    Path("known.toml").write_text(text.replace(region, 'region = [["max", "dilation"]]'))
    assert gate(RARE, after=ONLY_MAX).status == 0
    ran = gate(RARE, after=ONLY_MAX, options=["--seed=1"])
    said = " ".join(ran.out.split())
    assert (ran.status, "never recorded; it resembles the known fault" in said) == (1, True)
    assert entries()[0]["id"] in ran.new[0]["resembles"]


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ("k.py:pool@dialect=./rules.toml", 1),
        ("../{}/k.py:pool@dialect=../{}/rules.toml", 1),
        ("k.py:other@dialect=rules.toml", 2),
        ("k.py:pool", 2),
    ],
)
def test_another_spelling_finds_the_record_and_another_name_does_not(here, spec, status):
    Path("rules.toml").write_text('extends = "portable"')
    recorded = f"{kernel()}@dialect=rules.toml"
    in_process("run", "-b", recorded, "--suite=regressions", BASELINE, "--update-baseline")
    kernel(NO_AVG, after="other = pool")
    assert in_process("run", "-b", spec.format(here.name, here.name), BASELINE).status == status


def test_a_link_keeps_its_record_when_it_points_to_the_next_version():
    kernel(name="v1.py")
    kernel(NO_AVG, name="v2.py")
    Path("k.py").symlink_to("v1.py")
    in_process("run", "-b", "k.py:pool", "--suite=regressions", BASELINE, "--update-baseline")
    assert in_process("run", "-b", "k.py:pool", BASELINE).status == 0
    Path("k.py").unlink()
    Path("k.py").symlink_to("v2.py")
    assert in_process("run", "-b", "k.py:pool", BASELINE).status == 1


def test_recording_a_second_build_keeps_the_first_ones_record():
    for folder, body in ("avx2", PADS_WITH_ZERO), ("neon", ""):
        Path(folder).mkdir()
        spec = kernel(body, name=f"{folder}/k.py")
        in_process("run", "-b", spec, "--profile=quick", BASELINE, "--update-baseline")
        Path(f"{folder}/k.py").unlink()
    assert [entry["backend"] for entry in entries()] == ["avx2/k.py:pool"]
    assert in_process("run", "-b", kernel(PADS_WITH_ZERO, name="avx2/k.py"), BASELINE).status == 0


def test_entries_whose_pins_a_merge_has_lost_give_no_verdict():
    record(PADS_WITH_ZERO)
    Path("known.lock").write_text(json.dumps({"format": 4, "backends": {}}))
    ran = gate(PADS_WITH_ZERO)
    assert (ran.status, "has no pins for it" in ran.err) == (2, True)


def test_another_dialect_gives_no_verdict_until_a_whole_update():
    record()
    torch = "pool.dialect = 'torch'"
    ran = gate(after=torch)
    assert (ran.status, "pad_above_half was valid and is now refused" in ran.err) == (2, True)
    assert gate(after=torch, options=["--op=max", "--update-baseline"]).status == 2
    record(after=torch)
    assert gate(after=torch).status == 0


def test_a_rule_that_a_later_release_adds_is_no_change():
    record()
    lock = json.loads(Path("known.lock").read_text())
    del lock["backends"]["k.py:pool"]["dialect"]["overhang"]
    Path("known.lock").write_text(json.dumps(lock))
    assert gate().status == 0


def test_without_the_guards_that_were_recorded_there_is_no_verdict(here):
    record(options=["--suite=regressions"])
    ran = poolcheck(here, "run", "-b", "k.py:pool", BASELINE, env=os.environ | {"CC": "no-cc"})
    assert (ran.status, "is now not guarded" in ran.err, "no-cc" in ran.err) == (2, True, True)


@pytest.mark.slow
def test_a_slow_right_case_after_a_hang_is_pinned_as_right(here):
    cases = [line("max", [1] * length, 2) for length in (4, 5, 7)]
    options = ["--suite", case_file(here, *cases), "--timeout=1.5"]
    waits = "time.sleep({5: 3600, 7: 0.35}.get(x.shape[2], 0))"
    record(waits, options=options)
    assert gate(waits, "x = x + 100 * (x.shape[2] == 7)", options=options).status == 1


def test_a_deadlock_is_a_failure_if_only_seen_once():
    record()
    once = "if len(calls) == 30 and not os.path.exists('once'): open('once', 'w'); time.sleep(99)"
    ran = gate(once, options=["--timeout=0.5"])
    assert (ran.status, [finding["kind"] for finding in ran.new]) == (1, ["timeout"])


@pytest.mark.parametrize("body", ["if case.op == 'avg': time.sleep(99)", "time.sleep(0.05)"])
def test_minutes_that_end_before_the_pinned_cases_give_no_verdict(body):
    record()
    ran = gate(body, options=["--minutes=0.05"])
    assert (ran.status, "time ran out" in ran.err) == (2, True)


def test_minutes_that_end_before_any_case_of_an_op_give_no_verdict():
    spec = kernel("time.sleep(0.1)")
    ran = in_process("run", "-b", spec, "--suite=grid", "--minutes=0.05")
    assert (ran.status, ran.counts["fail"]) == (2, 0)


@pytest.mark.parametrize("command", [["replay"], ["run", "--suite"]])
def test_a_huge_argument_excuses_no_case_that_the_user_brought(here, command):
    cases = case_file(here, {"op": "max", "input_shape": [1, 1, 48000], "kernel": 2})
    spec = kernel("if x.shape[2] > 40000: raise IndexError('out of range')")
    ran = in_process(*command, cases, "-b", spec)
    assert (ran.status, [finding["kind"] for finding in ran.failing]) == (1, ["rejects-valid"])
    Path("report.json").rename("red.json")
    assert in_process("replay", "red.json").status == 1


def test_minutes_that_end_before_the_users_own_cases_give_no_verdict(here):
    cases = case_file(here, *(line(op, [n], 1) for n in range(60) for op in ("max", "avg")))
    ran = in_process("run", "-b", kernel("time.sleep(0.05)"), "--suite", cases, "--minutes=0.04")
    assert (ran.status, ran.counts["fail"]) == (2, 0)


def test_a_record_of_one_file_is_repeated_until_a_profile_asks_for_more(here):
    options = "--suite", case_file(here, line("max", [1, 2], 2)), "--update-baseline"
    assert gate(PADS_WITH_ZERO, options=options).status == 0
    assert gate(PADS_WITH_ZERO).status == 0
    assert gate(PADS_WITH_ZERO, options=["--profile=quick", "--no-shrink"]).status == 1


def test_an_entry_stays_while_a_case_of_its_kind_fails_inside_anothers_region(here):
    cases = [line("max", [1, 2], 1), {"op": "max", "input_shape": [1, 3, 2], "kernel": 1}]
    options = ["--suite", case_file(here, *cases)]
    wrong = "return good(case, x) + 1000"
    record("if x.shape[1] > 1: raise KeyError", wrong, options=options)
    record("if x.shape[1] > 2: raise KeyError", wrong, options=options)
    assert sorted(entry["kinds"] for entry in entries()) == [["rejects-valid"], ["value"]]


def test_a_kernel_that_can_no_longer_be_traced_gives_no_verdict(here, monkeypatch):
    shutil.copy(ROOT / "cli/starters/kernel.c", here)
    source = Path("kernel.c").read_text()
    run = "run", "-b", "kernel.c", BASELINE, "--suite=guided"
    monkeypatch.setitem(PROFILES, "default", PROFILES["default"]._replace(guided=200))
    assert in_process(*run, "--update-baseline").status == 0
    assert in_process(*run).status == 0
    Path("kernel.c").write_text(f"#ifndef __OPTIMIZE__\n#error\n#endif\n{source}")
    ran = in_process(*run)
    assert (ran.status, "new paths" in ran.err) == (2, True)
