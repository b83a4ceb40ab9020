"""A 1D max and average pool with switches for its faults, which a test can also call itself."""

import ctypes
import json
import os

import numpy as np

import poolcheck

SUPPORTS = {
    "op": ["max", "avg"],
    "rank": [1],
    "dtype": ["float32"],
    "dilation": [1],
    "pads": [0],
    "ceil_mode": [False],
    "auto_pad": ["NOTSET"],
    "return_indices": [False],
    "divisor_override": [False],
    "fill": ["distinct", "positive", "negative", "fractions"],
}
PLACES = {
    "everywhere": lambda case: True,
    "float64": lambda case: case.dtype == "float64",
    "length 7": lambda case: case.input_shape[2] == 7,
    "kernel 3": lambda case: case.kernel == (3,),
    "stride 2": lambda case: case.stride == (2,),
    "16 channels": lambda case: case.input_shape[1] >= 16,
    "batch 1": lambda case: case.input_shape[0] == 1,
    "transposed": lambda case: case.layout == "transposed",
}
EFFECTS = "adds 1", "adds 2", "refuses", "aborts", "writes astray", "is stale", "is at least 0"


class Dies(Exception):
    pass


class Kernel:
    """A fault is an effect, an op and a place. With `for_real`, it does die."""

    def __init__(self, faults=(), supports=None, milliseconds=0.3, backwards=False, for_real=True):
        self.faults, self.backwards, self.for_real = faults, backwards, for_real
        self.supports, self.milliseconds = SUPPORTS | (supports or {}), milliseconds
        self.case = self.case_before = None

    def forward(self, case, x):
        if case != self.case:
            self.case, self.case_before = case, self.case
        if self.for_real and (log := os.environ.get("CALLS")):
            with open(log, "a") as file:  # noqa: PTH123
                pair = [each and each.to_dict() for each in (self.case_before, case)]
                print(json.dumps(pair), file=file)
        y = poolcheck.empty(case.output_shape, x.dtype)
        if not x.size:
            return y
        windows = np.lib.stride_tricks.sliding_window_view(x, case.kernel, 2)[
            :, :, :: case.stride[0]
        ]
        windows = windows[..., ::-1] if self.backwards else windows
        y[...] = windows.max(3) if case.op == "max" else windows.cumsum(3)[..., -1] / case.kernel[0]
        for effect, op, place in self.faults:
            if op == case.op and PLACES[place](case):
                self.spoil(effect, y)
        return y

    def spoil(self, effect, y):
        if effect.startswith("adds"):
            y += 1000 * int(effect[-1])
        elif effect == "is at least 0":  # In a maximum, a known rule gives this answer.
            np.maximum(y, 0, out=y)
        elif effect == "refuses":
            raise ValueError("no")
        elif effect == "is stale":
            y += 4000 * (self.case_before is not None and self.case_before.kernel[0] % 2)
        elif not self.for_real:
            raise Dies
        elif effect == "aborts":
            os.abort()
        else:
            ctypes.memset(y.ctypes.data + y.nbytes, 0, 1)


def write(path, **settings):
    here = os.path.dirname(__file__)  # noqa: PTH120
    path.write_text(
        f"import sys\nsys.dont_write_bytecode = True\nsys.path.append({here!r})\n"
        f"from small_kernel import Kernel\npool = alias = Kernel(**{settings!r})\n"
    )
    return f"{path.name}:pool"
