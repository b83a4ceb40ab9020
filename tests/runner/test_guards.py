"""A stray access shows in its own call."""

import os

import numpy as np
import pytest
from driving import backend_file, case_file, in_process, line, poolcheck

import poolcheck as api

KERNEL = """
import ctypes, poolcheck
def pool(case, x):
    y = {}(x.shape, x.dtype)
    y[...] = x
    if case.op == "avg":
        {}
    return y
"""
ADDS = "np.lib.stride_tricks.as_strided(y.ravel(), [y.size + 1])[-1:] += 1"
CASES = line("max", [1, 2], 1), line("avg", [1, 2], 1), line("max", [3], 1)


@pytest.mark.parametrize(
    ("allocation", "access", "told"),
    [
        ("np.empty", "ctypes.string_at(x.ctypes.data, x.nbytes + 1)", "reads past the end"),
        ("np.empty", "ctypes.string_at(x.ctypes.data - 1, 1)", "reads before the start"),
        ("poolcheck.empty", "ctypes.memset(y.ctypes.data + y.nbytes, 0, 1)", "writes past the end"),
        ("np.zeros", ADDS, "writes past the end"),
        ("poolcheck.empty", ADDS, "past the end"),
        ("np.zeros", "ctypes.memset(y.ctypes.data + y.nbytes, 0, 1)", "writes past the end"),
        ("np.empty", "ctypes.memset(y.ctypes.data - 8, 0, 1)", "writes before the start"),
    ],
)
def test_it_fails_its_own_case_and_no_other(here, allocation, access, told):
    spec = backend_file(here, KERNEL.format(allocation, access))
    ran = in_process("replay", case_file(here, *CASES), "-b", spec, "--no-shrink")
    assert ran.outcomes == ["pass", "fail", "pass"]
    assert [(f["kind"], told in f["detail"]) for f in ran.failing] == [("crash", True)]


def test_without_a_compiler_the_run_says_so_and_our_own_buffers_are_still_fenced(tmp_path):
    access = "ctypes.memset(y.ctypes.data + y.nbytes, 0, 1)"
    spec = backend_file(tmp_path, KERNEL.format("poolcheck.empty", access))
    env = os.environ | {"CC": "no-such-compiler"}
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, *CASES), "-b", spec, env=env)
    assert (ran.outcomes, "no-such-compiler" in ran.out) == (["pass", "fail", "pass"], True)


def test_a_buffer_is_poisoned_and_stays_its_owners():
    first = api.empty((2, 3), "float32")
    assert (first > 1e30).all()
    first[...] = 1
    view, first = first[1], None
    assert (api.empty(6, np.int8) == 123).all() and (view == 1).all()
    assert api.empty((0, 2), "bfloat16").shape == (0, 2)


def test_a_backend_may_print_in_any_locale(here, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    spec = backend_file(here, KERNEL.format("np.empty", "print('\\u2713')"))
    assert in_process("replay", case_file(here, *CASES), "-b", spec).status == 0


@pytest.mark.parametrize("size", [24, 5000])
@pytest.mark.parametrize("then", ["libc.free(block)", "pass"])
def test_a_write_past_a_block_of_malloc_is_found(here, size, then):
    start = "libc = ctypes.CDLL(None); libc.malloc.restype = ctypes.POINTER(ctypes.c_char)"
    access = f"{start}; block = libc.malloc({size}); block[{size}] = 1; {then}"
    spec = backend_file(here, KERNEL.format("np.empty", access))
    ran = in_process("replay", case_file(here, *CASES), "-b", spec, "--no-shrink")
    assert ran.outcomes == ["pass", "fail", "pass"]
    assert f"writes past the end of a buffer of {size} bytes" in ran.failing[0]["detail"]
