"""Ways in which a gate can be green when it should be red, or red when it should be green."""

import shutil
from pathlib import Path

import pytest
from driving import DATA, ROOT, case_file, in_process, line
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
from poolcheck.runner import answers
from poolcheck.suites.profiles import PROFILES, Profile

pytestmark = pytest.mark.usefixtures("here")


def test_a_crash_at_one_length_excuses_none_at_another():
    record(at_7 := "if case.op == 'max' and x.shape[2] == 7: os.abort()")
    assert gate(at_7, options=["--seed=3"]).status == 0
    ran = gate("if case.op == 'max': os.abort()")
    assert (ran.status, ran.report["backends"][0]["skipped"]) == (1, 0)


def test_a_stale_cache_excuses_no_other_order_dependent_failure(monkeypatch):
    monkeypatch.setitem(PROFILES, "quick", PROFILES["quick"]._replace(seconds=30))  # Its real one.
    stale = (
        "if case.op == 'avg' and x.size and case.output_shape:",
        "    if cache.setdefault(case.kernel, case.stride) != case.stride:",
        "        return good(case, x) + 1",
    )
    record(*stale)
    assert [len(entry["earlier"]) for entry in entries()] == [1]
    assert gate(*stale, options=["--seed=3"]).status == 0
    assert gate(*stale, options=["--op=avg"]).status == 0
    assert gate("if len(calls) > 50: x = x + 1", *stale).status == 1


def test_a_crash_after_so_many_calls_is_pinned_like_any_other():
    record(at_40 := "if len(calls) > 40: os.abort()")
    assert (gate(at_40).status, gate("if len(calls) > 30: os.abort()").status) == (0, 1)


def test_a_format_1_entry_excuses_only_its_own_kind_and_rule(here):
    shutil.copytree(DATA / "formats/gate-1", here, dirs_exist_ok=True)
    shutil.copy(ROOT / "benchmarks/plain_pool.py", here)
    source = Path("kernel.py").read_text()
    run = "run", "-b", "kernel.py:pool", BASELINE, "--op=avg", "--rank=1", "--dtype=float32"
    assert in_process(*run).status == 0
    Path("kernel.py").write_text(source.replace("return y + 1 if", "return y * 0 - 7 if True or"))
    assert in_process(*run).status == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("now", "body"),
    [
        (f"{SLOW}; pool.supports['dtype'] = ['float32', 'float64']", ALSO_RELU),
        ("", ALSO_RELU),
        (f"{SLOW}; pool.supports['layout'] = ['contiguous']", ""),
    ],
)
def test_a_slow_backends_pins_run_whatever_it_offers_or_costs(now, body):
    record(PADS_WITH_ZERO, after=SLOW)
    assert gate(body, PADS_WITH_ZERO, after=now).status == 1


@pytest.mark.parametrize("edit", [ALSO_RELU, NO_AVG])
def test_replay_compare_and_assert_conforms_fail_what_run_fails(edit):
    record(PADS_WITH_ZERO)
    assert gate(edit, PADS_WITH_ZERO).status == 1
    Path("report.json").rename("red.json")
    assert in_process("replay", "red.json", BASELINE).status == 1
    old = kernel(PADS_WITH_ZERO, name="old.py")
    assert in_process("compare", old, "k.py:pool", BASELINE).status == 1
    with pytest.raises(AssertionError):
        poolcheck.assert_conforms("k.py:pool", baseline="known.toml")


def test_a_kernel_that_is_wrong_at_batch_1_fails_each_such_case():
    spec = kernel("if len(x) == 1 and x.size: return np.full(case.output_shape, 77, 'f4')")
    ran = in_process("run", "-b", spec, "--suite=search", "--no-shrink")
    coverage = ran.report["backends"][0]["coverage"]
    assert ran.counts["fail"] + ran.counts["unspecified"] >= (
        sum(ran.counts.values()) - coverage["batch"] - coverage["empty batch"]
    )


def test_a_large_answer_to_a_small_case_is_judged_as_it_is(here):
    cases = case_file(
        here, {"op": "adaptive_avg", "input_shape": [1, 512, 1, 1], "output_size": 14}
    )
    Path("k.py").write_text("def pool(case, x): return x.repeat(14, 2).repeat(14, 3)")
    assert in_process("replay", cases, "-b", "k.py:pool").outcomes == ["pass"]


@pytest.mark.parametrize("stall", ["os.kill(os.getpid(), signal.SIGKILL)", "sum(range(10**11))"])
def test_a_stall_that_does_not_recur_is_noted_and_never_recorded(stall):
    once = f"if len(calls) == 30 and not os.path.exists('once'): open('once', 'w'); {stall}"
    ran = record(once, options=["--timeout=0.5"])
    assert (entries(), ran.counts["fail"]) == ([], 0)
    assert any("machine" in note for note in ran.report["backends"][0]["notes"])


def test_a_fault_signal_is_a_failure_if_only_seen_once():
    spec = kernel(
        "if len(calls) == 30 and not os.path.exists('once'): open('once', 'w'); os.abort()"
    )
    ran = in_process("run", "-b", spec, "--profile=quick")
    assert (ran.status, [finding["confirmed"] for finding in ran.failing]) == (1, [False])


def test_summing_in_another_order_moves_no_pin():
    def counts_pads(order, dtype):
        total = f"windows(case, x.astype({dtype}))[..., ::{order}].cumsum(3)[..., -1]"
        return f"if case.op == 'avg': return ({total} / case.kernel[0]).astype(x.dtype)"

    record(counts_pads(1, "'f4'"))
    assert [gate(counts_pads(*way)).status for way in ((-1, "'f4'"), (1, "'f8'"))] == [0, 0]


