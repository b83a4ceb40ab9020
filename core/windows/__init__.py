"""How a pool's windows lie on its input.

An op is a reduction, such as the maximum, over some kind of windows. On an axis of 5 cells:

    sliding, kernel 2 and stride 2:   [0 1] [2 3]
    adaptive, output size 2:          [0 1 2] [2 3 4]
    global:                           [0 1 2 3 4]
    fractional, kernel 2 and size 3:  [0 1] [2 3] [3 4]

Each kind is one class. An op names its kind, and `case.windows` is an object of that class. Code
that needs an output size, the features of the windows or a small example asks that object, and so
does not have to know which kinds there are.
"""

from __future__ import annotations

from poolcheck.windows.adaptive import AdaptiveWindows, GlobalWindows
from poolcheck.windows.base import Windows as Windows
from poolcheck.windows.fractional import FractionalWindows
from poolcheck.windows.sliding import SlidingWindows

KINDS: dict[str, type[Windows]] = {
    "sliding": SlidingWindows,
    "adaptive": AdaptiveWindows,
    "global": GlobalWindows,
    "fractional": FractionalWindows,
}
# The fields that have one number an axis, each with its value on an axis of one cell.
PER_AXIS = {name: value for kind in KINDS.values() for name, value in kind.PER_AXIS.items()}
