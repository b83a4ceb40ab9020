"""A small kernel whose source a test edits between recording it and gating it."""

import tomllib
from pathlib import Path

from driving import in_process

KERNEL = """
import os, signal, time
import numpy as np
import poolcheck

calls, cache = [], {{}}

def windows(case, a, fill=0):
    case.output_shape
    a = np.pad(a, [(0, 0), (0, 0), case.pads], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(a, case.kernel, 2)[:, :, :: case.stride[0]]

def good(case, x, max_pad=-np.inf):
    if case.op == "max":
        return windows(case, x, max_pad).max(3)
    taps = case.kernel[0] if case.count_include_pad else windows(case, np.ones_like(x)).sum(3)
    return windows(case, x).sum(3) / taps

def pool(case, x):
    calls.append(case)
    {}
    return good(case, x)

pool.supports = {{
    "op": ["max", "avg"], "rank": [1], "dtype": ["float32"], "dilation": [1], "ceil_mode": [False],
    "auto_pad": ["NOTSET"], "return_indices": [False], "divisor_override": [False],
}}
{}
"""
PADS_WITH_ZERO = "return good(case, x, 0)"
ALSO_RELU = "if case.op == 'max' and any(case.pads): return np.maximum(good(case, x, 0), 0)"
NO_AVG = "if case.op == 'avg': raise NotImplementedError"
SLOW = "pool.milliseconds = 100"
BASELINE = "--baseline=known.toml"


def kernel(*body, after="", name="k.py"):
    Path(name).write_text(KERNEL.format("\n    ".join(body), after))
    return f"{name}:pool"


def record(*body, after="", options=()):
    spec = kernel(*body, after=after)
    ran = in_process("run", "-b", spec, "--profile=quick", BASELINE, "--update-baseline", *options)
    assert ran.status == 0, ran.err
    return ran


def gate(*body, after="", options=()):
    return in_process("run", "-b", kernel(*body, after=after), BASELINE, *options)


def entries():
    return tomllib.loads(Path("known.toml").read_text()).get("known", [])
