"""What an update records, and under which names it is found again."""

import warnings
from pathlib import Path

import pytest
from driving import case_file, in_process, line
from driving import poolcheck as in_another_process
from edited_kernel import (
    ALSO_RELU,
    BASELINE,
    NO_AVG,
    PADS_WITH_ZERO,
    SLOW,
    entries,
    gate,
    kernel,
    record,
)

import poolcheck
from poolcheck.adapters.spec import parse_spec
from poolcheck.adapters.user import load_object
from poolcheck.runner.gate.baseline import Baseline, Record

pytestmark = pytest.mark.usefixtures("here")


def test_an_update_of_one_suite_keeps_an_entry_that_another_still_needs():
    record(PADS_WITH_ZERO, after=SLOW)
    partly = "if x.shape[1] > 1: return good(case, x, 0)"
    record(partly, after=SLOW, options=["--suite=regressions"])
    assert (len(entries()), gate(partly, after=SLOW).status) == (1, 0)


def test_an_instance_has_the_name_that_it_has_on_the_command_line():
    after = "class Pool:\n    forward, supports = staticmethod(pool), pool.supports\nmine = Pool()"
    spec = kernel(PADS_WITH_ZERO, after=after, name="instance.py").replace("pool", "mine")
    assert in_process("run", "-b", spec, BASELINE, "--update-baseline").status == 0
    with warnings.catch_warnings(action="error"):
        poolcheck.assert_conforms(load_object(spec), baseline="known.toml")


def test_a_renamed_file_has_no_record_until_it_is_renamed_in_the_baseline():
    record()
    other = kernel(NO_AVG, name="other.py")
    ran = in_process("run", "-b", other, BASELINE)
    assert (ran.status, "no record of other.py:pool. It has records of k.py" in ran.err) == (2, 1)
    for path in map(Path, ("known.toml", "known.lock")):
        path.write_text(path.read_text().replace("k.py:pool", "other.py:pool"))
    assert in_process("run", "-b", other, BASELINE).status == 1


def test_a_missing_lock_file_is_an_error():
    record()
    Path("known.lock").unlink()
    ran = gate()
    assert (ran.status, "known.lock" in ran.err) == (2, True)


def test_an_update_says_what_moved_and_warns_of_an_op_without_output():
    record(PADS_WITH_ZERO)
    said = record("if case.op == 'avg': raise ValueError('no')").err
    for words in "removed k-pool-pads-with-zero", "no longer failed", "avg never gave an output":
        assert words in said


def test_a_case_file_keeps_its_pins_under_another_path_and_after_a_replay(here):
    case_file(here, line("max", [-1, -2, -3, -4], 2, pads=1))
    in_process("replay", "cases.jsonl", "-b", kernel(PADS_WITH_ZERO), BASELINE, "--update-baseline")
    assert gate(PADS_WITH_ZERO, options=["--suite=./cases.jsonl"]).status == 0
    assert gate(ALSO_RELU, options=["--suite=./cases.jsonl"]).status == 1


def test_a_narrowed_update_accepts_nothing_outside_what_was_asked_for():
    record()
    record(after=(only_max := "pool.supports['op'] = ['max']"), options=["--op=max"])
    assert gate(after=only_max).status == 1


def test_two_commands_are_two_backends():
    baseline = Baseline(Path("known.toml"), records={"exec:python3 a/k.py": Record()})
    own, other = (parse_spec(f"exec:python3 {d}/k.py", must_exist=False) for d in "ab")
    assert (baseline.names_of(own), baseline.names_of(other)) == (["exec:python3 a/k.py"], [])


@pytest.mark.slow
def test_an_update_pins_every_hang_of_a_task(here):
    cases = case_file(here, line("max", [1, 2], 2), line("avg", [1, 2], 2), line("max", [1], 1))
    options = ["--suite", cases, "--timeout=0.5"]
    record(hangs := "if case.kernel == (2,): time.sleep(60)", options=options)
    assert gate(hangs, options=options).status == 0


def test_a_rename_in_the_entries_alone_is_an_error():
    record(PADS_WITH_ZERO)
    Path("k.py").rename("new.py")
    Path("known.toml").write_text(Path("known.toml").read_text().replace("k.py", "new.py"))
    assert in_process("run", "-b", "new.py:pool", BASELINE).status == 2


