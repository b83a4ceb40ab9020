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

from poolcheck.errors import UsageError
from poolcheck.models.engines.pt2_archive import DTYPES, read_program, tensor_names, user_inputs
from poolcheck.models.readers.excerpts import padded_excerpt
from poolcheck.models.readers.pools import (
    Names,
    Padding,
    Pool,
    Reader,
    Shape,
    Snapshot,
    case_of,
    channels_first,
    depths,
    reduces_planes,
)
from poolcheck.models.readers.pt2_sizes import Unbound, evaluate, holds, symbols_in

_POOL = re.compile(r"_?((?:adaptive_)?(?:max|avg)_(?:un)?pool)([123])d(?:_with_indices)?")
_REDUCTIONS = {"mean": "global_avg", "amax": "global_max"}
_RESHAPES = ("squeeze", "unsqueeze", "view", "reshape", "flatten", "clone", "contiguous")
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_NEVER_NEGATIVE = ("relu", "relu6", "sigmoid", "hardsigmoid", "abs", "softmax")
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
        pools = list(scope.pools("", Names()))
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
    """One graph of the program, with its symbols set."""

    def __init__(self, graph: Any, symbols: Mapping[str, int]) -> None:
        self.graph, self.symbols = graph, symbols
        self.steps = [
            (
                list(tensor_names(n["inputs"])),
                list(tensor_names(n["outputs"])),
                "pool" in _function(n),
            )
            for n in graph["nodes"]
        ]
        self.producer: dict[str, Any] = {}
        self.readers: dict[str, list[Any]] = {
            name: [None] for name in tensor_names(graph["outputs"])
        }
        for node, (reads, writes, _) in zip(graph["nodes"], self.steps, strict=True):
            self.producer |= dict.fromkeys(writes, node)
            for name in reads if not _function(node).startswith(("sym_", "_assert")) else ():
                self.readers.setdefault(name, []).append(node)
        self.used = set(tensor_names(graph["outputs"]))
        for node, (reads, writes, _) in zip(graph["nodes"][::-1], self.steps[::-1], strict=True):
            if self.used.intersection(writes) or _function(node).endswith("_"):  # In place.
                self.used.update(reads)

    def pools(self, prefix: str, names: Names) -> Iterator[Pool]:
        found = zip(self.graph["nodes"], self.steps, depths(self.steps), strict=True)
        for node, (reads, writes, is_pool), depth in found:
            function = _function(node)
            name = prefix + str(node.get("name") or next(iter(writes), function))
            for given in node["inputs"]:
                if inner := given["arg"].get("as_graph"):
                    scope = _Scope(inner["graph"], self.symbols)
                    yield from scope.pools(f"{name}/{inner['name']}/", names)
            if is_pool or (function in _REDUCTIONS and self._reduces_planes(node, reads[0])):
                pool = Pool(names.unique(name), function, is_reduction=not is_pool, depth=depth)
                pool = replace(pool, is_used=not self.used.isdisjoint(writes))
                try:
                    pool = replace(pool, input_shape=self._shape(reads[0]))
                    yield self._with_case(pool, node, reads[0], writes)
                except UsageError as error:
                    yield replace(pool, reason=str(error))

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

    def _reduced(self, node: Any, source: str) -> tuple[int, list[int]]:
        rank = len(self.graph["tensor_values"][source]["sizes"])
        return rank, sorted(axis % max(rank, 1) for axis in self._arguments(node).get("dim") or ())

    def _reduces_planes(self, node: Any, source: str) -> bool:
        rank, axes = self._reduced(node, source)
        return bool(reduces_planes(axes, rank)) and not (rank == 3 and self._normalises(node))

    def _normalises(self, mean: Any) -> bool:
        """Whether a mean over the last axis is a step of a layer or RMS normalisation."""
        for reader in self._after(mean):
            further = map(_function, self._after(reader) if _function(reader) == "add" else ())
            if _function(reader) == "sub" or {"sqrt", "rsqrt"}.intersection(further):
                return True
        return False

    def _after(self, node: Any) -> list[Any]:
        return [
            n for name in tensor_names(node["outputs"]) for n in self.readers.get(name, ()) if n
        ]

    def _with_case(self, pool: Pool, node: Any, source: str, writes: list[str]) -> Pool:
        given, shape = self._arguments(node), pool.input_shape
        if not (dtype := DTYPES.get(self.graph["tensor_values"][source]["dtype"])):
            raise UsageError("poolcheck has no oracle for the type of its input")
        if pool.is_reduction:
            if self._reduced(node, source)[1][0] == 1:
                shape = channels_first(shape)
            case = case_of({"op": _REDUCTIONS[pool.op_type], "dtype": dtype}, shape)
            return replace(pool, case=case, factor=self._factor(writes[0]))
        if not (parts := _POOL.fullmatch(pool.op_type)):
            raise UsageError(f"poolcheck has no oracle for {pool.op_type}")
        op, rank = parts[1].removesuffix("_pool"), int(parts[2])
        if op == "max_unpool":
            raise UsageError("the program does not say which windows it unpools")
        fields = {"op": op, "dtype": dtype, **_fields(op, rank, given)}
        if writes[1:] and writes[1] in self.readers:
            fields["return_indices"] = True
        if len(shape) == rank + 1:
            fields["unbatched"], shape = True, (1, *shape)
        else:
            fields["layout"] = self._layout(source)
        case, padding = case_of(fields, shape), self._padding(source, rank)
        feeder = self.producer.get(source)
        if feeder and padding:
            feeder = self.producer.get(next(tensor_names(feeder["inputs"])))
        never_negative = bool(feeder) and _function(feeder).rstrip("_") in _NEVER_NEGATIVE
        pool = replace(pool, case=case, padding=padding, never_negative=never_negative)
        return replace(pool, excerpt=padded_excerpt(pool), factor=self._factor(writes[0]))

    def _layout(self, name: str) -> str:
        """torch picks its kernel by the order of the axes in memory."""
        shape, listed = self._shape(name), self.graph["tensor_values"][name].get("strides", ())
        with suppress(UsageError):
            strides = dict(enumerate(map(self._number, listed)))
            order = sorted((n for n in strides if shape[n] > 1), key=lambda n: -strides[n])
            if order != sorted(order):
                return "channels_last" if order[-1] == 1 else "transposed"
        return "contiguous"

    def _padding(self, source: str, rank: int) -> Padding | None:
        pad = self.producer.get(source)
        if not pad or _function(pad) not in ("pad", "constant_pad_nd"):
            return None
        given = self._arguments(pad)
        listed, mode = [*given["pad"], *[0] * 2 * rank], _PAD_MODES[given.get("mode", "constant")]
        if any(listed[2 * rank :]):
            return None
        pads = (*listed[: 2 * rank : 2][::-1], *listed[1 : 2 * rank : 2][::-1])
        return Padding(pads, mode, float(given.get("value") or 0))

    def _factor(self, name: str) -> float | None:
        factor = None
        for _ in self.steps:
            readers = self.readers.get(name, [])
            if len(readers) != 1 or not (node := readers[0]):
                break
            if (function := _function(node)) not in _RESHAPES:
                function = function.rstrip("_")
                other = self._arguments(node).get("other") if function in ("mul", "div") else None
                if not isinstance(other, int | float) or not other:
                    break
                factor = (factor or 1) * (other if function == "mul" else 1 / other)
            name = next(tensor_names(node["outputs"]))
        return factor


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
