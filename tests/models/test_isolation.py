"""The limits on a library that reads or runs a model, with a fork and without one."""

import os
import re
from contextlib import closing
from functools import partial

import pytest

from poolcheck.models.isolation import Child, OverLimit

BACKTRACKS = partial(re.fullmatch, "(a+)+b", "a" * 64)
GROWS = partial(exec, "import time; held = b'x' * 2**29; time.sleep(60)")


@pytest.mark.parametrize("forks", [True, False])
def test_a_call_is_held_to_its_limits_and_the_next_still_works(forks):
    with closing(Child(forks=forks)) as child:
        with pytest.raises(OverLimit, match="more than 1 s"):
            child.call(BACKTRACKS, 1)
        with pytest.raises(ChildProcessError, match="crashes"):
            child.call(partial(os._exit, 9), 60)
        assert child.call(os.getppid, 60) == os.getpid()
    with (
        closing(Child(forks=forks, most_memory=2**28)) as child,
        pytest.raises(OverLimit, match="memory"),
    ):
        child.call(GROWS, 60)
