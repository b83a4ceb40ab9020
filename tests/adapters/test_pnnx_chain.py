"""The pools of pnnx's own test, one after another in one model."""

import numpy as np
import pytest

from poolcheck import expected, suites
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.pnnx import Pnnx

STEPS = [case for case in suites.cases("upstream") if "pnnx" in case.name]


def through_pnnx(steps, target):
    """The last step's program, with the whole chain as its module."""
    adapter = Pnnx({"target": target})
    exec(adapter.setup, adapter.names)
    torch, x = adapter.names["torch"], steps[0].array()
    pools = [Branch(adapter, step).names["Pool"]() for step in steps]
    last = Branch(adapter, steps[-1])
    last.names.update(Pool=lambda: torch.nn.Sequential(*pools), examples=(torch.from_numpy(x),))
    last.pending = last.program.build
    return last(x)


def by_the_oracle(steps):
    result = expected(steps[0], "torch")
    for step in steps[1:]:
        assert result.values.shape == step.input_shape
        result = expected(step.replace(input=tuple(result.values.ravel().tolist())), "torch")
    return result


@pytest.mark.slow
def test_the_seven_max_pool3d_steps_as_one_model_at_full_size():
    got, want = through_pnnx(STEPS[:7], "python"), by_the_oracle(STEPS[:7])
    np.testing.assert_array_equal(got.values, want.values)
    np.testing.assert_array_equal(got.indices, want.indices)


def test_the_steps_that_ncnn_can_say_as_one_model_on_ncnn():
    got, want = through_pnnx(STEPS[:3], "ncnn"), by_the_oracle(STEPS[:3])
    np.testing.assert_array_equal(got.values, want.values)
