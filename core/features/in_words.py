"""Features as a reader would say them. Their short names are for regions, which are stored."""

from __future__ import annotations

from collections.abc import Iterable

from poolcheck.features.region import alternatives

# Each follows "with". A feature that is not here reads well as it is.
_PLAIN = {
    "uneven pads": "asymmetric pads",
    "pad above half the kernel": "a pad above half the kernel",
    "pad of a whole kernel": "a pad as large as the kernel",
    "explicit pad above half the kernel": "an explicit pad above half the kernel",
    "explicit pad of a whole kernel": "an explicit pad as large as the kernel",
    "overhang": "a window that overhangs the padded input",
    "dropped window": "a ceil-mode window that would start past the input",
    "empty window": "a window that holds only padding",
    "SAME": "SAME padding",
    "VALID": "VALID padding",
    "negative SAME total": "a SAME total pad below 0",
    "upsampling": "an adaptive output larger than the input",
    "uneven windows": "adaptive windows of unequal sizes",
    "unread tail": "last cells that no window reads",
    "kernel longer than input": "a kernel longer than the input",
    "kernel longer than padded input": "a kernel longer than the padded input",
    "long window": "a window of 64 or more cells",
    "window past 25 taps": "a window of over 25 cells",
    "window past 255 taps": "a window of over 255 cells",
    "wide output": "8 or more outputs along an axis",
    "deep output": "8 or more outputs along the first axis",
    "large plane": "over 256 cells a channel",
    "unlike axes": "arguments that differ between axes",
    "even kernel": "an even kernel",
    "pads counted": "count_include_pad",
    "pads not counted": "count_include_pad off",
    "negative divisor": "a negative divisor",
    "indices": "return_indices",
    "no indices": "return_indices off",
    "gradient": "a gradient",
    "several axes": "2D or 3D input",
    **{f"{rank}D": f"{rank}D input" for rank in (1, 2, 3)},
    "several planes": "several channels or images",
    "batch": "a batch above 1",
    "empty batch": "an empty batch",
    "empty axis": "an axis of size 0",
    "unbatched": "no batch axis",
    "contiguous": "contiguous input",
    "transposed": "transposed input",
    "invalid": "invalid arguments",
    "quantized": "quantization",
    "zero point": "a nonzero zero point",
    "output zero point": "a nonzero output zero point",
    "requantized": "another scale or zero point for the output",
    "clamp": "a clamp",
    "other clamp": "a clamp that is no ReLU",
    "neighbours": "another step beside the pool",
    "Pad before": "a Pad before the pool",
    "Pad of zeros": "a Pad of zeros before the pool",
    "Pad of another value": "a Pad of a value other than 0 before the pool",
    "Pad of own cells": "a reflecting or repeating Pad before the pool",
    "lopsided Pad": "a Pad that is wider at one end",
    "max after": "a max pool after the pool",
    "avg after": "an average after the pool",
    "padded pool after": "padding in the second pool",
    "Relu after": "a Relu after the pool",
    "Clip after": "a Clip after the pool",
    "ties": "equal values",
    "fractions": "values that are not whole",
    "extreme values": "values near the type's limits",
    "lowest value": "the type's lowest value",
    "special values": "NaN, infinite, extreme or subnormal values",
    "no window fits": "no window that fits",
    "sliced": "sliced input",
    "expanded": "expanded input",
    "strided gradient": "an upstream gradient that is not contiguous",
    **{
        f"gradient {layout}": f"an upstream gradient that is {layout}"
        for layout in ("channels last", "transposed", "sliced", "expanded")
    },
    "mismatched gradient": "an upstream gradient of the wrong shape",
    "mismatched indices": "indices of the wrong shape",
    "index out of range": "an index out of range",
    "huge argument": "a number past 32,767",
    "large input": "4,096 or more cells",
    "tiled windows": "a stride equal to the kernel",
    "whole axis": "a kernel as long as the input",
    "too many windows": "more fractional windows than there are places for",
    "no spare cell": "a fractional window at every place of an axis",
    "lone window": "a single fractional window on a longer axis",
    "uneven steps": "unequal steps between fractional windows",
    "unlike samples": "a random_u that differs between axes",
    "axis of length 1": "an axis of length 1",
}
# By feature, another that every case with it has, and that need not be said as well.
_IMPLIED = {
    **dict.fromkeys(("mismatched gradient", "mismatched indices", "strided gradient"), "gradient"),
    **dict.fromkeys(("SAME", "VALID"), "auto_pad"),
    **dict.fromkeys(("SAME_LOWER", "negative SAME total"), "SAME"),
    **dict.fromkeys(("uneven pads", "pad above half the kernel", "empty window"), "padding"),
    **dict.fromkeys(("overhang", "dropped window"), "ceil mode"),
    "pad of a whole kernel": "pad above half the kernel",
    **dict.fromkeys(("Pad of zeros", "Pad of another value", "Pad of own cells"), "Pad before"),
    **dict.fromkeys(("Pad before", "max after", "avg after"), "neighbours"),
    **dict.fromkeys(("Relu after", "Clip after"), "neighbours"),
    "batch": "several planes",
    "+inf": "infinity",
    "quantized": "integers",
    "3D": "several axes",
}


def without_implied(terms: Iterable[str]) -> list[str]:
    terms = list(terms)
    implied = {_IMPLIED.get(term) for term in terms}
    return [term for term in terms if term not in implied]


def in_plain_words(term: str) -> str:
    """A feature, or several with "or" between them."""
    words = (_PLAIN.get(name, name) for name in alternatives(term))
    return " or ".join(word.replace("spelled ", "arguments spelled as ") for word in words)
