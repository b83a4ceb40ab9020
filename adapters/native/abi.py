"""A case as the `poolcheck_pool` of poolcheck.h."""

from __future__ import annotations

import struct
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from poolcheck.arrays.inputs import DTYPES
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import stored_clamp
from poolcheck.cases.fields import AUTO_PADS
from poolcheck.dialects.dialect import Dialect

HEADER = Path(__file__).with_name("poolcheck.h")
OK, UNSUPPORTED = 0, -1000
_OPS = (
    *("max", "avg", "adaptive_max", "adaptive_avg", "global_max", "global_avg"),
    *("lp", "global_lp", "max_unpool"),
)
ENUMS = {"op": _OPS, "dtype": DTYPES, "auto_pad": AUTO_PADS}
# Each with its value on an axis that the case does not have.
PER_AXIS = {
    **dict.fromkeys(("input_size", "output_size", "kernel", "stride", "dilation"), 1),
    **dict.fromkeys(("pad_begin", "pad_end"), 0),
}
# The fields of `poolcheck_pool` in their order, each with its format for `struct`.
FIELDS = {
    **dict.fromkeys(("op", "dtype", "rank"), "i"),
    **dict.fromkeys(("batch", "channels"), "q"),
    **dict.fromkeys(PER_AXIS, "3q"),
    **dict.fromkeys(("auto_pad", "ceil_mode", "count_include_pad", "quantized"), "i"),
    "divisor_override": "q",
    **dict.fromkeys(("scale", "output_scale"), "f"),
    **dict.fromkeys(("zero_point", "output_zero_point"), "i"),
    **dict.fromkeys(("clamp_min", "clamp_max", "p"), "d"),
    **dict.fromkeys(("input_strides", "output_strides"), "5q"),
}
_FORMAT = "".join(FIELDS.values())
_NO_STRIDES = (0,) * 5

Fields: TypeAlias = dict[str, Any]


def packed(fields: Fields, byte_order: str) -> bytes:
    """The pool's bytes without padding. `byte_order` is "<" or ">"."""
    numbers: list[float] = []
    for name, form in FIELDS.items():
        numbers += fields[name] if len(form) > 1 else (fields[name],)
    return struct.pack(byte_order + _FORMAT, *numbers)


def unpacked(data: bytes | memoryview, byte_order: str) -> Fields:
    numbers = iter(struct.unpack(byte_order + _FORMAT, data))
    return {
        name: tuple(islice(numbers, int(form[0]))) if len(form) > 1 else next(numbers)
        for name, form in FIELDS.items()
    }


def fields_of(case: Case, dialect: Dialect | None) -> Fields:
    """With the geometry of that dialect, or with none, as `poolcheck_prepare` gets it.

    The strides are left at 0, as they depend on the output's shape and on the kernel's layout.
    """
    rank, none = case.rank, (0,) * case.rank
    lengths, begins, ends = case.input_shape[2:], case.pads[:rank], case.pads[rank:]
    sizes, window = case.output_size or (1,) * rank, (none, none, none)
    if case.is_sliding:
        sizes, window = none, (case.kernel, case.stride, case.dilation)
    if case.is_sliding and dialect:
        *_, begins, ends, sizes = zip(*geometry.axes(case, dialect), strict=True)
    if case.definition.inverts:
        lengths, sizes = sizes, lengths
    along = zip(PER_AXIS.items(), (lengths, sizes, *window, begins, ends), strict=True)
    scale, zero_point, output_scale, output_zero_point = case.quantization or (1.0, 0, 1.0, 0)
    low, high = stored_clamp(case)
    return {
        **{name: words.index(getattr(case, name)) for name, words in ENUMS.items()},
        "rank": rank,
        "batch": case.input_shape[0],
        "channels": case.input_shape[1],
        **{name: given + (absent,) * (3 - rank) for (name, absent), given in along},
        "ceil_mode": int(case.ceil_mode),
        "count_include_pad": int(case.count_include_pad),
        "quantized": int(case.quantization is not None),
        "divisor_override": case.divisor_override or 0,
        "scale": scale,
        "output_scale": output_scale,
        "zero_point": zero_point,
        "output_zero_point": output_zero_point,
        "clamp_min": float(low),
        "clamp_max": float(high),
        "p": float(case.p or 0),
        "input_strides": _NO_STRIDES,
        "output_strides": _NO_STRIDES,
    }
