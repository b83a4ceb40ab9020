"""Quantised kernels with one fault each. Each comment names the kernel that it is modelled on."""

import numpy as np
from plain_pool import QuantizedPool, registrar

plain = QuantizedPool()
WRONG: dict[str, str] = {}
wrong = registrar(WRONG, QuantizedPool)


def _keeps_scale(case):
    return case.quantization[:2] == case.quantization[2:]


@wrong("quantised", "rounded")
def division_truncates(self, steps):
    """TVM's integer average, which divides as C does."""
    return np.trunc(steps)


@wrong("quantised", "rescaled")
def power_of_two_shifts_down(self, case, totals, divisors):
    """A shift for the division, as in embARC MLI's fixed windows, without the rounding term."""
    exact = plain.rescaled(case, totals, divisors)
    shifts = (divisors & (divisors - 1) == 0) & _keeps_scale(case)
    return np.where(shifts, totals // divisors, exact)


@wrong("quantised", "average")
def negative_sums_round_up(self, case, taps, windows):
    """TFLite's uint8 average, (sum + count / 2) / count, used for int8 as it is."""
    if not _keeps_scale(case) or case.divisor_override:
        return plain.average(case, taps, windows)
    count = np.maximum(self.divisor(case, windows), 1)
    stored = self.centred_total(case, taps, windows) + count * self.zero_point(case)
    return np.trunc((stored + count // 2) / count)


@wrong("quantised", "total")
def rounds_after_each_axis(self, case, taps):
    """CMSIS-NN's q7 average, which pools along the rows into 8 bits, and then down the columns."""
    if case.op != "avg" or case.rank != 2:
        return taps.sum(2)
    rows = taps.reshape(*taps.shape[:2], *case.kernel)
    return np.rint(rows.mean(3)).astype(np.int64).sum(2) * case.kernel[1]


@wrong("quantised", "rescaled")
def reciprocal_of_15_bits(self, case, totals, divisors):
    """TOSA's reciprocal of the tap count, cut down to a Q15 number."""
    return self.rounded(totals * self.ratio(case) * np.rint(2**15 / divisors) / 2**15)


@wrong("quantised", "ratio")
def multiplier_loses_left_shift(self, case):
    """TFLite's multiplier and shift, in the form that takes the ratio to be at most 1."""
    ratio = plain.ratio(case)
    return np.frexp(ratio)[0] if ratio > 1 else ratio


@wrong("quantised", "total")
def sums_in_uint16(self, case, taps):
    """TFLite's optimised uint8 average, which went wrong on DeepLab's large window."""
    return taps.sum(2) % 2**16 if case.dtype == "uint8" else taps.sum(2)


@wrong("quantised", "total")
def sums_in_int16(self, case, taps):
    """CMSIS-NN's s8 average, which adds into a q15 buffer."""
    return taps.sum(2).astype(np.int16).astype(np.int64) if case.dtype == "int8" else taps.sum(2)


@wrong("quantised", "centred_total")
def pads_with_stored_zero(self, case, taps, windows):
    """torch's quantised average, before it took a counted pad for the zero point."""
    inside = (windows.cells >= 0).sum(1)
    pads = windows.padded - inside if case.count_include_pad else 0
    return plain.centred_total(case, taps, windows) - pads * self.zero_point(case)


@wrong("quantised", "centred_total")
def bias_of_whole_kernel(self, case, taps, windows):
    """MLAS's bias, -zero_point * size, worked out once and used for clipped windows too."""
    clipped = (windows.cells < 0).sum(1) * case.is_sliding
    return plain.centred_total(case, taps, windows) - clipped * self.zero_point(case)


@wrong("quantised", "divisor")
def one_multiplier_counts_pads(self, case, windows):
    """QNNPACK, which has one multiplier for every window."""
    return plain.divisor(case.replace(count_include_pad=True), windows)


@wrong("quantised", "zero_point")
def zero_point_read_as_int8(self, case):
    """MLAS's kernels, which serve both 8-bit types, with the zero point cast to the wrong one."""
    return (case.quantization.zero_point + 128) % 256 - 128


@wrong("quantised", "shifted")
def keeps_input_zero_point(self, case, steps):
    """TFLite's pools, which take the two zero points to be equal, given an output scale."""
    return steps + case.quantization.zero_point


@wrong("quantised", "maximum")
def max_not_requantized(self, case, taps, windows):
    """onnxruntime's fused max, without its check that the two scales are equal."""
    scale, zero = case.quantization[:2]
    kept = case.quantization._replace(output_scale=scale, output_zero_point=zero)
    return plain.maximum(case.replace(quantization=kept), taps, windows)


@wrong("quantised", "padding")
def max_pads_with_zero_point(self, case, x):
    """XNNPACK's buffer of zeros for an average's padding, used for a maximum too."""
    return self.zero_point(case)


@wrong("quantised", "maximum")
def vector_max_compares_unsigned(self, case, taps, windows):
    """XNNPACK's u8 max of 16 channels at a time, given int8 without flipping the sign bit."""
    batch, channels = case.input_shape[:2]
    if case.dtype == "int8":
        in_vector = np.tile(np.arange(channels) < channels - channels % 16, batch)[:, None, None]
        negative = (taps < 0) & (windows.cells >= 0)
        taps = np.where(in_vector & negative.any(2, keepdims=True) & ~negative, -128, taps)
    return plain.maximum(case, taps, windows)


@wrong("quantised", "store")
def output_wraps(self, case, values, x):
    """TFLite's average, which needs no clamp at equal scales, given an output scale."""
    return values.clip(-(2**31), 2**31).astype(np.int64).astype(x.dtype)


@wrong("quantised", "shifted")
def saturates_before_zero_point(self, case, steps):
    """MLAS's requantisation, with the narrowing to 8 bits one step too early."""
    return plain.shifted(case, steps.clip(-128, 127) if case.dtype == "int8" else steps)


@wrong("quantised", "store")
def clamps_to_symmetric_range(self, case, values, x):
    """TFLite's activation range, set to the -127 to 127 of its weights."""
    return plain.store(case, np.maximum(values, -127), x)


@wrong("quantised", "store")
def channels_mixed_in_3d(self, case, values, x):
    """torch's quantised 3D adaptive average, which writes channels last whatever the layout."""
    if case.op == "adaptive_avg" and case.rank == 3:
        values = np.moveaxis(values, 1, -1).reshape(values.shape)
    return plain.store(case, values, x)
