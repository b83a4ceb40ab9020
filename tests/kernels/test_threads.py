"""Threads give the same answers, and survive a fork."""

import os
import subprocess
import sys
import threading

import pytest

from poolcheck import Case, kernels
from poolcheck.kernels import threads

FORKING = """
import os, threading
import numpy as np
from poolcheck import kernels

kernels.precompile()
assert threading.active_count() == 1

from numba.core import event
x = np.ones((8, 8, 200, 200), np.float32)
kernels.set_num_threads(2)
with event.install_recorder("numba:compile") as compiling:
    kernels.avg_pool(x, 3)
    kernels.max_pool_backward(x, x, 3, pads=1)
assert not compiling.buffer
assert threading.active_count() == 2

if (child := os.fork()) == 0:
    right = (kernels.avg_pool(x, 3) == 1).all() and threading.active_count() == 2
    os._exit(0 if right else 1)
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize(
    "case",
    [
        Case("max", (3, 37, 90, 131), kernel=(3, 3), return_indices=True, gradient=True),
        Case("avg", (1, 1, 1_000_003), kernel=(5,), stride=(2,), pads=(2, 2), gradient=True),
        Case("avg", (1, 24, 200, 201), kernel=(2, 2), layout="channels_last", gradient=True),
    ],
    ids=["planes", "one row", "one image"],
)
def test_several_threads_conform(monkeypatch, check, programs, case):
    monkeypatch.setattr(threads, "thread_count", 1)
    kernels.set_num_threads(3)
    check(case)
    assert programs[0].threads >= 3
    assert any(each.name.startswith("poolcheck-kernels") for each in threading.enumerate())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_precompile_leaves_nothing_to_compile_and_a_forked_child_gets_its_own_threads():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
