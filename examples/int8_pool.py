"""int8_pool.c as a backend, through ctypes.

cc -shared -fPIC -o examples/libint8_pool.so examples/int8_pool.c
poolcheck run -b examples/int8_pool.py:pool
"""

import ctypes
from pathlib import Path

import numpy as np

import poolcheck

library = ctypes.CDLL(str(Path(__file__).with_name("libint8_pool.so")))
KERNELS = {"max": library.max_pool_s8, "avg": library.average_pool_s8}
for kernel in KERNELS.values():
    kernel.argtypes = [np.ctypeslib.ndpointer(kind, flags="C") for kind in ("i4", "i1", "i1")]
    kernel.restype = None


def size_and_pad(length, kernel, stride, auto_pad):
    """The work of TFLite's Prepare step."""
    if min(kernel, stride) < 1:
        raise ValueError("the filter and the stride must be positive")
    size = (length - (kernel if auto_pad == "VALID" else 1)) // stride + 1
    if size < 1:
        raise ValueError("no window fits")
    return size, max(0, (size - 1) * stride + kernel - length) // 2


def pool(case, x):
    scale, zero_point, output_scale, output_zero_point = case.quantization
    if (scale, zero_point) != (output_scale, output_zero_point):
        raise poolcheck.Unsupported("the output keeps the input's scale and zero point")
    batch, channels, *lengths = x.shape
    axes = zip(lengths, case.kernel, case.stride, strict=True)
    sizes, pads = zip(*(size_and_pad(*axis, case.auto_pad) for axis in axes), strict=True)
    params = [batch, channels, *lengths, *sizes, *case.kernel, *case.stride, *pads]
    image = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    output = np.empty((batch, *sizes, channels), np.int8)
    KERNELS[case.op](np.array(params, np.int32), image, output)
    return output.transpose(0, 3, 1, 2)


pool.supports = {
    "op": ["max", "avg"],
    "rank": [2],
    "dtype": ["int8"],
    "quantization": [True],
    "auto_pad": ["SAME_UPPER", "VALID"],
    "pads": [0],
    "dilation": [1],
    "ceil_mode": [False],
    "count_include_pad": [False],
    "divisor_override": [False],
    "return_indices": [False],
}
