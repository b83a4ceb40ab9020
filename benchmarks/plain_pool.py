"""Correct numpy backends in small steps, so that a mutant can get exactly one of them wrong."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from poolcheck import Unsupported


class Axis(NamedTuple):
    length: int
    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int

    @property
    def span(self):
        return self.dilation * (self.kernel - 1) + 1

    @property
    def slack(self):
        return self.length + self.begin + self.end - self.span


class Windows(NamedTuple):
    shape: tuple[int, ...]
    cells: np.ndarray  # [window, tap]: a cell of the plane, or -1 outside the input.
    padded: np.ndarray  # [window]: its input and pad taps.


class PlainPool:
    def forward(self, case, x):
        windows = self.windows(case)
        taps, shape = self.taps(case, x, windows), x.shape[:2] + windows.shape
        if not case.is_max:
            return self.store(case, self.average(case, taps, windows).reshape(shape), x)
        values, indices = self.maximum(case, taps, windows)
        values = self.store(case, values.reshape(shape), x)
        if case.return_indices:
            return values, self.numbered(case, indices).reshape(shape)
        return values

    def backward(self, case, x, grad_output):
        windows = self.windows(case)
        shares = self.upstream(grad_output).reshape(-1, len(windows.cells), 1)
        if case.is_max:
            cells = self.receivers(case, self.taps(case, x, windows), windows)
        else:
            cells = windows.cells[None]
            shares = shares / self.backward_divisor(case, windows)[:, None]
        size = math.prod(x.shape[2:])
        received = np.zeros((len(shares), size + 1))  # The last cell takes what goes nowhere.
        self.scatter(received, (np.arange(len(shares))[:, None, None], cells), shares)
        return received[:, :size].reshape(x.shape).astype(x.dtype)

    def check(self, case):
        if min((*case.kernel, *case.stride, *case.dilation, *case.output_size)) < 1:
            raise ValueError("sizes must be positive")
        if min(case.pads) < 0 or (any(case.pads) and case.auto_pad != "NOTSET"):
            raise ValueError("bad pads")
        if case.divisor_override == 0:
            raise ValueError("divisor 0")

    def axes(self, case):
        pads = case.pads[: case.rank], case.pads[case.rank :]
        return list(map(Axis, case.input_shape[2:], case.kernel, case.stride, case.dilation, *pads))

    def same_total(self, axis):
        size = -(-axis.length // axis.stride)
        return max(0, (size - 1) * axis.stride + axis.span - axis.length)

    def same_begin(self, total, auto_pad):
        return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2

    def rounds_up(self, case):
        return case.ceil_mode and case.auto_pad == "NOTSET"

    def drops_last(self, axis, start):
        return start >= axis.length + axis.begin

    def size(self, case, axis):
        if not self.rounds_up(case):
            return axis.slack // axis.stride + 1
        size = -(-axis.slack // axis.stride) + 1
        return size - self.drops_last(axis, (size - 1) * axis.stride)

    def positions(self, axis, size):
        starts = np.arange(size)[:, None] * axis.stride - axis.begin
        return starts + np.arange(axis.kernel) * axis.dilation

    def sliding(self, case, axis):
        if "SAME" in case.auto_pad:
            total = self.same_total(axis)
            begin = self.same_begin(total, case.auto_pad)
            axis = axis._replace(begin=begin, end=total - begin)
        if (size := self.size(case, axis)) < 1:
            raise ValueError("no window fits")
        at = self.positions(axis, size)
        return np.where((at >= 0) & (at < axis.length), at, -1), self.padded_taps(axis, at)

    def padded_taps(self, axis, at):
        return (at < axis.length + axis.end).sum(1)

    def adaptive_bounds(self, length, size):
        steps = np.arange(size + 1) * length
        return steps[:-1] // size, -(-steps[1:] // size)

    def adaptive(self, length, size):
        first, stop = self.adaptive_bounds(length, size)
        at = first[:, None] + np.arange(max(1, (stop - first).max()))
        return np.where(at < stop[:, None], at, -1), stop - first

    def along_each_axis(self, case):
        if case.is_sliding:
            return [self.sliding(case, axis) for axis in self.axes(case)]
        return list(map(self.adaptive, case.input_shape[2:], case.output_size or (1,) * case.rank))

    def windows(self, case):
        self.check(case)
        lengths, along = case.input_shape[2:], self.along_each_axis(case)
        cells, padded = along[0]
        for length, (at, counts) in zip(lengths[1:], along[1:], strict=True):
            outer, inner = cells[:, None, :, None], at[None, :, None, :]
            cells = np.where((outer < 0) | (inner < 0), -1, outer * length + inner)
            cells = cells.reshape(len(padded) * len(at), -1)
            padded = np.outer(padded, counts).ravel()
        return Windows(tuple(len(at) for at, _ in along), cells, padded)

    def planes(self, case, x):
        wide = x.astype(np.int64 if x.dtype.kind in "iu" else np.float64)
        return wide.reshape(math.prod(x.shape[:2]), math.prod(x.shape[2:]))

    def padding(self, case, x):
        if not case.is_max:
            return 0
        return np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf

    def taps(self, case, x, windows):
        """[plane, window, tap]"""
        planes = self.planes(case, x)
        outside = np.full((len(planes), 1), self.padding(case, x), planes.dtype)
        return np.concatenate([planes, outside], 1)[:, windows.cells]

    def largest(self, taps):
        return taps.max(2)

    def pick(self, winners):
        return winners.argmax(2)

    def maximum(self, case, taps, windows):
        values = self.largest(taps)
        best = values[..., None]
        winners = ((taps == best) | ((taps != taps) & (best != best))) & (windows.cells >= 0)
        chosen = windows.cells[np.arange(len(windows.cells)), self.pick(winners)]
        return values, np.where(winners.any(2), chosen, -1)

    def numbered(self, case, indices):
        return indices

    def total(self, case, taps):
        return taps.sum(2)

    def divisor(self, case, windows):
        if case.divisor_override is not None:
            return np.full(len(windows.cells), case.divisor_override)
        return windows.padded if case.count_include_pad else (windows.cells >= 0).sum(1)

    def average(self, case, taps, windows):
        return self.total(case, taps) / self.divisor(case, windows)

    def store(self, case, values, x):
        return values.astype(x.dtype)

    def upstream(self, grad_output):
        return grad_output.astype(np.float64)

    def receivers(self, case, taps, windows):
        return self.maximum(case, taps, windows)[1][..., None]

    def backward_divisor(self, case, windows):
        return self.divisor(case, windows)

    def scatter(self, received, where, shares):
        np.add.at(received, where, shares)


class TfliteStyle(PlainPool):
    """It declares nothing, and raises Unsupported for all that a TFLite kernel cannot be asked."""

    backward = None

    def forward(self, case, x):
        extras = case.ceil_mode, case.count_include_pad, case.return_indices, any(case.pads)
        if (
            case.op not in ("max", "avg")
            or case.dtype not in ("float32", "int8")
            or case.auto_pad not in ("SAME_UPPER", "VALID")
            or (case.dilation, case.layout) != ((1, 1), "channels_last")
            or case.divisor_override is not None
            or any(extras)
        ):
            raise Unsupported
        return super().forward(case, x)


class QuantizedPool(PlainPool):
    supports: ClassVar = {"quantization": [True]}

    def padding(self, case, x):
        return super().padding(case, x) if case.is_max else self.zero_point(case)

    def zero_point(self, case):
        return case.quantization.zero_point

    def ratio(self, case):
        scale, _, output_scale, _ = case.quantization
        return float(np.float32(scale)) / float(np.float32(output_scale))

    def centred_total(self, case, taps, windows):
        return self.total(case, taps) - taps.shape[2] * self.zero_point(case)

    def rounded(self, steps):
        return np.rint(steps)

    def rescaled(self, case, totals, divisors):
        return self.rounded(totals * self.ratio(case) / divisors)

    def shifted(self, case, steps):
        return steps + case.quantization.output_zero_point

    def average(self, case, taps, windows):
        divisors = self.divisor(case, windows)
        totals = self.centred_total(case, taps, windows)
        return self.shifted(case, self.rescaled(case, totals, np.where(divisors, divisors, 1)))

    def maximum(self, case, taps, windows):
        values, indices = super().maximum(case, taps, windows)
        return self.shifted(case, self.rescaled(case, values - self.zero_point(case), 1)), indices

    def store(self, case, values, x):
        return values.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).astype(x.dtype)


class LpPool(PlainPool):
    """It computes in float32, unless the input is float64."""

    supports: ClassVar = {"op": ["lp", "global_lp"]}

    def check(self, case):
        super().check(case)
        if case.p <= 0:
            raise ValueError("p must be positive")

    def planes(self, case, x):
        return super().planes(case, x).astype("f8" if case.dtype == "float64" else "f4")

    def powers(self, case, taps):
        return abs(taps) ** case.p

    def root(self, case, totals):
        return totals ** (1 / case.p)

    def average(self, case, taps, windows):
        if case.p == math.inf:
            return abs(taps).max(2)
        return self.root(case, self.total(case, self.powers(case, taps)))

    def slopes(self, case, taps, windows):
        """Of each window's answer, by tap."""
        if case.p == math.inf:
            winner = np.where(windows.cells < 0, -1, abs(taps)).argmax(2)[..., None]
            return np.sign(taps) * (np.arange(taps.shape[2]) == winner)
        answers = self.average(case, taps, windows)[..., None]
        slopes = np.sign(taps) * abs(taps) ** (case.p - 1) * answers ** (1 - case.p)
        return np.where(taps == 0, 0, slopes)

    def backward(self, case, x, grad_output):
        windows = self.windows(case)
        slopes = self.slopes(case, self.taps(case, x, windows), windows)
        shares = slopes * grad_output.astype(slopes.dtype).reshape(*slopes.shape[:2], 1)
        size = math.prod(x.shape[2:])
        received = np.zeros((len(shares), size + 1), shares.dtype)
        self.scatter(received, (np.arange(len(shares))[:, None, None], windows.cells), shares)
        return received[:, :size].reshape(x.shape).astype(x.dtype)