def test_an_unwritten_output_is_steady_and_hides_no_crash():
    unwritten = (
        "y = good(case, x); out = np.empty_like(y); out[:, :8] = y[:, :8]",
        "return out",
    )
    record(*unwritten)
    assert gate("x = np.array([x, x])[0]", *unwritten).status == 0
    assert gate("if x.shape[1] > 8: os.abort()", *unwritten).status == 1


def test_a_known_fault_may_show_on_a_case_that_was_unsupported():
    record("if case.pads[0] != case.pads[1]: raise NotImplementedError", PADS_WITH_ZERO)
    assert gate(PADS_WITH_ZERO).status == 0


@pytest.mark.slow
def test_the_profile_is_the_one_that_was_recorded_and_a_smaller_one_drops_no_pin():
    record(PADS_WITH_ZERO)
    assert gate(PADS_WITH_ZERO).report["profile"] == "quick"
    record(PADS_WITH_ZERO, options=["--profile=default"])
    runs = [
        gate(PADS_WITH_ZERO, options=["--suite=grid", *more]) for more in ([], ["--profile=quick"])
    ]
    assert (runs[0].report["profile"], runs[0].counts) == ("default", runs[1].counts)


def test_flags_that_leave_pins_out_make_the_verdict_partial():
    record()
    for flag in "--suite=search", "--op=max":
        assert "partial" in gate(options=[flag]).out.splitlines()[0]
    assert "partial" not in gate().out


def test_strict_fails_a_known_fault_that_passes_and_reports_tell_what_was_mended():
    record(PADS_WITH_ZERO)
    assert (gate().status, gate(options=["--strict"]).status) == (0, 1)
    assert gate(PADS_WITH_ZERO, options=["--strict"]).status == 0
    ran = gate("if x.shape[1] == 1: return good(case, x, 0)")
    (finding,) = ran.failing
    assert (ran.status, ran.report["fixed"], "partly fixed" in ran.out) == (0, [], True)
    assert finding["mended"] == ran.report["backends"][0]["mended"] > 0


def test_only_a_person_can_excuse_a_pinned_case():
    racy = "if case.op == 'max' and os.urandom(1)[0] < 64: return good(case, x) + 1"
    record(racy)
    assert not any("flaky" in entry for entry in entries())
    assert gate(racy).status == 1
    entry = 'id = "race"\nbackend = "k.py:pool"\nflaky = true\nregion = ["max"]\n'
    entry += 'kinds = ["value", "nondeterministic"]\n'
    entry += 'witness = {op = "max", input_shape = [1, 1, 1], kernel = 1}\n'
    Path("known.toml").write_text(f"format = 4\npinned = true\n[[known]]\n{entry}")
    ran = gate(racy)
    assert (ran.status, "excused" in ran.out.splitlines()[0]) == (0, True)
    assert gate(racy.replace("'max'", "'avg'")).status == 1


def test_a_backward_pass_that_is_missing_hides_no_wrong_forward_answer(here):
    after = "def backward(case, x, grad): raise NotImplementedError\npool.backward = backward"
    cases = case_file(here, *(line("max", [x], 2, pads=1, gradient=True) for x in (-1, 1)))
    ran = in_process("replay", cases, "-b", kernel(PADS_WITH_ZERO, after=after))
    assert ran.outcomes == ["fail", "unsupported"]


def test_pinned_cases_that_cannot_run_give_no_verdict(monkeypatch):
    record(at_7 := "if x.shape[2] == 7: os.abort()")
    text = Path("known.toml").read_text().replace("[[known]]", "[[known]]\nflaky = true")
    Path("known.toml").write_text(text)
    monkeypatch.setattr(answers, "OTHER_DEATH_BUDGET", 0.1)
    assert gate(at_7).status == 0
    ran = gate("if x.size and x.shape[2] > 3 and case.output_shape: os.abort()")
    assert (ran.status, "pinned cases did not run" in ran.err) == (2, True)


def test_pinned_crashes_may_be_sampled_and_the_run_says_so(monkeypatch):
    record(at_7 := "if x.shape[2] == 7: os.abort()")
    monkeypatch.setattr(answers, "PINNED_DEATH_BUDGET", 0.03)
    ran = gate(at_7)
    assert (ran.status, ran.report["fixed"]) == (0, [])
    assert any("known to crash" in note for note in ran.report["backends"][0]["notes"])


def test_a_block_that_is_drawn_otherwise_gives_no_verdict():
    record()
    lock = Path("known.lock")
    lock.write_text(lock.read_text().replace('"grid max 0": "', '"grid max 0": "0'))
    assert gate().status == 2
    record()
    assert gate().status == 0
    assert '"grid max 0"' in lock.read_text()


def test_a_new_op_is_gated_at_once():
    record(after="pool.supports['op'] = ['max']")
    assert gate("if case.op == 'avg': return good(case, x) + 1").status == 1


def test_a_huge_case_that_was_right_may_not_be_refused(monkeypatch):
    monkeypatch.setitem(PROFILES, "quick", Profile(1, 0, 0, 8, 1, 0))
    record()
    refuses = "if case.stride[0] > 32767: raise ValueError('too long')"
    assert in_process("run", "-b", kernel(refuses), "--profile=quick").status == 0
    assert gate(refuses).status == 1
