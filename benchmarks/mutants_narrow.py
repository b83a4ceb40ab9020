"""Kernels that are wrong only in a narrow path, or from some size on.

Each comment names the real kernel whose structure the mutant has. The fault is a slip that this
structure invites, and need not be one that the kernel ever had.
"""

import math

import numpy as np
from plain_pool import PlainPool, TfliteStyle, registrar

plain = PlainPool()
WRONG: dict[str, str] = {}
wrong = registrar(WRONG)


def _is_square(case, kernel, stride):
    return (case.kernel, case.stride, case.dilation) == ((kernel,) * 2, (stride,) * 2, (1, 1))


@wrong("narrow", "sliding", TfliteStyle)
def tflite_pads_width_by_height(self, case, axis):
    """TFLite's reference kernels, whose origin takes one pad for each axis."""
    cells, padded = plain.sliding(case, axis)
    if case.auto_pad == "VALID":
        return cells, padded
    top = self.same_total(self.axes(case)[0]) // 2
    at = self.positions(axis._replace(begin=top), len(cells))
    return np.where((at >= 0) & (at < axis.length), at, -1), padded


@wrong("narrow", "largest", TfliteStyle)
def int8_max_starts_at_minus_127(self, taps):
    """TFLite's int8 MaxPool, with -INT8_MAX for the type's lowest value."""
    return taps.max(2, initial=-127) if taps.dtype.kind == "i" else taps.max(2)


@wrong("narrow", "planes", TfliteStyle)
def int8_pools_first_image_only(self, case, x):
    """CMSIS-NN's s8 pools, which take one image, called once for a whole batch."""
    return plain.planes(case, x[[0] * len(x)] if case.dtype == "int8" else x)


@wrong("narrow", "windows")
def fast_2x2_path_skips_no_odd_column(self, case):
    """ncnn's 2x2s2 max, whose row pointers step over the unread tail of each row."""
    windows = plain.windows(case)
    fits = case.op == "max" and case.dtype == "float32" and _is_square(case, 2, 2)
    if not fits or case.input_shape[3] % 2 == 0 or (windows.cells < 0).any():
        return windows
    rows = np.arange(len(windows.cells)) // windows.shape[1]
    return windows._replace(cells=windows.cells - rows[:, None])


@wrong("narrow", "padding")
def fast_3x3_path_masks_with_zero(self, case, x):
    """Paddle-Lite's 3x3s2p1 max, which has vector code of its own for the padded edge."""
    fits = case.dtype == "float32" and _is_square(case, 3, 2) and case.pads == (1,) * 4
    return 0 if fits and x.shape[3] > 8 else plain.padding(case, x)


@wrong("narrow", "sliding")
def dispatch_reads_one_stride(self, case, axis):
    """embARC MLI, which picks a kernel compiled for a fixed window and stride."""
    cells, padded = plain.sliding(case, axis)
    if case.kernel != (3, 3) or case.stride[0] != 1 or case.auto_pad != "NOTSET":
        return cells, padded
    fixed = plain.sliding(case, axis._replace(stride=1, end=axis.end + axis.stride))[0]
    return fixed[: len(cells)], padded


@wrong("narrow", "windows")
def global_path_ignores_pads(self, case):
    """Paddle-Lite, which takes a kernel as large as the input for a global pool."""
    windows = plain.windows(case)
    if case.rank != 2 or case.kernel != case.input_shape[2:] or case.dilation != (1, 1):
        return windows
    whole = np.arange(math.prod(case.kernel))
    return windows._replace(cells=np.tile(whole, (len(windows.cells), 1)))


@wrong("narrow", "divisor")
def packed_channels_count_pads(self, case, windows):
    """ncnn, which has another average for channels packed by 8."""
    packed = case.dtype == "float32" and case.rank == 2 and case.input_shape[1] % 8 == 0
    return plain.divisor(case.replace(count_include_pad=True) if packed else case, windows)


@wrong("narrow", "store")
def third_tail_lane_not_shifted(self, case, values, x):
    """XNNPACK, which stores the last channels as two lanes and then one."""
    if case.layout == "channels_last" and case.dtype == "float32" and values.shape[1] % 4 == 3:
        values[:, -1] = values[:, -3]
    return values.astype(x.dtype)


