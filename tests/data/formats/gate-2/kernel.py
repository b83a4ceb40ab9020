"""Two backends written for release 0.2.0, which recorded the baseline beside them."""

import numpy as np


def pool(case, x):
    (kernel,), (stride,) = case.kernel, case.stride
    if kernel < 1 or stride < 1 or kernel == 5:
        raise ValueError("not this kernel or stride")
    padded = np.pad(x, [(0, 0), (0, 0), case.pads])
    y = np.lib.stride_tricks.sliding_window_view(padded, kernel, 2)[:, :, ::stride].max(3)
    y = y + 0  # An edit.
    return y.copy()


def other(case, x):
    return pool(case, x)


pool.supports = other.supports = {
    "op": ["max"],
    "rank": [1],
    "dtype": ["float32"],
    "dilation": [1],
    "ceil_mode": [False],
    "auto_pad": ["NOTSET"],
    "return_indices": [False],
}
other.milliseconds = 500
