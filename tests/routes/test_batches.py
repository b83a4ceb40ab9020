"""Many pools in one model, when the compiler refuses some of them."""

import os

import pytest

from poolcheck import Case
from poolcheck.adapters.batching import Branch, in_groups
from poolcheck.adapters.child import ChildFailed, in_child
from poolcheck.adapters.routes.trial import rounded_up
from poolcheck.adapters.spec import parse_spec


def pool(op, rank, length):
    return Case(op, (1, 1, *[3] * (rank - 1), length), kernel=(2,) * rank)


def mixed(lengths):
    return [pool(op, rank, n) for n in lengths for op in ("max", "avg") for rank in (2, 3)]


def is_3d_average(case):
    return (case.op, case.rank) == ("avg", 3)


class Compiler:
    """It keeps the size of each model that it is given."""

    def __init__(self, refuses):
        self.refuses, self.sizes = refuses, []
        self.adapter = parse_spec("onnx-reference").adapter()
        exec(self.adapter.setup, self.adapter.names)

    def convert(self, branches):
        self.sizes.append(len(branches))
        if self.refuses([branch.case for branch in branches]):
            raise RuntimeError("no")

    def batched(self, cases):
        self.sizes.clear()
        groups = in_groups(self.convert, [Branch(self.adapter, case) for case in cases])
        return {branch.case for group, _ in groups for branch in group}


@pytest.mark.parametrize("place", range(1, 30, 7))
def test_one_refused_pool_costs_only_its_own_place(place):
    cases = [pool("max", 2, length) for length in range(3, 35)]
    compiler = Compiler(lambda model: cases[place] in model)
    compiler.adapter.refusals.note(cases[0], is_refused=False)
    compiler.adapter.refusals.note(cases[-1], is_refused=False)
    assert compiler.batched(cases) == set(cases) - {cases[place]}
    assert len(compiler.sizes) <= 8


def test_the_like_of_a_refused_pool_stays_out_of_later_batches():
    compiler = Compiler(lambda model: any(map(is_3d_average, model)))
    cases = mixed(range(3, 11))
    for case in set(cases) - compiler.batched(cases):  # A worker runs each of these alone.
        compiler.adapter.refusals.note(case, is_refused=is_3d_average(case))
    assert compiler.batched(cases) == {case for case in cases if not is_3d_average(case)}
    assert compiler.sizes == [24]


def test_a_wrong_guess_is_dropped_once_such_a_pool_has_compiled():
    refusals = Compiler(None).adapter.refusals
    refusals.note(pool("max", 2, 3), is_refused=False)
    refusals.note(pool("avg", 2, 3), is_refused=True)
    assert refusals.foresees(pool("avg", 2, 4))
    refusals.note(pool("avg", 2, 4), is_refused=False)
    assert not refusals.foresees(pool("avg", 2, 5))


def test_a_compiler_that_takes_no_batch_is_soon_left_alone():
    compiler = Compiler(lambda model: len(model) > 1)
    compiler.batched(mixed(range(3, 11)))
    assert len(compiler.sizes) <= 7


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only forks share the notes")
def test_a_worker_learns_what_an_earlier_one_met():
    refusals = Compiler(None).adapter.refusals
    refusals.share_with_forks()
    in_child(lambda: refusals.note(pool("avg", 3, 3), is_refused=True), 5)
    assert in_child(lambda: refusals.foresees(pool("avg", 3, 4)), 5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="elsewhere there is no child")
@pytest.mark.parametrize(
    ("function", "words"), [(lambda: os._exit(3), "dies"), (lambda: 1 / 0, "zero")]
)
def test_a_child_that_fails_says_how(function, words):
    with pytest.raises(ChildFailed, match=words):
        in_child(function, 5)


def test_a_measured_cost_is_rounded_so_that_runs_agree():
    assert [rounded_up(ms) for ms in (0.2, 1, 2.9, 3.1, 59, 101)] == [1, 1, 3, 10, 100, 300]
