"""A .pt2's graph, run node by node. It can call ATen's ops and arithmetic, and nothing else."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from poolcheck.models.engines.engine import CannotTell
from poolcheck.models.engines.pt2_archive import DTYPES, tensor_names

_OPERATORS = "add sub mul floordiv truediv mod pow neg pos eq ne lt le gt ge and_ or_ lshift rshift"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _OPERATORS.split()},
    **{f"math.{name}": getattr(math, name) for name in ("trunc", "floor", "ceil")},
    **{f"torch.sym_{n}": getattr(torch, f"sym_{n}") for n in ("max", "min", "int", "float", "not")},
    "torch.sym_ite": torch.sym_ite,
    "torch._sym_sqrt": math.sqrt,
    "torch.ops.higher_order.wrap_with_set_grad_enabled": lambda _, body, *given: body(*given),
    "torch.ops.higher_order.cond": lambda holds, yes, no, given: (yes if holds else no)(*given),
}
_BEYOND_TENSORS = ("from_file", "save", "_print", "warn")  # These reach files or the terminal.
_FORMATS = {
    1: torch.contiguous_format,
    2: torch.channels_last,
    3: torch.channels_last_3d,
    4: torch.preserve_format,
}
_KEYWORD = 2
Watch = Callable[[str, Any], None]


class _Values(dict[str, Any]):
    def __init__(self, watch: Watch, prefix: str) -> None:
        self.watch, self.prefix = watch, prefix

    def __setitem__(self, name: str, value: Any) -> None:
        self.watch(self.prefix + name, value)
        super().__setitem__(name, value)


def dtype_of(number: int) -> Any:
    if number not in DTYPES:
        raise CannotTell("it has a tensor of a type that poolcheck does not read")
    return getattr(torch, DTYPES[number])


def run_graph(graph: Any, watch: Watch, prefix: str, *given: Any) -> list[Any]:
    """`watch` is shown each value as it is made. A subgraph's have its name as their `prefix`."""
    values = _Values(watch, prefix)
    _bind(graph["inputs"], given, values)
    # Or all that a network computes would be held at once.
    last_read = {
        name: n for n, node in enumerate(graph["nodes"]) for name in tensor_names(node["inputs"])
    }
    last_read |= dict.fromkeys(tensor_names(graph["outputs"]), -1)
    for number, node in enumerate(graph["nodes"]):
        if node["target"].startswith("torch.ops.aten._assert_tensor_metadata"):
            continue  # It checks the device, and ours is the CPU.
        function, positional, named = _function(node["target"]), [], {}
        for each in node["inputs"]:
            value = _value(each["arg"], values)
            if each.get("kind") == _KEYWORD:
                named[each["name"]] = value
            else:
                positional.append(value)
        found, outputs = function(*positional, **named), node["outputs"]
        is_one = len(outputs) == 1 and not isinstance(found, list | tuple)
        if outputs:
            _bind(outputs, [found] if is_one or "as_tensors" in outputs[0] else found, values)
        for name in tensor_names(node["inputs"]):
            if last_read[name] == number:
                values.pop(name, None)
    return [_value(each, values) for each in graph["outputs"]]


def _function(target: str) -> Callable[..., Any]:
    if target in _FUNCTIONS:
        return _FUNCTIONS[target]
    match target.split("."):
        case ["torch", "ops", "aten", name, overload] if name not in _BEYOND_TENSORS:
            found = getattr(getattr(torch.ops.aten, name, None), overload, None)
            if isinstance(found, torch._ops.OpOverload):
                return found  # type: ignore[no-any-return]
    raise CannotTell(f"poolcheck does not run {target!r:.80}")


def _bind(places: Sequence[Any], found: Sequence[Any], values: _Values) -> None:
    for place, value in zip(places, found, strict=False):
        [(kind, content)] = place.items()
        if kind == "as_tensors":
            for each, part in zip(content, value, strict=True):
                values[each["name"]] = part
        elif isinstance(content, dict) and (name := content.get("name") or content.get("as_name")):
            values[name] = value


def _value(argument: Any, values: _Values) -> Any:
    [(kind, content)] = argument.items()
    match kind.removeprefix("as_"):
        case "none":
            return None
        case "int" | "ints" | "bool" | "bools" | "string" | "strings":
            return content
        case "float":
            return float(content)
        case "floats":
            return list(map(float, content))
        case "name" if content in values:
            return values[content]
        case "tensor" if content["name"] in values:
            return values[content["name"]]
        case "tensors":
            return [_value({"as_tensor": each}, values) for each in content]
        case "sym_int" | "sym_float" | "sym_bool" | "optional_tensor":
            return _value(content, values)
        case "sym_ints" | "sym_floats" | "sym_bools" | "optional_tensors":
            return [_value(each, values) for each in content]
        case "scalar_type":
            return dtype_of(content)
        case "memory_format" if content in _FORMATS:
            return _FORMATS[content]
        case "layout":
            return torch.strided
        case "device":
            return torch.device("cpu")
        case "graph":
            prefix = f"{values.prefix}{content['name']}/"
            return partial(run_graph, content["graph"], values.watch, prefix)
    raise CannotTell(f"poolcheck cannot supply the argument {content!r:.60}")
