"""Other ways to write a pool that compute the same. Each is tried before it is advised."""

from __future__ import annotations

from collections.abc import Iterator

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect


def rewrites(case: Case, dialect: Dialect) -> Iterator[tuple[str, Case]]:
    """What to change, and the pool that results. `dialect` is the model's own."""
    yield from _geometric(case, dialect)
    if case.clamp:
        yield "give the activation a node of its own", case.replace(clamp=None)
    if case.quantization:
        floats = case.replace(dtype="float32", quantization=None, clamp=None)
        yield "leave this pool out of the quantisation", floats
    if case.dtype in ("float64", "float16", "bfloat16"):
        yield "cast to float32 for this pool", case.replace(dtype="float32")
    if text := without_divisor(case):
        yield text, case.replace(divisor_override=None, count_include_pad=True)
    if case.output_size:
        sides = list(zip(case.input_shape[2:], case.output_size, strict=True))
        whole = [geometry.ceil_div(length, size) * size for length, size in sides]
        text = "give it an input whose sides are multiples of its output's"
        yield text, case.replace(input_shape=(*case.input_shape[:2], *whole))


def without_divisor(case: Case) -> str:
    """In ceil mode a window may be cut short, so that no one factor would do."""
    if not case.divisor_override or case.ceil_mode:
        return ""
    factor = f"{geometry.window_taps(case)}/{case.divisor_override}"
    return f"leave out divisor_override, count the pads, and multiply the average by {factor}"


def _geometric(case: Case, dialect: Dialect) -> Iterator[tuple[str, Case]]:
    if not case.is_sliding or case.definition.inverts:
        return
    axes = geometry.axes(case, dialect)
    begins, ends = [axis.begin for axis in axes], [axis.end for axis in axes]
    if case.auto_pad != "NOTSET":
        plain = case.replace(auto_pad="NOTSET", pads=(*begins, *ends), ceil_mode=False)
        yield "write out the pads that auto_pad gives at your size, with ceil_mode off", plain
        return
    counts_pads = case.count_include_pad and any(case.pads)
    if dialect.overhang == "counted" and case.count_include_pad:
        ends = [axis.end + axis.stride - 1 for axis in axes] if case.ceil_mode else ends
        plain = case.replace(pads=(*begins, *ends), ceil_mode=False)
        if case.ceil_mode:
            yield f"turn ceil mode off, and give it the pads {list(plain.pads)}", plain
        return
    uncounted = case.replace(count_include_pad=False)
    stop = "turn count_include_pad off" if case.count_include_pad else ""
    also = f", and {stop}" if stop else ""
    if stop and not counts_pads:
        yield f"{stop}: with no pads, that computes the same", uncounted
    # Under floor, these ends give ceil mode's windows at every size.
    most = [axis.span - 1 if dialect.last_ceil_window != "kept" else 2**31 for axis in axes]
    if case.ceil_mode:
        ends = [
            min(axis.end + axis.stride - 1, limit) for axis, limit in zip(axes, most, strict=True)
        ]
    if case.ceil_mode and not counts_pads:
        plain = uncounted.replace(pads=(*begins, *ends), ceil_mode=False)
        text = f"turn ceil mode off, and give it the pads {list(plain.pads)}"
        yield text + also, plain
    more = [end - axis.end for end, axis in zip(ends, axes, strict=True)]
    if any(case.pads) and (counts_pads or case.is_max) and min(more) >= 0:
        shape = (*case.input_shape[:2], *(axis.length + axis.begin + axis.end for axis in axes))
        plain = uncounted.replace(
            input_shape=shape, pads=(*[0] * case.rank, *more), ceil_mode=False
        )
        first = f"pad by {list(case.pads)} with {'-inf' if case.is_max else 0} in a node before it"
        floor = ", with ceil mode off" if case.ceil_mode else ""
        yield f"{first}, and give the pool the pads {list(plain.pads)}{floor}{also}", plain
    if case.ceil_mode:
        sides = [axis.length - axis.slack % axis.stride for axis in axes]
        if min(sides) > 0:
            text = "keep to input sizes at which its last window ends exactly at the edge"
            yield text, case.replace(input_shape=(*case.input_shape[:2], *sides))
