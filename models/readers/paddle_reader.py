"""The pooling ops of a Paddle inference model, with the shapes that a run on Paddle gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.adapters.spec import parse_spec
from poolcheck.dialects.dialect import dialect_of
from poolcheck.errors import UsageError
from poolcheck.models.engines import sentence
from poolcheck.models.engines.engine import Job, first_line
from poolcheck.models.engines.paddle import Paddle, dtype_name
from poolcheck.models.readers.neighbours import RELU, Operation, Pad, Wiring, roles
from poolcheck.models.readers.pools import (
    Names,
    PoolNode,
    Port,
    Reader,
    Snapshot,
    as_computed,
    case_of,
    channels_first,
    reduces_planes,
)
from poolcheck.result import Array

_POOLS = ("pool2d", "pool3d", "lp_pool2d", "max_pool2d_with_index", "max_pool3d_with_index")
_REDUCTIONS = {"mean": "global_avg", "max": "global_max"}
_ROLES = roles(
    copy="squeeze unsqueeze assign",
    reshape="reshape flatten",
    size="shape shape64",
    subtract="subtract",
    add="add scale",  # A scale that is no plain factor adds its bias.
    root="sqrt rsqrt",
)
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class PaddleReader(Reader):
    dialect = library = "paddle"

    def __init__(self, path: Path) -> None:
        import paddle  # noqa: F401  # So that its absence is not taken for a damaged file.

        try:
            self.engine = Paddle(Job(parse_spec("paddle"), path))
        except Exception as error:  # Paddle has many error types.
            raise UsageError(f"Paddle cannot read it: {first_line(error)}") from None
        self.inputs = {
            name: tuple(f"{name}:{axis}" if n < 0 else n for axis, n in enumerate(value.shape))
            for name, value in self.engine.inputs.items()
        }
        self.ops = self.engine.program.global_block().ops
        self._key = self.engine.tensor_key
        wiring = Wiring([self._operation(op, {}) for op in self.ops], ())
        self.ports = {
            name: Port(
                dtype_name(value),
                channels_last=wiring.has_channels_last(self._key(value), len(value.shape)),
            )
            for name, value in self.engine.inputs.items()
        }
        self._pools = [op for op in self.ops if "pool" in _kind(op) or _layout(op)]
        self._in_blocks = [kind for op in self.ops for kind in _inner_kinds(op) if "pool" in kind]
        if any("quantize" in _kind(op) for op in self.ops):
            self.bits = 8
        elif "xf16>" in str(self.engine.program):
            self.bits = 16

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        wanted = [v for op in self._pools for v in (*op.operands_source(), op.result(0))]
        wanted += [op.operand_source(1) for op in self.ops if _kind(op) == "pad3d"]
        wanted = [v for v in (*wanted, *self.engine.outputs.values()) if v.initialized()]
        values: dict[str, Array] = {}
        why = stops = ""
        try:
            feeds = {name: np.ones(shape) for name, shape in self.shapes(sizes).items()}
            values = self.engine.values(feeds, list(map(self._key, wanted)))
        except UsageError as error:
            why = str(error)
        except Exception as error:
            stops = sentence(error)
            why = f"Paddle cannot run the model at this size: {stops}"
        names, pooling = Names(), {self._key(op.result(0)) for op in self._pools}
        operations = [self._operation(op, values) for op in self.ops]
        for operation, op in zip(operations, self.ops, strict=True):
            if pooling.intersection(operation.writes):
                pool = PoolNode(names.unique(_kind(op)), _kind(op), is_reduction=bool(_layout(op)))
                operation.pool = _sized(replace(pool, reason=why), operation, op, values)
        pools = Wiring(operations, list(map(self._key, self.engine.outputs.values()))).pools()
        inside = "poolcheck does not look into the body of an if or a while of this format"
        pools += [PoolNode(names.unique(kind), kind, reason=inside) for kind in self._in_blocks]
        return Snapshot(pools, stops)

    def _operation(self, op: Any, values: Mapping[str, Array]) -> Operation:
        kind, given, settings = _kind(op), op.operands_source(), op.attrs()
        reads, writes = (
            [self._key(value) for value in side if value.initialized()]
            for side in (given, op.results())
        )
        last = _layout(op) == "last" or settings.get("data_format", "").endswith("C")
        operation = partial(Operation, kind, reads, writes, channels_last=last)
        if kind == "pad3d" and reads[1] in values:
            pads, channels = values[reads[1]].tolist()[::-1], [0] if last else []
            mode, value = _PAD_MODES[settings["mode"]], settings["pad_value"]
            return operation("pad", Pad(pads[1::2] + channels, pads[::2] + channels, mode, value))
        if kind == "pad" and (value := _constant(given[1])) is not None:
            pads = settings["paddings"]
            return operation("pad", Pad(pads[::2], pads[1::2], "constant", value))
        if kind == "scale" and not settings["bias"]:
            return operation("scale", _constant(given[1]))
        if kind in ("relu", "relu6"):
            return operation("clamp", RELU if kind == "relu" else (0, 6))
        if kind == "transpose":
            return operation("transpose", settings["perm"])
        return operation(_ROLES.get(kind, ""))


def _kind(op: Any) -> str:
    return str(op.name()).partition(".")[2].rstrip("_")


def _inner_kinds(op: Any) -> list[str]:
    inner = [each for block in op.blocks() for each in block.ops]
    return [kind for each in inner for kind in (_kind(each), *_inner_kinds(each))]


def _constant(value: Any) -> Any:
    op = value.get_defining_op()
    return op.attrs()["value"] if op and _kind(op) in ("full", "full_int_array") else None


def _layout(op: Any) -> str:
    """That of `reduces_planes`, if the op is a reduction."""
    if _kind(op) not in _REDUCTIONS:
        return ""
    axes = _constant(op.operand_source(1)) if op.num_operands() > 1 else op.attrs().get("axis")
    rank = len(op.operand_source(0).shape)
    return reduces_planes(axes, rank) if isinstance(axes, list) else ""


def _sized(pool: PoolNode, operation: Operation, op: Any, values: Mapping[str, Array]) -> PoolNode:
    if not values:
        return pool
    shape, result = values[operation.reads[0]].shape, values[operation.writes[0]].shape
    pool = replace(pool, input_shape=shape)
    if operation.channels_last:
        shape, result = channels_first(shape), channels_first(result)
    try:
        fields = {
            "dtype": dtype_name(op.operand_source(0)),
            **_fields(op, values.get(operation.reads[-1])),
        }
        case = case_of(fields, shape)
        if not any(case.pads) and case.auto_pad == "NOTSET":
            case = case.replace(count_include_pad=False)  # There is nothing to count.
        pool = replace(pool, case=as_computed(case, result[2:], dialect_of("paddle")))
    except UsageError as error:
        pool = replace(pool, reason=str(error))
    return pool


def _fields(op: Any, last_operand: Any) -> dict[str, Any]:
    kind, given = _kind(op), op.attrs()
    if kind in _REDUCTIONS:
        return {"op": _REDUCTIONS[kind]}
    if kind not in _POOLS:
        raise UsageError(f"poolcheck has no oracle for {kind}")
    family = given.get("pooling_type", "max")
    kernel = given.get("kernel_size") or last_operand.tolist()
    fields: dict[str, Any] = {"p": given["norm_type"]} if family == "lp" else {}
    if given["global_pooling"]:
        return fields | {"op": f"global_{family}"}
    if given["adaptive"]:
        return fields | {"op": f"adaptive_{family}", "output_size": kernel}
    fields |= {"op": family, "kernel": kernel, "stride": given["strides"]}
    if given.get("dilations"):
        fields["dilation"] = given["dilations"]
    if family == "avg":
        fields["count_include_pad"] = not given["exclusive"]
    pads, algorithm = given["paddings"], given.get("padding_algorithm", "EXPLICIT")
    if algorithm == "SAME":
        return fields | {"auto_pad": "SAME_UPPER"}
    if algorithm != "VALID":
        fields["pads"] = pads * 2 if len(pads) == len(kernel) else pads[::2] + pads[1::2]
    return fields | {"ceil_mode": given.get("ceil_mode", False)}
