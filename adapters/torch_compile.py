"""torch.compile: one pool at the case's size or traced at another, or many pools in one graph."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.batching import Branch, in_groups
from poolcheck.adapters.program import Program, lines
from poolcheck.adapters.torch_call import torch_call
from poolcheck.adapters.torch_converter import traced_shape
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.errors import UsageError
from poolcheck.features.of_case import features

# Where a compiled pool is likeliest to raise, which would sink the graph.
_ALONE = frozenset(("invalid", "empty window", "empty batch", "empty axis"))


def warm_up(torch: Any, device: str) -> None:
    """A process's first compilation probes the CPU and the compiler, so let workers inherit that.

    It also shows a missing compiler at load, where it is no finding.
    """
    probe = torch.compile(lambda t: (t + t, torch.compiler.is_compiling()), dynamic=False)
    if not probe(torch.ones(2, device=device, requires_grad=True))[1]:
        raise UsageError(
            "mode=compile would run eagerly: torch.compile is switched off, as by "
            "TORCHDYNAMO_DISABLE or TORCH_COMPILE_DISABLE"
        )
    torch.compiler.reset()


def plain_sentence(error: str) -> str:
    """Without dynamo's advice, and the path of a generated file."""
    if eager := re.search(r"got \w+Error\(['\"](.*?)['\"]\)", error):
        return eager[1]
    return re.sub(r"^kernel, \S+, | (from user code:|Set TORCHDYNAMO_VERBOSE).*", "", error)


def compiled_pool(
    case: Case, pooled: str, values: Mapping[str, Any], dynamic: bool, device: str
) -> tuple[str, str, str]:
    """Source that defines `forward` as the call `pooled`, that compiles it, and that calls that.

    The numbers are written in, as to dynamo only those in the source are sure to be constants.
    """
    names = given = _tensors(case)
    if dynamic and "$output_size" in pooled:  # As an argument it is symbolic too.
        names, given = ["t", "size"], ["t", "$output_size"]
        pooled = pooled.replace("$output_size", "size")
    forward = lines(f"def forward({', '.join(names)}):", f"    return {pooled}\n")
    definition = lines(
        *Program(forward, values=values).printed(), dynamic and _other_input(case, device)
    )
    compilation = lines(
        "torch.compiler.reset()",
        f"compiled = torch.compile(forward, dynamic={dynamic})",
        dynamic and f"compiled({', '.join(['other', *given[1:]])})",
    )
    return definition, compilation, f"compiled({', '.join(given)})"


def _tensors(case: Case) -> list[str]:
    return ["t", "winners"] if case.definition.inverts else ["t"]


def _other_input(case: Case, device: str) -> str:
    """It is like the case's in all but size, so that its graph is used again if torch sees fit."""
    order = list(range(case.rank + 2))
    if case.layout == "channels_last":
        order.append(order.pop(1))
    elif case.layout == "transposed":
        order[-2:] = order[-1], order[-2]
    settings = f"dtype=torch.{case.dtype}"
    if device != "cpu":
        settings += f", device={device!r}"
    if case.unbatched:
        order = [axis - 1 for axis in order[1:]]
    return lines(
        f"other = torch.empty_permuted({traced_shape(case)}, {order}, {settings})",
        "other.fill_(1).requires_grad_()" if case.gradient else "other.fill_(1)",
    )


def compiled_together(adapter: Adapter, cases: Sequence[Case]) -> dict[Case, Branch]:
    """Most of the time goes into starting the C++ compiler, which a graph does about once."""
    branches = []
    for case in cases:
        if features(case).isdisjoint(_ALONE):
            branch = Branch(adapter, case)
            layer = torch_call(case, adapter.chosen["api"], adapter.chosen["device"]).layer
            inputs = f"inputs = [{', '.join(_tensors(case))}]"
            if not branch.error_in(
                lines(layer, branch.program.prepare, inputs, "forward(*inputs)")
            ):
                branches.append(branch)
    # Each call of an eager kernel, as for a long window, ends one C++ file and starts another.
    branches.sort(key=lambda b: (geometry.window_taps(b.case) > 25, b.case.rank, b.case.op))
    ready = {}
    for group, (joint, examples) in in_groups(_compile, branches):
        for number, branch in enumerate(group):
            branch.names["compiled"] = partial(_own_output, joint, examples, number)
            ready[branch.case] = branch
    return ready


def _compile(branches: Sequence[Branch]) -> tuple[Any, list[Any]]:
    torch = branches[0].names["torch"]
    pools, examples = ([b.names[name] for b in branches] for name in ("forward", "inputs"))
    torch.compiler.reset()
    joint = torch.compile(
        lambda inputs: [pool(*own) for pool, own in zip(pools, inputs, strict=True)], dynamic=False
    )
    # Run both passes now, since an error in one pool's would be an error in every pool's.
    outputs = [out[0] if isinstance(out, tuple) else out for out in joint(examples)]
    if tracked := [out for out in outputs if out.requires_grad]:
        torch.autograd.backward(tracked, [torch.ones_like(out) for out in tracked])
    return joint, examples


def _own_output(joint: Any, examples: list[Any], number: int, *given: Any) -> Any:
    return joint([*examples[:number], list(given), *examples[number + 1 :]])[number]
