"""Any strides, no access outside the arrays, and little memory beyond the output."""

import ctypes
import mmap
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from poolcheck import Case, kernels
from poolcheck.kernels import arrays, running, threads

CASES = [
    Case("max", (2, 3, 9, 37), kernel=(3, 3), stride=(2, 2), return_indices=True, gradient=True),
    Case("avg", (2, 40, 50, 60), kernel=(3, 2), pads=(1, 0, 1, 1), gradient=True),
    Case("adaptive_max", (3, 2, 5, 6, 7), "float16", output_size=(2, 3, 9), gradient=True),
]


def with_gaps(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def reversed_in_memory(array):
    return np.flip(np.flip(array).copy())


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "arrange", [with_gaps, reversed_in_memory, read_only, misaligned, np.asfortranarray]
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_any_strides(check, case, arrange):
    check(case, arrange)


def test_the_backward_pass_leaves_its_arguments_writable():
    x = np.ones((1, 1, 4), np.float32)
    values, indices = kernels.max_pool(x, 2, return_indices=True)
    kernels.max_pool_backward(x, values, 2, indices=indices)
    assert values.flags.writeable
    assert indices.flags.writeable


def between_guard_pages(array, at_end):
    """A copy, in the same layout, that touches a page which it would be fatal to read."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes if at_end else 0)
    copy = np.ndarray(array.shape, array.dtype, memory, start, array.strides)
    copy[...] = array
    return copy


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_is_touched_beside_input_output_and_scratch(
    monkeypatch, check, check_quantised, check_lp, lay_out, random_cases, at_end
):
    def guarded_empty(shape, dtype):
        return between_guard_pages(np.empty(shape, dtype), at_end)

    for module in (arrays, running):
        monkeypatch.setattr(module, "np", SimpleNamespace(**vars(np) | {"empty": guarded_empty}))
    for case in random_cases(seed=1, count=300):

        def guarded(array, layout=case.layout):
            return between_guard_pages(lay_out(array, layout), at_end)

        check(case, guarded)
        check_quantised(case, guarded)
        if case.op in ("avg", "global_avg"):
            check_lp(case, 2, guarded)


CALLS = {
    "max": lambda x: kernels.max_pool(x, 3, stride=2, pads=1),
    "indices": lambda x: kernels.max_pool(x, 3, stride=2, return_indices=True),
    "long avg": lambda x: kernels.avg_pool(x, 31, pads=15),
    "global": lambda x: kernels.global_avg_pool(x),
    "max backward": lambda x: kernels.max_pool_backward(x, x, 3, pads=1),
    "avg backward": lambda x: kernels.avg_pool_backward(x, x, 3, pads=1),
}


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "transposed"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", CALLS)
def test_extra_memory_is_a_few_planes(monkeypatch, lay_out, name, dtype, layout):
    monkeypatch.setattr(threads, "thread_count", 1)
    x = lay_out(np.zeros((1, 48, 300, 300), dtype), layout)
    CALLS[name](x)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        result = CALLS[name](x)
        output, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    del result
    assert peak - output < 12 * 300 * 300 * 4
