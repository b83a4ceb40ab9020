"""Threads give the same answers, and survive a fork."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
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
    kernels.lp_pool_backward(x, kernels.lp_pool(x, 3, 2.5), 3, 2.5)
    kernels.max_unpool(*kernels.max_pool(x, 2, return_indices=True), x.shape)
    kernels.avg_pool(x.astype(np.int8), 2, quantization=(1, 0, 2, 0))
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


def test_callers_on_several_threads_share_the_helpers(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", 3)

    def pools_rightly(seed):
        x = np.random.default_rng(seed).random((4, 16, 96, 96), np.float32)
        want = x.reshape(4, 16, 48, 2, 48, 2).max((3, 5))
        return all(np.array_equal(kernels.max_pool(x, 2, stride=2), want) for _ in range(100))

    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(pools_rightly, range(3)))


def test_a_bad_index_is_refused_whichever_thread_meets_it(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", 2)
    values = np.ones((1, 64, 4096), np.float32)
    for plane in range(0, 64, 7):
        indices = np.zeros(values.shape, np.int64)
        indices[0, plane, 9] = 8192
        with pytest.raises(ValueError, match="indices must lie in a plane"):
            kernels.max_unpool(values, indices, (1, 64, 8192))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_precompile_leaves_nothing_to_compile_and_a_forked_child_gets_its_own_threads():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()


FORKING_IN_THE_FIRST_CALL = """
import os, signal, threading, time
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from poolcheck import kernels

x, started = np.ones((1, 1, 8, 8), "f4"), threading.Event()
def first_call():
    with global_compiler_lock:  # As loading or compiling holds it, but for a known time.
        started.set()
        time.sleep(0.3)
    kernels.max_pool(x, 2)

threading.Thread(target=first_call).start()
started.wait()
children = []
for _ in range(3):  # The later ones fall in the call itself.
    if (child := os.fork()) == 0:
        signal.alarm(120)
        os._exit(int(kernels.max_pool(x, 2).sum() != 49))
    children.append(child)
    time.sleep(0.02)
assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_the_first_call_does_not_hang():
    command = [sys.executable, "-c", FORKING_IN_THE_FIRST_CALL]
    done = subprocess.run(command, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
