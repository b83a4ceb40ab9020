"""The widths at which a number stops fitting a counter, a buffer or a type.

A kernel that counts taps in a byte is right until a window has 256 of them. So each number of a
case has a feature for each width that it passes: a kernel of 300 has "kernel past 63", "kernel past
127" and "kernel past 255". A finding can then say from which size on a fault appears.
"""

from __future__ import annotations

from functools import lru_cache

HUGE = "huge argument"
LEAST_HUGE = 2**15  # Many kernels keep a size in an int16, and rightly refuse more.
# 6 is a block of 64 lanes, and 24 is as far as float32 counts.
_BITS = (6, 7, 8, 15, 16, 24, 31, 32)
NUMBERS = ("batch", "channels", "length", "kernel", "stride", "dilation", "pad", "span", "output")
# By number, its features from the narrowest width up.
WIDTHS = {name: tuple(f"{name} past {2**bits - 1}" for bits in _BITS) for name in NUMBERS}
WIDTH_WORDS = tuple(word for words in WIDTHS.values() for word in words)


def width_features(**numbers: int) -> frozenset[str]:
    wide = [_past(name, abs(n)) for name, n in numbers.items() if abs(n) >= 2 ** _BITS[0]]
    return frozenset().union(*wide)


@lru_cache(maxsize=4096)
def _past(name: str, number: int) -> frozenset[str]:
    words = [word for bits, word in zip(_BITS, WIDTHS[name], strict=True) if number >= 2**bits]
    return frozenset([*words, HUGE] if number >= LEAST_HUGE else words)
