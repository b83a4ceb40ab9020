"""An ONNX file made ready for reading or running: its weights, its functions and its taps."""

from __future__ import annotations

import math
from collections.abc import Collection
from pathlib import Path, PurePath
from typing import Any

import onnx
from onnx import TensorProto, external_data_helper, helper

from poolcheck.errors import UsageError
from poolcheck.models.engines.engine import CannotTell, first_line

_MOST_NODES = 500_000


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name


def subgraph_prefix(outer: str, node_number: int, attribute: str) -> str:
    """Two branches may use one name, so a subgraph's tensors get this in front of theirs."""
    return f"{outer}{node_number}/{attribute}/"


def read_external_data(tensor: Any, folder: Path) -> None:
    """onnx's own loader refuses a link, and a Hugging Face cache holds nothing else."""
    if not external_data_helper.uses_external_data(tensor):
        return
    entries = {entry.key: entry.value for entry in tensor.external_data}
    place = PurePath(entries["location"])
    if place.is_absolute() or ".." in place.parts or not (folder / place).is_file():
        raise ValueError(f"{str(place)!r} is no file in the model's folder")
    size = math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    with (folder / place).open("rb") as file:
        file.seek(int(entries.get("offset", 0)))
        tensor.raw_data = file.read(min(size, int(entries.get("length", size))))
    tensor.data_location = TensorProto.DEFAULT
    tensor.ClearField("external_data")


def with_weights(path: Path) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        for tensor in external_data_helper._get_all_tensors(model):
            read_external_data(tensor, path.parent)
    except Exception as error:  # Protobuf has an error type of its own.
        raise CannotTell(f"poolcheck cannot load its weights: {first_line(error)}") from None
    return model


def inlined(model: Any) -> Any:
    """With each call of a function replaced by that function's nodes."""
    if not model.functions:
        return model
    import onnx_ir  # Only now, since it imports sympy, which takes longer than most checks.
    from onnx_ir.passes import common

    try:
        whole = onnx_ir.from_proto(model)
        common.InlinePass().requires(whole)
        _inlined_length(whole.graph, whole.functions, {})
        for function in whole.functions.values():  # Runtimes go by the model's opsets too.
            function.opset_imports.update(whole.opset_imports)
        common.NameFixPass()(common.InlinePass()(whole))
        return onnx_ir.to_proto(whole)
    except (onnx_ir.passes.InvariantError, RuntimeError, ValueError) as error:
        raise UsageError(f"its functions cannot be inlined: {first_line(error)}") from None


def _inlined_length(graph: Any, functions: Any, lengths: dict[object, int]) -> int:
    """Twenty functions that each call the next twice make a million nodes."""
    total = 0
    for callee in (node.op_identifier() for node in graph.all_nodes()):
        if callee in functions and callee not in lengths:
            lengths[callee] = _inlined_length(functions[callee], functions, lengths)
        if (total := total + lengths.get(callee, 1)) > _MOST_NODES:
            raise ValueError(f"they make over {_MOST_NODES:,} nodes")
    return total


def forget_shapes(graph: Any) -> None:
    graph.ClearField("value_info")
    for value in *graph.input, *graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")


def tap(graph: Any, taps: Collection[str], prefix: str = "") -> dict[str, str]:
    """Add nodes that copy these tensors, and return the name of each copy.

    A subgraph may run any number of times. So for a tensor inside one, the copy is only the number
    of cells that it has had, and that is 0 if no run has reached it.
    """
    copies: dict[str, str] = {}
    nodes = list(graph.node)
    for name in [each.name for each in graph.input] + [n for node in nodes for n in node.output]:
        if (key := prefix + text(name)) in taps:
            copies[key] = f"tap {key}"
            graph.node.append(
                helper.make_node("Size" if prefix else "Identity", [name], [copies[key]])
            )
    for number, node in enumerate(nodes):
        bodies = {each.name: each.g for each in node.attribute if each.HasField("g")}
        for attribute, body in bodies.items():
            for key, count in tap(body, taps, subgraph_prefix(prefix, number, attribute)).items():
                for each in bodies.values():  # The other branch of an If must give a count too.
                    name = count if each is body else f"no {count}"
                    if each is not body:
                        zero = helper.make_tensor(name, TensorProto.INT64, [], [0])
                        each.node.append(helper.make_node("Constant", [], [name], value=zero))
                    each.output.append(helper.make_tensor_value_info(name, TensorProto.INT64, []))
                node.output.append(each_turn := f"each {count}")
                copies[key] = f"all {count}"
                total = helper.make_node("ReduceSum", [each_turn], [copies[key]], keepdims=0)
                graph.node.append(total)
    return copies