@wrong("narrow", "backward")
def bfloat16_gradient_skips_channel_tail(self, case, x, grad_output):
    """oneDNN, which sums a bfloat16 gradient in float32 by blocks of channels."""
    gradient, channels = plain.backward(case, x, grad_output), x.shape[1]
    if case.dtype == "bfloat16" and case.layout == "channels_last" and channels > 16:
        gradient[:, channels - channels % 16 :] = 0
    return gradient


@wrong("size", "store")
def adaptive_3d_max_fills_one_block(self, case, values, x):
    """torch's CUDA adaptive pools, where a fixed block of threads strides over the output."""
    if case.op == "adaptive_max" and case.rank == 3:
        values[:, :, 4:, 6:] = 0
    return values.astype(x.dtype)


@wrong("size", "divisor")
def tap_counter_of_8_bits(self, case, windows):
    """TFLite's and CMSIS-NN's averages, which count the taps as they add them."""
    divisors = plain.divisor(case, windows)
    return divisors if case.count_include_pad or case.divisor_override else divisors % 256


@wrong("size", "pick")
def winning_tap_kept_in_8_bits(self, winners):
    """oneDNN's workspace, which holds each winner's place within its window."""
    return winners.argmax(2) % 256


@wrong("size", "store", TfliteStyle)
def second_tranche_not_reset(self, case, values, x):
    """TFLite's optimised int8 max, which takes 256 channels at a time in one buffer."""
    if case.dtype == "int8":
        for start in range(256, values.shape[1], 256):
            tranche = values[:, start : start + 256]
            np.maximum(tranche, values[:, start - 256 :][:, : tranche.shape[1]], out=tranche)
    return values.astype(x.dtype)


@wrong("size", "maximum")
def multipass_drops_lone_last_tap(self, case, taps, windows):
    """XNNPACK's 9p8x max, which takes 9 taps and then 8 in each further pass."""
    count = taps.shape[2]
    if case.op == "max" and case.rank == 2 and count > 9 and (count - 9) % 8 == 1:
        taps, windows = taps[..., :-1], windows._replace(cells=windows.cells[:, :-1])
    return plain.maximum(case, taps, windows)


@wrong("size", "divisor")
def right_pad_in_last_block_only(self, case, windows):
    """oneDNN, which unrolls a row by blocks, of which two may touch the right pad."""
    divisors = plain.divisor(case, windows).reshape(windows.shape).copy()
    if case.op == "avg" and (width := windows.shape[-1]) > 8 and width % 8 == 1:
        divisors[..., -2] = np.maximum(divisors[..., -2], divisors[..., -3])
    return divisors.ravel()


@wrong("size", "taps")
def global_tail_reads_next_plane(self, case, x, windows):
    """MLAS's global pools, which load whole vectors and copy only the tail to a buffer."""
    taps = plain.taps(case, x, windows)
    if case.op == "global_max" and taps.shape[2] > 32 and (spare := -taps.shape[2] % 8):
        taps[:-1, :, -1] = np.maximum(taps[:-1, :, -1], taps[1:, :, :spare].max(2))
    return taps


@wrong("size", "planes")
def offsets_in_16_bits(self, case, x):
    """CMSIS-NN's reference pools, whose counters are int16_t."""
    if case.dtype == "int8" and x.size > 2**15:
        x = x.ravel()[np.arange(x.size) % 2**15].reshape(x.shape)
    return plain.planes(case, x)


@wrong("size", "adaptive_bounds")
def adaptive_bounds_in_float32(self, length, size):
    """torch's adaptive pools, with the ratio of the sizes worked out once as a float."""
    edges = np.arange(size + 1, dtype="f4") * (np.float32(length) / np.float32(size))
    return np.floor(edges[:-1]).astype(int), np.minimum(np.ceil(edges[1:]).astype(int), length)


@wrong("size", "store")
def threads_drop_last_planes(self, case, values, x):
    """onnxruntime's pools, which share the planes out among threads once there is enough work."""
    planes = values.reshape(math.prod(values.shape[:2]), math.prod(values.shape[2:]))
    if x.size >= 4096 and len(planes) > 4:
        planes[len(planes) - len(planes) % 4 :] = 0
    return planes.reshape(values.shape).astype(x.dtype)
