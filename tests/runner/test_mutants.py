"""Wrong kernels are caught, and diagnosed; right ones are not blamed."""

import math

import mutants
import pytest
from driving import backend_file, poolcheck, slow_after
from mutation import AT_ONCE, failing_findings
from right_kernels import RIGHT

from poolcheck.runner.plan import Plan

DIAGNOSED = {
    "keeps_last_window": "keeps-last-window",
    "same_ignores_dilation": "same-ignores-dilation",
    "counts_overhang": "counts-overhang",
    "starts_from_lowest_float": "starts-from-lowest-float32",
    "float64_through_float32": "through-float32",
    "whole_tensor_indices": "whole-tensor-indices",
    "gradient_overwrites": "gradient-overwrites",
}
KINDS = {
    "row_tail_unwritten": "value",
    "half_returns_float32": "dtype",
    "uses_input_as_scratch": "input-modified",
    "accepts_negative_pads": "accepts-invalid",
    "refuses_empty_batch": "rejects-valid",
    "stride_0_divides_by_zero": "crash",
    "racy_last_cell": "nondeterministic",
}


IN_CI = 1


@pytest.fixture(scope="module")
def found():
    """Those that CI runs share one run."""
    plan = Plan(profile="quick")
    names = [name for group in (DIAGNOSED, KINDS, RIGHT) for name in list(group)[:IN_CI]]
    together = failing_findings(names, plan)
    return lambda name: (together if name in names else failing_findings([name], plan))[name]


def test_there_are_enough_of_both():
    assert (len(mutants.WRONG) >= 93, len(RIGHT) >= 11) == (True, True)


@pytest.mark.parametrize("name", slow_after(IN_CI, DIAGNOSED))
def test_the_cause_is_named_with_a_small_witness(found, name):
    (finding,) = found(name)
    assert (finding.rule, finding.case.cells <= 8) == (DIAGNOSED[name], True)


@pytest.mark.parametrize("name", slow_after(IN_CI, KINDS))
def test_the_kind_is_right(found, name):
    assert KINDS[name] in {kind for finding in found(name) for kind in finding.kinds}


@pytest.mark.parametrize("name", list(RIGHT)[:IN_CI])
def test_a_right_kernel_is_not_blamed(found, name):
    assert found(name) == []


@pytest.mark.slow
def test_a_frequent_fault_does_not_hide_a_rare_one_and_ids_hold_across_seeds(tmp_path):
    spec = backend_file(
        tmp_path,
        """
def pool(case, x):
    y = plain.forward(case.replace(count_include_pad=True), x)
    if case.rank == 3 and case.dtype == "float64":
        y += 1
    return y
pool.supports = {"op": ["avg"]}
""",
    )
    runs = [
        poolcheck(tmp_path, "run", "-b", spec, "--profile=quick", f"--seed={n}") for n in (1, 2)
    ]
    frequent, rare = sorted(runs[0].failing, key=lambda finding: -finding["count"])
    assert frequent["rule"] == "counts-pads"
    assert {"3D", "float64"} <= set(rare["triggers"])
    assert (math.prod(rare["case"]["input_shape"]), rare["rule"]) == (1, "")
    assert rare["cause"]
    assert {f["id"] for f in runs[0].failing} == {f["id"] for f in runs[1].failing}


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, len(mutants.WRONG), AT_ONCE))
def test_every_wrong_kernel_is_caught(first):
    """Most need only `quick`, whose cases the default run has too."""
    missed = list(mutants.WRONG)[first : first + AT_ONCE]
    for profile in "quick", "default":
        found = failing_findings(missed, Plan(profile=profile, shrinks=False))
        if not (missed := [name for name in missed if not found[name]]):
            break
    assert missed == []


@pytest.mark.slow
def test_the_default_run_blames_no_right_kernel():
    assert failing_findings(list(RIGHT), Plan()) == {name: [] for name in RIGHT}
