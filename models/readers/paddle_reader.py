"""The pooling ops of a Paddle inference model, with the shapes that a run on Paddle gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.dialect import dialect_of
from poolcheck.errors import UsageError
from poolcheck.models.engines import sentence
from poolcheck.models.engines.engine import first_line
from poolcheck.models.engines.paddle import Paddle, dtype_name
from poolcheck.models.readers.pools import (
    Names,
    Pool,
    Reader,
    Snapshot,
    as_computed,
    case_of,
    channels_first,
    reduces_planes,
)
from poolcheck.models.readers.steps import Pad, Step, among_neighbours
from poolcheck.result import Array

_POOLS = ("pool2d", "pool3d", "lp_pool2d", "max_pool2d_with_index", "max_pool3d_with_index")
_REDUCTIONS = {"mean": "global_avg", "max": "global_max"}
_ROLES = {"reshape": "reshape", "flatten": "reshape", "relu": "relu", "relu6": "relu"}
_ROLES |= dict.fromkeys(("squeeze", "unsqueeze", "assign"), "copy")
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class PaddleReader(Reader):
    dialect = library = "paddle"

    def __init__(self, path: Path) -> None:
        import paddle  # noqa: F401  # So that its absence is not taken for a damaged file.

        try:
            self.engine = Paddle(path, {})
        except Exception as error:  # Paddle has many error types.
            raise UsageError(f"Paddle cannot read it: {first_line(error)}") from None
        self.inputs = {
            name: tuple(f"{name}:{axis}" if n < 0 else n for axis, n in enumerate(value.shape))
            for name, value in self.engine.inputs.items()
        }
        self.ops = self.engine.program.global_block().ops
        self._pools = [op for op in self.ops if "pool" in _kind(op) or _layout(op)]
        self._in_blocks = [kind for op in self.ops for kind in _inner_kinds(op) if "pool" in kind]
        if any("quantize" in _kind(op) for op in self.ops):
            self.bits = 8
        elif "xf16>" in str(self.engine.program):
            self.bits = 16

    def at(self, sizes: Mapping[str, int]) -> Snapshot:
        wanted = [v for op in self._pools for v in (*op.operands_source(), op.result(0))]
        wanted += [op.operand_source(1) for op in self.ops if _kind(op) == "pad3d"]
        unique = {value.id: value for value in (*wanted, *self.engine.outputs.values())}
        values: dict[str, Array] = {}
        why = stops = ""
        try:
            feeds = {name: np.zeros(shape, "f4") for name, shape in self.shapes(sizes).items()}
            values = dict(zip(unique, self.engine.values(feeds, [*unique.values()]), strict=True))
        except UsageError as error:
            why = str(error)
        except Exception as error:
            stops = sentence(error)
            why = f"Paddle cannot run the model at this size: {stops}"
        names, pooling = Names(), {op.result(0).id for op in self._pools}
        steps = []
        for op in self.ops:
            step = _step(op, values)
            if pooling.intersection(step.writes):
                pool = Pool(names.unique(_kind(op)), _kind(op), is_reduction=bool(_layout(op)))
                step = _pooling(step, replace(pool, reason=why), op, values)
            steps.append(step)
        pools = among_neighbours(steps, [value.id for value in self.engine.outputs.values()])
        inside = "poolcheck does not look into the body of an if or a while of this format"
        pools += [Pool(names.unique(kind), kind, reason=inside) for kind in self._in_blocks]
        return Snapshot(pools, stops=stops)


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
    readers = op.result(0).all_used_ops()
    further = [each for reader in readers for y in reader.results() for each in y.all_used_ops()]
    if rank == 3 and {"subtract", "sqrt", "rsqrt"} & set(map(_kind, readers + further)):
        return ""  # A step of a layer or RMS normalisation.
    return reduces_planes(axes, rank) if isinstance(axes, list) else ""


def _step(op: Any, values: Mapping[str, Array]) -> Step:
    kind, given = _kind(op), op.operands_source()
    reads = [value.id for value in given if value.initialized()]
    writes = [value.id for value in op.results() if value.initialized()]
    step = Step(reads, writes, _ROLES.get(kind, ""))
    if kind == "pad3d" and given[1].id in values:
        settings, pads = op.attrs(), values[given[1].id].tolist()[::-1]
        channels = [0] if settings["data_format"] == "NDHWC" else []
        mode, value = _PAD_MODES[settings["mode"]], settings["pad_value"]
        return step._replace(pad=Pad(pads[1::2] + channels, pads[::2] + channels, mode, value))
    if kind == "pad" and (value := _constant(given[1])) is not None:
        pads = op.attrs()["paddings"]
        return step._replace(pad=Pad(pads[::2], pads[1::2], "constant", value))
    if kind == "scale" and not op.attrs()["bias"]:
        return step._replace(factor=_constant(given[1]))
    return step


def _pooling(step: Step, pool: Pool, op: Any, values: Mapping[str, Array]) -> Step:
    if not values:
        return step._replace(pool=pool)
    shape, result = values[step.reads[0]].shape, values[step.writes[0]].shape
    last = _layout(op) == "last" or op.attrs().get("data_format", "").endswith("C")
    pool = replace(pool, input_shape=shape)
    if last:
        shape, result = channels_first(shape), channels_first(result)
    try:
        fields = {"dtype": dtype_name(op.operand_source(0)), **_fields(op, values)}
        case = case_of(fields, shape)
        if not any(case.pads) and case.auto_pad == "NOTSET":
            case = case.replace(count_include_pad=False)  # There is nothing to count.
        pool = replace(pool, case=as_computed(case, result[2:], dialect_of("paddle")))
    except UsageError as error:
        pool = replace(pool, reason=str(error))
    return step._replace(pool=pool, channels_last=last)


def _fields(op: Any, values: Mapping[str, Array]) -> dict[str, Any]:
    kind, given = _kind(op), op.attrs()
    if kind in _REDUCTIONS:
        return {"op": _REDUCTIONS[kind]}
    if kind not in _POOLS:
        raise UsageError(f"poolcheck has no oracle for {kind}")
    family = given.get("pooling_type", "max")
    kernel = given.get("kernel_size") or values[op.operand_source(1).id].tolist()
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
