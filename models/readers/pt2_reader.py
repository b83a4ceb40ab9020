"""The pooling nodes of a saved `torch.export` program.

Only the archive's JSON is read. `torch.export.load` would load the weights and unpickle them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from poolcheck.cases.case import Case
from poolcheck.errors import UsageError
from poolcheck.models.engines.pt2_archive import DTYPES, read_program, tensor_names, user_inputs
from poolcheck.models.readers.excerpts import padded_excerpt
from poolcheck.models.readers.neighbours import RELU, Operation, Pad, Wiring, roles
from poolcheck.models.readers.pools import (
    Names,
    PoolNode,
    Port,
    Reader,
    Shape,
    Snapshot,
    case_of,
    channels_first,
    reduces_planes,
)
from poolcheck.models.readers.pt2_sizes import Unbound, evaluate, holds, symbols_in

_POOL = re.compile(r"_?((?:adaptive_)?(?:max|avg)_(?:un)?pool)([123])d(?:_with_indices)?")
_REDUCTIONS = {"mean": "global_avg", "amax": "global_max"}
_ROLES = roles(
    copy="clone contiguous dropout",
    reshape="squeeze unsqueeze view reshape flatten",
    transpose="permute transpose",
    pad="pad constant_pad_nd",
    scale="mul div",
    clamp="relu relu6 hardtanh",
    positive="sigmoid hardsigmoid abs softmax",
    size="sym_size sym_numel sym_stride _assert_tensor_metadata",
    subtract="sub",
    add="add",
    root="sqrt rsqrt",
)
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_BITS = {"float16": 16, "bfloat16": 8}


class Pt2Reader(Reader):
    dialect = library = "torch"

    def __init__(self, path: Path) -> None:
        program = read_program(path)
        self.graph, self.ranges = program["graph_module"]["graph"], program["range_constraints"]
        self.guards = program.get("guards_code", [])
        self._formulas: dict[str, str] = {}
        self.inputs = {
            name: tuple(self._side(name, *side) for side in enumerate(self._sides(name)))
            for name in user_inputs(program)
        }
        scope = _Scope(self.graph, {})
        self.ports = {
            name: Port(
                DTYPES.get(self.graph["tensor_values"][name]["dtype"], "object"),
                channels_last=scope.wiring.has_channels_last(name, len(sides)),
                is_read=name in scope.used,
            )
            for name, sides in self.inputs.items()
        }
        self._exported_at = dict(self.examples)
        types = (DTYPES.get(each["dtype"], "") for each in self.graph["tensor_values"].values())
        self.bits = min((_BITS.get(dtype, 32) for dtype in types), default=32)

    def _sides(self, name: str) -> Any:
        return self.graph["tensor_values"][name]["sizes"]

    def _side(self, name: str, axis: int, side: Any) -> int | str:
        if "as_int" in side:
            return int(side["as_int"])
        formula = side["as_expr"]["expr_str"]
        # Its symbols are named anew at each export, so a dimension goes by its first place.
        label = self._formulas.setdefault(formula, f"{name}:{axis}")
        if hint := side["as_expr"].get("hint"):
            self.examples = {**self.examples, label: int(hint["as_int"])}
        return label

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        try:
            symbols, refusal = self._symbols(sizes), ""
        except UsageError as error:
            symbols = {}
            with suppress(UsageError):
                symbols = self._symbols(self.examples)
            refusal = str(error)
        scope = _Scope(self.graph, symbols)
        pools = list(scope.pools("", Names(), False))
        if refusal:
            refused = [replace(pool, input_shape=(), reason=refusal) for pool in pools]
            return Snapshot(refused, undefined=refusal)
        return Snapshot(pools)

    def _symbols(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """An input's side is a symbol, or a whole multiple of one plus a constant."""
        symbols: dict[str, int] = {}
        for formula, label in self._formulas.items():
            if label not in sizes:
                raise UsageError(f"its input is symbolic. Give the size: --dim {label}=SIZE")
            for name in symbols_in(formula)[:1]:
                base, step = (evaluate(formula, {**symbols, name: n}) for n in (0, 1))
                value = symbols.setdefault(name, int((sizes[label] - base) // (step - base or 1)))
                bounds = self.ranges.get(name, {})
                # torch gives 2 as the least size of a dimension that may well be 1.
                low, high = bounds.get("min_val") or 0, bounds.get("max_val") or value
                is_too_low = low > 2 and value < low
                if evaluate(formula, symbols) != sizes[label] or is_too_low or value > high:
                    raise UsageError(f"the program was not exported for this size of {label}")
        # The size at which it was exported needs no proof.
        for guard in self.guards if sizes != self._exported_at else ():
            if not holds(guard, self.shapes(sizes)):
                raise UsageError(
                    f"the program was not exported for this size: it needs {guard:.80}"
                )
        return symbols


def _function(node: Any) -> str:
    """Such as `max_pool2d`, for an ATen op. Any other keeps its namespace."""
    space, _, name = node["target"].removeprefix("torch.ops.").partition(".")
    return str(name.partition(".")[0] if space == "aten" else f"{space}.{name}")


class _Scope:
    """One graph of the program, with its symbols set. `name` is that of a subgraph."""

    def __init__(self, graph: Any, symbols: Mapping[str, int], name: str = "") -> None:
        self.graph, self.symbols, self.name = graph, symbols, name
        self.nodes: dict[Operation, Any] = {}
        for node in graph["nodes"]:
            reads, writes = (list(tensor_names(node[key])) for key in ("inputs", "outputs"))
            role = _ROLES.get(_function(node).rstrip("_"), "")
            self.nodes[Operation(_function(node), reads, writes, role)] = node
        self.used = set(tensor_names(graph["outputs"]))
        self.wiring = Wiring(list(self.nodes), set(self.used), self._amount)
        for each in reversed(self.nodes):
            if self.used.intersection(each.writes) or each.kind.endswith("_"):  # In place.
                self.used.update(each.reads)

    def pools(self, prefix: str, names: Names, is_conditional: bool) -> Iterator[PoolNode]:
        for op, node in self.nodes.items():
            name = prefix + str(node.get("name") or next(iter(op.writes), op.kind))
            for given in node["inputs"]:
                if inner := given["arg"].get("as_graph"):
                    scope = _Scope(inner["graph"], self.symbols, f"{self.name}{inner['name']}/")
                    yield from scope.pools(f"{name}/{inner['name']}/", names, True)
            if not (op.is_named_pool or (op.kind in _REDUCTIONS and self._reduced_layout(op))):
                continue
            pool = PoolNode(names.unique(name), op.kind, is_reduction=not op.is_named_pool)
            try:
                pool = replace(pool, input_shape=self._shape(op.reads[0]))
                pool = replace(pool, case=self._case(pool, op))
            except UsageError as error:
                pool = replace(pool, reason=str(error))
            if not self.wiring.normalises(op, pool):
                pool = self.wiring.surrounded(op, pool)
                yield replace(
                    pool,
                    excerpt=padded_excerpt(pool),
                    tensors=tuple(self.name + tensor for tensor in pool.tensors),
                    is_used=not self.used.isdisjoint(op.writes),
                    is_conditional=is_conditional,
                )

    def _number(self, item: Any) -> Any:
        if "as_name" in item:
            return self._number(self.graph["sym_int_values"][item["as_name"]])
        if "as_expr" in item:
            return int(evaluate(item["as_expr"]["expr_str"], self.symbols))
        return item["as_int"]

    def _arguments(self, node: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for given in node["inputs"]:
            [(kind, value)] = given["arg"].items()
            if kind == "as_sym_ints":
                value = list(map(self._number, value))
            elif kind in ("as_sym_int", "as_float"):
                value = self._number(value) if kind == "as_sym_int" else float(value)
            found[given["name"]] = None if kind == "as_none" else value
        return found

    def _shape(self, name: str) -> Shape:
        sides = self.graph["tensor_values"][name]["sizes"]
        rest = tuple(map(self._number, sides[1:]))
        try:
            return (*map(self._number, sides[:1]), *rest)
        except Unbound:  # A batch that the data decides, such as one of boxes, changes no window.
            return (1, *rest)

    def _reduced_layout(self, op: Operation) -> str:
        rank = len(self.graph["tensor_values"][op.reads[0]]["sizes"])
        return reduces_planes(self._arguments(self.nodes[op]).get("dim") or (), rank)

    def _case(self, pool: PoolNode, operation: Operation) -> Case:
        given, shape = self._arguments(self.nodes[operation]), pool.input_shape
        source, writes = operation.reads[0], operation.writes
        if not (dtype := DTYPES.get(self.graph["tensor_values"][source]["dtype"])):
            raise UsageError("poolcheck has no oracle for the type of its input")
        if pool.is_reduction:
            operation.channels_last = self._reduced_layout(operation) == "last"
            shape = channels_first(shape) if operation.channels_last else shape
            return case_of({"op": _REDUCTIONS[pool.op_type], "dtype": dtype}, shape)
        if not (parts := _POOL.fullmatch(pool.op_type)):
            raise UsageError(f"poolcheck has no oracle for {pool.op_type}")
        op, rank = parts[1].removesuffix("_pool"), int(parts[2])
        if op == "max_unpool":
            raise UsageError("the program does not say which windows it unpools")
        fields = {"op": op, "dtype": dtype, **_fields(op, rank, given)}
        if writes[1:] and writes[1] in self.used:
            fields["return_indices"] = True
        if len(shape) == rank + 1:
            fields["unbatched"], shape = True, (1, *shape)
        else:
            fields["layout"] = self._layout(source)
        return case_of(fields, shape)

    def _layout(self, name: str) -> str:
        """torch picks its kernel by the order of the axes in memory."""
        shape, listed = self._shape(name), self.graph["tensor_values"][name].get("strides", ())
        with suppress(UsageError):
            strides = dict(enumerate(map(self._number, listed)))
            order = sorted((n for n in strides if shape[n] > 1), key=lambda n: -strides[n])
            if order != sorted(order):
                return "channels_last" if order[-1] == 1 else "transposed"
        return "contiguous"

    def _amount(self, op: Operation) -> object:
        """As the operation's role says. None if it follows a size that is not known."""
        try:
            given, kind = self._arguments(self.nodes[op]), op.kind.rstrip("_")
        except UsageError:
            return None
        if op.role == "pad":  # torch lists the last axis first.
            mode, pads = _PAD_MODES[given.get("mode", "constant")], given["pad"]
            return Pad(pads[::2][::-1], pads[1::2][::-1], mode, float(given.get("value") or 0))
        if op.role == "scale" and isinstance(other := given.get("other"), int | float) and other:
            return other if kind == "mul" else 1 / other
        if kind == "transpose":
            order = list(range(len(self.graph["tensor_values"][op.reads[0]]["sizes"])))
            first, second = given["dim0"], given["dim1"]
            order[first], order[second] = order[second], order[first]
            return order
        if kind == "hardtanh":
            return given.get("min_val", -1), given.get("max_val", 1)
        return {"relu": RELU, "relu6": (0, 6), "permute": given.get("dims")}.get(kind)


def _fields(op: str, rank: int, given: Mapping[str, Any]) -> dict[str, Any]:
    def listed(name: str, default: object) -> list[Any]:
        value = given.get(name, [])
        value = default if value == [] else value
        values = value if isinstance(value, list) else [value]
        return values * rank if len(values) == 1 else values

    if op.startswith("adaptive"):
        return {"output_size": listed("output_size", None)}
    kernel = listed("kernel_size", None)
    fields = {
        "kernel": kernel,
        "stride": listed("stride", kernel),
        "pads": listed("padding", 0) * 2,
    }
    fields["ceil_mode"] = given.get("ceil_mode", False)
    if op == "max":
        return fields | {"dilation": listed("dilation", 1)}
    counted, divisor = given.get("count_include_pad", True), given.get("divisor_override")
    return fields | {"count_include_pad": counted, "divisor_override": divisor}