def test_a_stored_case_with_nan_keeps_its_pin_across_processes(here):
    cases = case_file(here, line("avg", [1, "nan", 2], 1))
    update = "run", "-b", kernel(), "--suite", cases, BASELINE, "--update-baseline", "--jobs=2"
    assert in_another_process(here, *update).status == 0
    assert '"nan"' in (here / "known.lock").read_text()


def test_a_second_kind_of_cpu_adds_its_answers_to_the_pins():
    on_the_second = "if case.op == 'max' and any(case.pads): raise KeyError"
    record(PADS_WITH_ZERO)
    assert gate(on_the_second).status == 1
    record(on_the_second, options=["--keep-answers"])
    record(options=["--keep-answers"])  # A third has no fault.
    assert [gate(body).status for body in (PADS_WITH_ZERO, on_the_second, ALSO_RELU)] == [0, 0, 1]


@pytest.mark.slow
def test_a_cpu_without_the_fault_passes_strict():
    record(PADS_WITH_ZERO)
    record(options=["--keep-answers"])
    assert [gate(body, options=["--strict"]).status for body in (PADS_WITH_ZERO, "")] == [0, 0]


@pytest.mark.slow
def test_a_cpu_that_lacks_a_case_excuses_no_other_answer_to_it():
    lacking = "if case.op == 'max': raise NotImplementedError"
    record(PADS_WITH_ZERO)
    record(lacking, options=["--keep-answers"])
    assert [gate(body).status for body in (PADS_WITH_ZERO, lacking, ALSO_RELU)] == [0, 0, 1]


@pytest.mark.slow
def test_a_second_cpu_may_offer_less_and_have_a_fault_of_its_own():
    more = "pool.supports['dtype'].append('float64')"
    crashes = "if any(case.pads) and x.shape[1] == 16: os.abort()"
    record(PADS_WITH_ZERO, after=more)
    record(crashes, options=["--keep-answers"])
    assert [gate(PADS_WITH_ZERO, after=more).status, gate(crashes).status] == [0, 0]
    assert gate(ALSO_RELU, after=more).status == 1


@pytest.mark.slow
def test_a_slow_first_call_after_a_hang_is_not_pinned_as_one(here):
    cases = [line("max", [1, 2], 2), line("max", [1], 1), line("max", [1, 2, 3], 3)]
    options = ["--suite", case_file(here, *cases), "--timeout=1.5"]
    compiles = "if len(calls) == 1: time.sleep(0.5)"
    hangs = "if case.kernel == (1,): time.sleep(60)"
    record(compiles, hangs, options=options)
    wrong = "if case.kernel == (3,): return good(case, x) + 1"
    assert gate(compiles, hangs, wrong, options=options).status == 1


def test_a_known_hang_does_not_excuse_one_on_a_case_that_was_unsupported(here):
    cases = [{"op": "max", "input_shape": [batch, 1, 4], "kernel": 1} for batch in (1, 2, 3)]
    options = ["--suite", case_file(here, *cases), "--timeout=0.3"]
    record("if len(x) > 1: raise NotImplementedError", "time.sleep(60)", options=options)
    assert gate("time.sleep(60)", options=options).status == 1


def test_compare_keeps_the_old_sides_pins_where_the_baseline_has_none(here):
    record(PADS_WITH_ZERO, options=["--suite", case_file(here, line("max", [1, 2], 2))])
    old = kernel(PADS_WITH_ZERO, name="old.py")
    new = kernel("return good(case, x, 0) + 1000 * (any(case.pads) and (x < 0).any())")
    padded = case_file(here, line("max", [-1, -2], 2, pads=1))
    assert in_process("compare", old, new, "--suite", padded, BASELINE).status == 1


def test_an_update_does_not_file_another_error_under_a_known_refusal():
    known = "if case.stride == (2,) and case.output_shape: raise KeyError('no such stride')"
    other = "if x.shape[1] > 1 and case.output_shape: raise TypeError('one channel only')"
    record(known)
    (before,) = entries()
    record(other, known)
    assert before in entries()
    assert any("one channel only" in entry["cause"] for entry in entries())
