"""The words in which coverage and regions are written. Each names a feature of a case.

Baselines store these names, so a name never changes its meaning.

A *non-default* feature is one that a plain case lacks. Shrinking may lose these, but gains none.
The other features (sizes, exact numbers, and the absence of a flag) come and go as it shrinks.
"""

from __future__ import annotations

import re

from poolcheck.arrays import inputs
from poolcheck.cases.fields import SPELLINGS
from poolcheck.errors import choose
from poolcheck.features.widths import HUGE, WIDTH_WORDS
from poolcheck.ops import OPS

GEOMETRY_NON_DEFAULTS = (
    *("padding", "uneven pads", "pad above half the kernel", "pad of a whole kernel", "dilation"),
    *("ceil mode", "overhang", "dropped window", "empty window"),
    *("auto_pad", "VALID", "SAME", "SAME_LOWER", "negative SAME total"),
    *("upsampling", "uneven windows"),
)
_OPTION_NON_DEFAULTS = (
    *("pads counted", "divisor_override", "negative divisor", "indices", "gradient"),
    *("several axes", "3D", "several planes", "batch", "empty batch", "empty axis", "unbatched"),
    *("channels last", "transposed", "float64", "16-bit floats", "integers", "invalid"),
)
_OPT_IN_NON_DEFAULTS = (
    *("quantized", "zero point", "requantized", "p other than 1", "fractional p", "infinite p"),
    *("neighbours", "Pad before", "Pad of zeros", "Pad of another value", "Pad of own cells"),
    *("lopsided Pad", "max after", "avg after", "padded pool after", "Relu after", "Clip after"),
    *("clamp", *inputs.VIEWS, HUGE, "strided gradient"),
    *("unlike samples", "lone window", "uneven steps"),
    *(f"gradient {layout.replace('_', ' ')}" for layout in inputs.ALL_LAYOUTS[1:]),
)
WRONG_TENSORS = ("mismatched gradient", "mismatched indices", "index out of range")
SPECIAL_VALUES = ("extreme values", "subnormal values", "NaN", "infinity", "+inf")
VALUE_NON_DEFAULTS = ("negative values", "zeros", "ties", "fractions", *SPECIAL_VALUES)
INVALID_ARGUMENTS = (
    *("kernel below 1", "stride below 1", "dilation below 1", "negative pad", "divisor 0"),
    *("pads together with auto_pad", "negative output size", "output size 0", "p 0", "negative p"),
    *("no window fits", "too many windows", *WRONG_TENSORS),
)
SIZES = (
    *("overlapping windows", "gaps between windows", "unread tail", "kernel longer than input"),
    *("long window", "wide output", "4 or more channels", "16 or more channels"),
)
_OTHERS = (
    *("1D", "2D", *inputs.DTYPES, "contiguous", "no indices", "pads not counted"),
    *("several channels", "several windows", "even kernel", "stride above 1", "stride above 2"),
    *("kernel above 1", "kernel above 2", "kernel above 4", "lowest value", "special values"),
    *("channels a multiple of 8", "unlike axes", "window past 25 taps", "window past 255 taps"),
    *("deep output", "large plane", "kernel longer than padded input", "explicit pads"),
    *("explicit pad above half the kernel", "explicit pad of a whole kernel"),
    *("VALID with ceil mode", "SAME with ceil mode", "other clamp", "output zero point"),
    *(
        "large input",
        "tiled windows",
        "whole axis",
        "axis of length 1",
        "no spare cell",
        *WIDTH_WORDS,
    ),
)
EDGE_CLASSES = GEOMETRY_NON_DEFAULTS + SIZES + _OPTION_NON_DEFAULTS + VALUE_NON_DEFAULTS
_SPELLED = tuple(f"spelled {word}" for word in SPELLINGS)
NON_DEFAULTS = frozenset(
    GEOMETRY_NON_DEFAULTS
    + _OPTION_NON_DEFAULTS
    + _OPT_IN_NON_DEFAULTS
    + VALUE_NON_DEFAULTS
    + _SPELLED
).union(INVALID_ARGUMENTS)
# All but the exact numbers, such as "kernel 3".
WORDS = tuple(
    dict.fromkeys(
        (*OPS, *INVALID_ARGUMENTS, *EDGE_CLASSES, *_OPT_IN_NON_DEFAULTS, *_SPELLED, *_OTHERS)
    )
)


def check_feature(given: object) -> str:
    """The feature that a person means, in any letter case."""
    if re.fullmatch(r"(kernel|stride|dilation) \d+", str(given)):
        return str(given)
    return choose("feature", given, WORDS)
