"""Conformance tests for pooling operators.

The public names load on first use, so that a worker needs only numpy and its framework.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poolcheck.arrays.guards import empty
    from poolcheck.cases.case import Case
    from poolcheck.dialects.dialect import Dialect
    from poolcheck.errors import InvalidPool, Unsupported, UsageError
    from poolcheck.oracles import expected
    from poolcheck.result import Result
    from poolcheck.runner.assertion import assert_conforms

__version__ = "0.4.0"
__all__ = [
    "Case",
    "Dialect",
    "InvalidPool",
    "Result",
    "Unsupported",
    "UsageError",
    "assert_conforms",
    "empty",
    "expected",
]

_HOMES = {
    "Case": "cases.case",
    "Dialect": "dialects.dialect",
    "InvalidPool": "errors",
    "Result": "result",
    "Unsupported": "errors",
    "UsageError": "errors",
    "assert_conforms": "runner.assertion",
    "empty": "arrays.guards",
    "expected": "oracles",
}
_PUBLIC_PACKAGES = ("kernels", "suites")


def __getattr__(name: str) -> object:
    if name in _PUBLIC_PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
