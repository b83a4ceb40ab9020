"""One spelling of a Python call to a pool."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from poolcheck.adapters.program import keywords
from poolcheck.cases.case import Case


class Call(NamedTuple):
    path: str
    is_layer: bool
    arguments: list[str]  # Source, with placeholders.
    values: dict[str, Any]

    @property
    def layer(self) -> str:
        """A line that makes the layer `pool`, if the call is to one."""
        return f"pool = {self.path}({', '.join(self.arguments)})" if self.is_layer else ""

    def on(self, *tensors: str) -> str:
        if self.is_layer:
            return f"pool({', '.join(tensors)})"
        first = [tensor for tensor in tensors if "=" not in tensor]
        last = [tensor for tensor in tensors if "=" in tensor]
        return f"{self.path}({', '.join([*first, *self.arguments, *last])})"


def sizes(case: Case, values: tuple[int, ...]) -> int | list[int]:
    return values[0] if "scalars" in case.spelling and len(set(values)) == 1 else list(values)


def spelled(
    case: Case, path: str, is_layer: bool, arguments: dict[str, Any], defaults: Mapping[str, Any]
) -> Call:
    """`arguments` are in their documented order. A stride equal to the kernel is the default."""
    omit = "defaults_omitted" in case.spelling
    if omit and case.is_sliding and case.stride == case.kernel:
        arguments["stride"] = None
    if "positional" in case.spelling:
        return Call(path, is_layer, [f"${name}" for name in arguments], arguments)
    if omit:
        arguments = {
            name: value
            for name, value in arguments.items()
            if name not in defaults or value not in (defaults[name], [defaults[name]] * case.rank)
        }
    return Call(path, is_layer, keywords(arguments), arguments)
