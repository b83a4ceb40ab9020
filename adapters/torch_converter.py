"""A case as a torch module, for the converters that start from one."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.batching import Branch, input_numbers
from poolcheck.adapters.program import Program, lines, without_border
from poolcheck.adapters.torch_call import LACKS as TORCH_LACKS
from poolcheck.adapters.torch_call import torch_call
from poolcheck.cases.case import Case, GraphCase
from poolcheck.cases.neighbour_steps import Neighbours
from poolcheck.cases.neighbours import RELU
from poolcheck.cases.validity import invalidity

SUPPORTS: dict[str, Any] = {
    "op": [
        *("max", "avg", "lp", "adaptive_max", "adaptive_avg"),
        *("global_max", "global_avg", "global_lp", "max_unpool"),
    ],
    "neighbours": [False, True],
}
LACKS = TORCH_LACKS | {"the converted model cannot be fed bfloat16 from numpy": ["bfloat16"]}
SHAPES = Option("static", ("static", "dynamic"))
DYNAMIC_LACKS = {"an unpool's output size ties it to one input size": ["max_unpool"]}
_EAGER = "module = Pool().eval()\nmodule(*examples)"
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_NUMBER = r"-?(?:inf|nan|\d+\.?\d*(?:e[+-]\d+)?)"
_BORDER = re.compile(rf"# border \[(\d+(?:, \d+)+)\] ({'|'.join(_PAD_MODES)}) ({_NUMBER})\n")


class _Border(NamedTuple):
    """The cells of a case's input that a model's own Pad makes. The module makes them again."""

    pads: list[int]
    mode: str
    value: float


def border_line(pads: Sequence[int], mode: str, value: float) -> str:
    """The comment that starts the graph of a case with a border. `mode` is numpy.pad's."""
    return f"# border {list(pads)} {mode} {float(value)}"


def _border(case: Case) -> _Border | None:
    if (around := case.neighbours) and around.pad:
        return _Border(list(around.pad), _PAD_MODES[around.pad_mode], float(around.pad_value))
    if isinstance(case, GraphCase) and (found := _BORDER.match(case.graph)):
        return _Border(list(map(int, found[1].split(","))), _PAD_MODES[found[2]], float(found[3]))
    return None


def arrays(case: Case) -> list[str]:
    """Source for the module's inputs, as numpy arrays."""
    if border := _border(case):
        return [without_border(border.pads)]
    return [f"{name}[0]" if case.unbatched else name for name in case.definition.operands]


def tensors(case: Case) -> str:
    return as_tuple([f"torch.from_numpy({array})" for array in arrays(case)])


def as_tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def with_batch_axis(case: Case) -> str:
    names = ["y", "indices"][: 1 + case.return_indices]
    return lines(*(case.unbatched and f"{name} = {name}[None]" for name in names))


def module_program(case: Case, api: str) -> Program:
    """It makes `module`, and its inputs `examples`, and has torch run it once."""
    call, unpools = torch_call(case, api), case.definition.inverts
    given = ["t", "where"] if unpools else ["t"]
    pooled = call.on(*given, "output_size=$output_size") if unpools else call.on(*given)
    values, pad = dict(call.values), ""
    if border := _border(case):
        sides = zip(border.pads[: case.rank], border.pads[case.rank :], strict=True)
        values |= {"border": [n for pair in [*sides][::-1] for n in pair], "filler": border.value}
        pad = f"        t = F.pad(t, $border, {border.mode!r}, $filler)"
    steps = [f"self.{pooled}" if call.is_layer else pooled, *_later_steps(case, values)]
    describe = lines(
        "class Pool(torch.nn.Module):",
        call.is_layer and "    def __init__(self):",
        call.is_layer and "        super().__init__()",
        call.is_layer and f"        self.{call.layer}\n",
        f"    def forward(self, {', '.join(given)}):",
        pad,
        *(f"        t = {step}" for step in steps[:-1]),
        f"        return {steps[-1]}\n",
        f"examples = {tensors(case)}",
    )
    if unpools:
        values["output_size"] = list(case.input_shape[2:])
    return Program(describe, _EAGER, values=values)


def _later_steps(case: Case, values: dict[str, Any]) -> Iterator[str]:
    """Source for each step after the pool, as a function of `t`. It adds to the `values`."""
    around = case.neighbours or Neighbours()
    if around.next_op:
        sizes = around.next_kernel, around.next_stride, around.next_pads
        values.update(
            zip(("next_kernel", "next_stride", "next_pads"), map(list, sizes), strict=True)
        )
        uncounted = ", count_include_pad=False" if around.next_op == "avg" else ""
        function = f"F.{around.next_op}_pool{case.rank}d"
        yield f"{function}(t, $next_kernel, $next_stride, $next_pads{uncounted})"
    if around.clip == RELU:
        yield "F.relu(t)"
    elif around.clip:
        values["low"], values["high"] = (
            float(e) if math.isfinite(e) else None for e in around.clip
        )
        yield "torch.clamp(t, $low, $high)"


def traced_shape(case: Case) -> list[int]:
    """A larger input, for a trace that is then run on the case's.

    An adaptive pool is traced where its windows are even, as a converter then simplifies it. A
    sliding one has several windows, and another remainder than in the case.
    """
    lengths = case.input_shape[2:]
    if case.output_size:
        sizes = [max(size, 1) for size in case.output_size]
        larger = [size * max(n // size + 1, 2) for n, size in zip(lengths, sizes, strict=True)]
    else:
        larger = [n + max(step, 1) + 1 for n, step in zip(lengths, case.stride, strict=True)]
    return [*case.input_shape[case.unbatched : 2], *larger]


def spatial_axes(case: Case) -> list[int]:
    return [axis + 2 - case.unbatched for axis in range(case.rank)]


def runnable_branches(adapter: Adapter, cases: Sequence[Case]) -> list[Branch]:
    """Those that torch itself can run. Each has its `module`."""
    branches = [Branch(adapter, case) for case in cases]
    return [branch for branch in branches if not branch.error_in(_EAGER)]


def joint_module(branches: Sequence[Branch]) -> Any:
    """It takes the inputs of all the branches, and returns all their outputs."""
    torch = branches[0].names["torch"]
    slices = [slice(own.start, own.stop) for own in input_numbers(branches)]

    class Joint(torch.nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.pools = torch.nn.ModuleList(branch.names["module"] for branch in branches)

        def forward(self, *inputs: Any) -> tuple[Any, ...]:
            answers = [pool(*inputs[own]) for pool, own in zip(self.pools, slices, strict=True)]
            return tuple(t for a in answers for t in (a if isinstance(a, tuple) else (a,)))

    return Joint().eval()


def torch_refusal(adapter: Adapter, case: Case) -> str | None:
    """A valid case that torch cannot run is a finding of the backend `torch`, not of this one."""
    if not invalidity(case, adapter.rules()) and Branch(adapter, case).error_in(_EAGER):
        return "torch itself refuses it, so there is nothing to convert"
    return None
