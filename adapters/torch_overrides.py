"""Running a file that overrides ATen ops, so that the calls which reach each are counted."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any
from unittest.mock import patch

from poolcheck.adapters.user import load_module


def run_setup(place: str, torch: Any, calls: dict[str, int]) -> ModuleType:
    """`calls` gets a count for each override, by the op's name and the dispatch key."""
    register = torch.library.Library.impl  # The other ways of torch.library all lead here.

    def counting(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **more: Any) -> Any:
        if fn is not torch.library.fallthrough_kernel:
            name = op_name if isinstance(op_name, str) else op_name.name()
            key = dispatch_key or library.dispatch_key
            fn = _counted(fn, f"{name.removeprefix('aten::')} {key}".strip(), calls)
        return register(library, op_name, fn, dispatch_key, **more)

    with patch.object(torch.library.Library, "impl", counting):
        return load_module(place)


def _counted(function: Callable[..., Any], name: str, calls: dict[str, int]) -> Callable[..., Any]:
    calls[name] = 0

    @wraps(function)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        calls[name] += 1
        return function(*arguments, **keywords)

    return counted
