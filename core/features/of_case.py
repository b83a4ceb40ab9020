"""Which features a case has. A feature is a fact about a case that a kernel might treat specially.

A max pool of 5 cells with kernel 2, stride 2 and ceil mode has the features "max", "1D", "ceil
mode" and "overhang", among others. Three things are written in these words: what a backend lacks,
what a run has covered, and which cases a fault affects. `names.py` lists the words, and the
features of the windows come from `windows/`.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

from poolcheck.arrays import inputs, sparse
from poolcheck.arrays.fills import MIXED_FILLS, PATTERNS
from poolcheck.cases.clamps import activation_of
from poolcheck.cases.fields import Config, Quantization
from poolcheck.cases.neighbours import neighbour_features, with_border
from poolcheck.features.names import INVALID_ARGUMENTS, SPECIAL_VALUES
from poolcheck.features.widths import width_features
from poolcheck.ops import OPS
from poolcheck.result import Array
from poolcheck.windows.base import Features as Features
from poolcheck.windows.base import those_true

LARGE_INPUT_CELLS = 4096  # Libraries split no less among threads.


def features(case: Config) -> Features:
    is_small = case.input is None or len(case.input) <= inputs.WRITTEN_OUT_CELLS
    return _remembered(case) if is_small else _features(case)


def _features(case: Config) -> Features:
    if lazy := sparse.lazy_input(case):
        values = lazy.features
    elif case.neighbours and case.neighbours.pad:
        planes = case.input_shape[0] * case.input_shape[1]
        given = case.input or inputs.generate(case.fill, case.cells, case.dtype, planes)
        values = _value_features(with_border(case, inputs.cast(given, case.dtype)), case.dtype)
    elif case.input is None and case.fill in MIXED_FILLS:
        # One plane of each pattern shows all that the fill has.
        planes = min(case.input_shape[0] * case.input_shape[1], len(PATTERNS))
        cells = planes * min(math.prod(case.input_shape[2:]), 64)
        values = _fill_features(case.fill, cells, case.dtype, planes)
    elif case.input is None:
        values = _fill_features(case.fill, _telling_size(case), case.dtype)
    else:
        values = _value_features(inputs.cast(case.input, case.dtype), case.dtype)
    found = values.union(
        plane_features(case.input_shape[0], case.input_shape[1]),
        _storage(case.dtype, case.layout, case.unbatched, case.gradient, case.spelling),
        op_features(case.op, *[getattr(case, name) for name in case.definition.options]),
        case.windows.features,
        quantization_features(case.quantization) if case.quantization else (),
        _clamp_features(case) if case.clamp else (),
        _tensor_features(case),
        neighbour_features(case.neighbours) if case.neighbours else (),
    )
    return found if found.isdisjoint(INVALID_ARGUMENTS) else found | {"invalid"}


_remembered = lru_cache(maxsize=4096)(_features)  # A case is asked about at each step.


@lru_cache(maxsize=1024)
def plane_features(batch: int, channels: int) -> Features:
    return width_features(batch=batch, channels=channels) | those_true({
        "several planes": batch * channels > 1,
        "batch": batch > 1,
        "empty batch": batch == 0,
        "empty axis": channels == 0,
        "several channels": channels > 1,
        "4 or more channels": channels >= 4,
        "16 or more channels": channels >= 16,
        "channels a multiple of 8": channels and channels % 8 == 0,
    })  # fmt: skip


@lru_cache(maxsize=8192)
def _storage(
    dtype: str, layout: str, unbatched: bool, gradient: bool, spelling: tuple[str, ...]
) -> Features:
    return those_true({
        dtype: True,
        "16-bit floats": dtype in ("float16", "bfloat16"),
        "integers": dtype in inputs.INTEGER_DTYPES,
        layout.replace("_", " "): True,
        "unbatched": unbatched,
        "gradient": gradient,
        **{f"spelled {word}": True for word in spelling},
    })  # fmt: skip


@lru_cache(maxsize=1024)
def op_features(name: str, *options: Any) -> Features:
    op = OPS[name]
    return those_true({name: True, **op.features(**dict(zip(op.options, options, strict=True)))})


def _tensor_features(case: Config) -> list[str]:
    found = ["large input"] if case.cells >= LARGE_INPUT_CELLS else []
    if case.gradient and case.gradient_layout != "contiguous":
        found += ["strided gradient", f"gradient {case.gradient_layout.replace('_', ' ')}"]
    if case.mismatch:
        found.append(f"mismatched {case.mismatch.tensor}")
    if case.stray_index is not None:
        found.append("index out of range")
    return found


def _clamp_features(case: Config) -> Features:
    return those_true({"clamp": True, "other clamp": not activation_of(case)})


def quantization_features(given: Quantization) -> Features:
    return those_true({
        "quantized": True,
        "zero point": given.zero_point,
        "output zero point": given.output_zero_point,
        "requantized": given[:2] != given[2:],
    })  # fmt: skip


def _telling_size(case: Config) -> int:
    """A fill shows the same features at every size, from 64 cells up to where its values repeat."""
    cells, distinct = case.cells, inputs.distinct_wholes(case.dtype)
    return min(cells, 64) if cells <= distinct or distinct > 4096 else 2 * distinct


@lru_cache(maxsize=8192)
def _fill_features(fill: str, cells: int, dtype: str, planes: int = 1) -> Features:
    return _value_features(inputs.generate(fill, cells, dtype, planes), dtype)


def _value_features(values: Array, dtype: str) -> Features:
    numbers = inputs.widened(values).tolist()
    limits = inputs.RANGES[dtype]
    finite = [value for value in numbers if math.isfinite(value)]
    ordinary = [
        v for v in finite if limits.smallest_normal <= abs(v) < limits.highest * 0.7 or v == 0
    ]
    found = those_true({
        "negative values": any(value < 0 for value in numbers),
        "zeros": 0 in ordinary,
        "ties": len(set(ordinary)) < len(ordinary),
        "fractions": any(value % 1 for value in ordinary),
        "extreme values": any(abs(v) >= limits.highest * 0.7 or v == limits.lowest for v in finite),
        "subnormal values": any(0 < abs(value) < limits.smallest_normal for value in finite),
        "NaN": any(value != value for value in numbers),
        "infinity": math.inf in numbers or -math.inf in numbers,
        "+inf": math.inf in numbers,
        "lowest value": inputs.bottom(dtype) in numbers,
    })  # fmt: skip
    return found if found.isdisjoint(SPECIAL_VALUES) else found | {"special values"}
