"""A backend written for release 0.3.0, which recorded the baseline beside it."""

import numpy as np


def pool(case, x):
    """It counts the pads, whatever the case says."""
    (kernel,), (stride,) = case.kernel, case.stride
    padded = np.pad(x, [(0, 0), (0, 0), case.pads])
    y = np.lib.stride_tricks.sliding_window_view(padded, kernel, 2)[:, :, ::stride].mean(3)
    y = y + 0  # An edit.
    return y


pool.supports = {
    "op": ["avg"],
    "rank": [1],
    "dtype": ["float32"],
    "kernel": [1, 2, 3, 4],
    "dilation": [1],
    "ceil_mode": [False],
    "auto_pad": ["NOTSET"],
    "divisor_override": [False],
}
pool.requires, pool.limit, pool.milliseconds = ["not invalid", "not empty window"], 1000, 15
