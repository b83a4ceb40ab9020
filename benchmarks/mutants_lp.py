"""Lp pools with one fault each. Each comment names the kernel that it is modelled on."""

import numpy as np
from plain_pool import LpPool, registrar

plain = LpPool()
WRONG: dict[str, str] = {}
wrong = registrar(WRONG, LpPool)


@wrong("lp", "powers")
def lp_takes_no_absolute(self, case, taps):
    """NNlib's lpnormpool."""
    return taps**case.p


@wrong("lp", "average")
def lp_scales_average_by_kernel(self, case, taps, windows):
    """torch's lp_pool, an average times the kernel's size, whatever that average divided by."""
    values = plain.average(case, taps, windows)
    return values * (taps.shape[2] / windows.padded).astype(taps.dtype) ** (1 / case.p)


@wrong("lp", "root")
def lp_root_of_whole_p(self, case, totals):
    """onnxruntime's LpPool, whose p is an integer, given a fraction."""
    return totals ** (1 / max(int(case.p), 1))


@wrong("lp", "root")
def lp_exponent_in_float32(self, case, totals):
    """onnxruntime's pow(sum, 1.0f / p), used for float64 too."""
    return totals ** float(np.float32(1 / case.p))


@wrong("lp", "root")
def lp_adds_epsilon(self, case, totals):
    """An L2 pool written as sqrt(sum + epsilon), to keep its gradient finite."""
    return plain.root(case, totals + 1e-6 * (case.p == 2))


@wrong("lp", "total")
def lp_sums_in_float16(self, case, taps):
    """onnxruntime's LpPool, which adds into the output's own type."""
    if case.dtype != "float16":
        return taps.sum(2)
    return taps.astype("f2").cumsum(2)[..., -1].astype("f4")


@wrong("lp", "slopes")
def lp_gradient_loses_sign(self, case, taps, windows):
    """NNlib's gradient, once the forward pass takes the absolute value."""
    return abs(plain.slopes(case, taps, windows))