class Unpool(PlainPool):
    supports: ClassVar = {"op": ["max_unpool"], "unpool_gradient": [False, True]}

    def unpooled_shape(self, case, values):
        return case.input_shape

    def cleared(self, case, size, dtype):
        return np.zeros(size, dtype)

    def addresses(self, case, indices, plane):
        """`indices` has a row for each plane, and `plane` is the size of one."""
        return indices + np.arange(len(indices))[:, None] * plane

    def scatter(self, received, where, shares):
        received[where] = shares

    def unpool(self, case, values, indices):
        shape = self.unpooled_shape(case, values)
        rows = math.prod(shape[:2]), math.prod(values.shape[2:])
        where = self.addresses(case, indices.reshape(rows), math.prod(shape[2:]))
        output = self.cleared(case, math.prod(shape), values.dtype)
        inside = where < output.size
        self.scatter(output, where[inside], values.reshape(rows)[inside])
        return output.reshape(shape)

    def is_written(self, where):
        """Of the values that go to one place, only the last stays there."""
        written = np.zeros(where.size, bool)
        written[where.size - 1 - np.unique(where[::-1], return_index=True)[1]] = True
        return written

    def unpool_backward(self, case, values, indices, grad_output):
        rows = math.prod(values.shape[:2]), math.prod(values.shape[2:])
        plane = math.prod(grad_output.shape[2:])
        where = Unpool.addresses(self, case, indices.reshape(rows), plane).ravel()
        gradient = grad_output.ravel()[where]
        gradient[~self.is_written(where)] = 0
        return gradient.reshape(values.shape)


def instead_of(step, function, base=PlainPool):
    return type(function.__name__, (base,), {step: function})()


def registrar(faults, usual_base=PlainPool):
    """A decorator that puts a function in the place of one step, and notes its class of fault."""

    def wrong(fault, step, base=usual_base):
        def register(function):
            faults[function.__name__] = fault
            return instead_of(step, function, base)

        return register

    return wrong
