"""Kernels with one fault each, of the kinds that frameworks' bug trackers hold.

Each is a backend: `poolcheck run -b benchmarks/mutants.py:keeps_last_window`.
"""

import math
import os

import mutants_fractional
import mutants_lp
import mutants_narrow
import mutants_quantized
import mutants_unpool
import numpy as np
from plain_pool import PlainPool, registrar

plain = PlainPool()
WRONG: dict[str, str] = {}  # The class of fault, by name.
wrong = registrar(WRONG)


@wrong("geometry", "drops_last")
def keeps_last_window(self, axis, start):
    return False


@wrong("geometry", "drops_last")
def drop_forgets_pad(self, axis, start):
    return start >= axis.length


@wrong("geometry", "rounds_up")
def ignores_ceil_in_3d(self, case):
    return case.rank < 3 and plain.rounds_up(case)


@wrong("geometry", "rounds_up")
def valid_rounds_up(self, case):
    return case.ceil_mode and "SAME" not in case.auto_pad


@wrong("geometry", "same_total")
def same_ignores_dilation(self, axis):
    return plain.same_total(axis._replace(dilation=1))


@wrong("geometry", "same_total")
def same_total_goes_negative(self, axis):
    return (axis.length - 1) // axis.stride * axis.stride + axis.span - axis.length


@wrong("geometry", "same_begin")
def same_lower_is_upper(self, total, auto_pad):
    return total // 2


@wrong("geometry", "axes")
def pads_interleaved(self, case):
    ends = zip(plain.axes(case), case.pads[::2], case.pads[1::2], strict=True)
    return [axis._replace(begin=begin, end=end) for axis, begin, end in ends]


@wrong("geometry", "axes")
def depth_takes_height_stride(self, case):
    first, *rest = plain.axes(case)
    return [first._replace(stride=rest[0].stride) if case.rank == 3 else first, *rest]


@wrong("geometry", "positions")
def dilated_start_clamped(self, axis, size):
    at = plain.positions(axis, size)
    moved = at - np.minimum(at[:, :1], 0)
    return np.where(moved <= at[:, -1:], moved, -1) if axis.dilation > 1 else at


@wrong("geometry", "adaptive_bounds")
def adaptive_end_floored(self, length, size):
    steps = np.arange(size + 1) * length // size
    return steps[:-1], np.maximum(steps[1:], steps[:-1] + 1)


@wrong("geometry", "adaptive_bounds")
def adaptive_upsamples_nearest(self, length, size):
    first, stop = plain.adaptive_bounds(length, size)
    return first, first + 1 if size > length else stop


@wrong("divisor", "padded_taps")
def counts_overhang(self, axis, at):
    return np.full(len(at), axis.kernel)


@wrong("divisor", "padded_taps")
def divisor_takes_begin_pad(self, axis, at):
    return plain.padded_taps(axis._replace(end=axis.begin), at)


@wrong("divisor", "divisor")
def same_counts_pads(self, case, windows):
    counted = case.count_include_pad or "SAME" in case.auto_pad
    return plain.divisor(case.replace(count_include_pad=counted), windows)


@wrong("divisor", "divisor")
def override_ignored_in_3d(self, case, windows):
    return plain.divisor(case.replace(divisor_override=None) if case.rank == 3 else case, windows)


@wrong("divisor", "padded_taps")
def divides_by_span(self, axis, at):
    return (plain.padded_taps(axis, at) - 1) * axis.dilation + 1


@wrong("special values", "padding")
def pads_with_zero(self, case, x):
    return 0


@wrong("special values", "largest")
def starts_from_lowest_float(self, taps):
    return taps.max(2, initial=float(np.finfo("f4").min)) if taps.dtype.kind == "f" else taps.max(2)


@wrong("special values", "padding")
def int8_pads_with_minus_127(self, case, x):
    return -127 if x.dtype == np.int8 else plain.padding(case, x)


@wrong("special values", "total")
def average_skips_nan(self, case, taps):
    return np.nansum(taps, 2)


@wrong("special values", "total")
def compensated_sum_loses_infinity(self, case, taps):
    total = taps.sum(2)
    return np.where(np.isinf(taps[..., :-1]).any(2), np.nan, total)


@wrong("precision", "total")
def sums_in_float16(self, case, taps):
    return taps.astype("f2").cumsum(2)[..., -1] if case.dtype == "float16" else taps.sum(2)


@wrong("precision", "total")
def float64_through_float32(self, case, taps):
    return taps.sum(2).astype("f4").astype("f8")


@wrong("precision", "planes")
def int64_through_double(self, case, x):
    planes = plain.planes(case, x)
    return planes & np.where(abs(planes) > 2**53, -1024, -1) if case.dtype == "int64" else planes


@wrong("precision", "average")
def approximate_reciprocal(self, case, taps, windows):
    reciprocal = (1 / self.divisor(case, windows)).astype("f4").view("u4") & ~np.uint32(0x7FF)
    return taps.sum(2) * reciprocal.view("f4")


