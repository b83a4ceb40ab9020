"""A case as the `poolcheck_pool` of poolcheck.h."""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Any

from poolcheck import geometry
from poolcheck.case import Case
from poolcheck.clamps import stored_clamp
from poolcheck.config import AUTO_PADS
from poolcheck.dialect import Dialect
from poolcheck.inputs import DTYPES
from poolcheck.ops import OPS

HEADER = Path(__file__).with_name("poolcheck.h")
OK, UNSUPPORTED = 0, -1000
ENUMS = {"op": tuple(OPS), "dtype": DTYPES, "auto_pad": AUTO_PADS}
# Each with its value on an axis that the case does not have.
PER_AXIS = {
    **dict.fromkeys(("input_size", "output_size", "kernel", "stride", "dilation"), 1),
    **dict.fromkeys(("pad_begin", "pad_end"), 0),
}


def _typed(kind: Any, *names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names]


class Pool(ctypes.Structure):
    _fields_ = (
        *_typed(ctypes.c_int32, "op", "dtype", "rank"),
        *_typed(ctypes.c_int64, "batch", "channels"),
        *_typed(ctypes.c_int64 * 3, *PER_AXIS),
        *_typed(ctypes.c_int32, "auto_pad", "ceil_mode", "count_include_pad", "quantized"),
        *_typed(ctypes.c_int64, "divisor_override"),
        *_typed(ctypes.c_float, "scale", "output_scale"),
        *_typed(ctypes.c_int32, "zero_point", "output_zero_point"),
        *_typed(ctypes.c_double, "clamp_min", "clamp_max", "p"),
    )


def fields_of(case: Case, dialect: Dialect | None) -> dict[str, Any]:
    """With the geometry of that dialect, or with none, as `poolcheck_prepare` gets it."""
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
    }
