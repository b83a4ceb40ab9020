"""Compiles everything at once, for a process that will fork or must not pause later."""

from __future__ import annotations

from poolcheck.kernels.axes import whole_axis
from poolcheck.kernels.native.driver import helper, leader
from poolcheck.kernels.steps.catalogue import address_of, specialisations
from poolcheck.kernels.windows import windows_of


def precompile() -> None:
    """Compile every specialisation, or load it from the cache. It starts no thread."""
    for step in specialisations():
        address_of(*step)
    leader()
    helper()
    windows_of(whole_axis(1), False).table()