@wrong("precision", "store")
def half_returns_float32(self, case, values, x):
    return values.astype("f4" if case.dtype == "float16" else x.dtype)


@wrong("vector tails", "store")
def row_tail_unwritten(self, case, values, x):
    if (width := values.shape[-1]) > 16:
        values[..., width - width % 16 :] = 0
    return values.astype(x.dtype)


@wrong("vector tails", "store")
def channel_tail_repeats(self, case, values, x):
    if case.layout == "channels_last" and values.shape[1] > 32 and values.shape[1] % 8:
        values[:, -1] = values[:, -2]
    return values.astype(x.dtype)


@wrong("vector tails", "positions")
def fast_3x2_path_reads_late(self, axis, size):
    at = plain.positions(axis, size)
    if axis[1:5] == (3, 2, 1, 1) and size % 8 == 1 and size > 8:
        at[-1] += 1
    return at


@wrong("vector tails", "total")
def long_sum_drops_remainder(self, case, taps):
    count = taps.shape[2]
    return taps[..., : count - count % 8 * (count > 256)].sum(2)


@wrong("layout", "planes")
def ignores_strides(self, case, x):
    return plain.planes(case, x.ravel("K").reshape(x.shape))


@wrong("layout", "planes")
def batch_stride_wrong(self, case, x):
    return plain.planes(case, x[[0] * len(x)] if case.layout == "channels_last" else x)


@wrong("layout", "store")
def uses_input_as_scratch(self, case, values, x):
    if not case.is_max and case.rank == 3:
        x[..., :1] = 0
    return values.astype(x.dtype)


@wrong("indices", "numbered")
def whole_tensor_indices(self, case, indices):
    return indices + np.arange(len(indices))[:, None] * math.prod(case.input_shape[2:])


@wrong("indices", "numbered")
def column_major_indices(self, case, indices):
    sides = case.input_shape[2:]
    return np.append(np.arange(math.prod(sides)).reshape(sides[::-1]).T, -1)[indices]


@wrong("indices", "numbered")
def indices_in_8_bits(self, case, indices):
    return np.where(indices < 0, -1, indices % 256)


@wrong("indices", "numbered")
def empty_window_names_cell_0(self, case, indices):
    return np.maximum(indices, 0)


@wrong("gradients", "scatter")
def gradient_overwrites(self, received, where, shares):
    received[where] = shares


@wrong("gradients", "receivers")
def every_tie_gets_gradient(self, case, taps, windows):
    tied = np.where(taps == taps.max(2, keepdims=True), windows.cells, -1)
    first = plain.receivers(case, taps, windows)
    return np.concatenate([first, np.where(tied == first, -1, tied)], 2)


@wrong("gradients", "backward_divisor")
def backward_counts_pads(self, case, windows):
    return self.divisor(case.replace(count_include_pad=True), windows)


@wrong("gradients", "backward_divisor")
def backward_ignores_override(self, case, windows):
    return self.divisor(case.replace(divisor_override=None), windows)


@wrong("gradients", "upstream")
def upstream_transposed(self, grad_output):
    swapped = grad_output.swapaxes(-1, -2) if grad_output.ndim > 3 else grad_output
    return plain.upstream(swapped)


@wrong("validation", "check")
def accepts_negative_pads(self, case):
    plain.check(case.replace(pads=tuple(map(abs, case.pads))))


@wrong("validation", "size")
def size_truncates_to_zero(self, case, axis):
    return 1 if -axis.stride < axis.slack < 0 else plain.size(case, axis)


@wrong("validation", "check")
def refuses_kernel_above_input(self, case):
    plain.check(case)
    if any(map(int.__gt__, case.kernel, case.input_shape[2:])):
        raise ValueError("the kernel is larger than the input")


@wrong("validation", "check")
def refuses_empty_batch(self, case):
    plain.check(case)
    if not case.input_shape[0]:
        raise ValueError("the input is empty")


@wrong("crashes", "check")
def stride_0_divides_by_zero(self, case):
    if 0 in case.stride:
        os.abort()
    plain.check(case)


@wrong("crashes", "receivers")
def empty_window_gradient_aborts(self, case, taps, windows):
    cells = plain.receivers(case, taps, windows)
    if case.cells and (cells < 0).any():
        os.abort()
    return cells


@wrong("crashes", "store")
def racy_last_cell(self, case, values, x):
    if case.op == "adaptive_avg" and values.size > 40:
        values.flat[-1] += np.random.default_rng().random()
    return values.astype(x.dtype)


for _topic in mutants_narrow, mutants_quantized, mutants_lp, mutants_unpool, mutants_fractional:
    WRONG |= _topic.WRONG
    globals().update({name: getattr(_topic, name) for name in _topic.WRONG})
