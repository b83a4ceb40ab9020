"""torch's tensors as programs pass them: views, an `out=` with gaps, and ones that do not fit."""

from __future__ import annotations

from typing import Any

from poolcheck.adapters.program import lines
from poolcheck.adapters.torch_call import samples_source
from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.mismatched_tensors import handed_shape
from poolcheck.result import Array

STRIDED = {"layout": inputs.ALL_LAYOUTS, "gradient_layout": inputs.ALL_LAYOUTS}
WRONG_TENSORS = {"mismatch": [False, True], "stray_index": [False, True]}
_ATEN = "mismatched gradient or mismatched indices or spelled strided_out"
LACKS = {
    "only torch's sliding maximum and average take short lists": [
        *("spelled short_lists", "not max", "not avg")
    ],
    "torch's quantised 3D maximum takes no short list": [
        *("spelled short_lists", "quantized", "max", "3D")
    ],
    "ATen has no backward or out= form of a 1D, global, Lp or quantised pool": [
        *(_ATEN, "1D or global_max or global_avg or lp or global_lp or quantized")
    ],
    "torch's 3D unpooling asks for a dense out=": ["spelled strided_out", "max_unpool", "3D"],
    "out= takes no part in autograd": ["spelled strided_out", "gradient"],
    "an invalid pool has no shape for out=": ["spelled strided_out", "invalid or empty axis"],
}
_ARGUMENTS = {
    "max": "$kernel_size, $stride, $padding, $dilation, $ceil_mode",
    "avg": "$kernel_size, $stride, $padding, $ceil_mode, $count_include_pad, $divisor_override",
    "adaptive_max": "$output_size",
    "adaptive_avg": "$output_size",
    "fractional_max": "$kernel_size, $output_size",
}


def tensor_source(array: str, case: Case, layout: str, conversion: str, like: Array | None) -> str:
    """A view is taken last, as a conversion would make it dense. `like` has the array's values."""
    sample = "[0]" if case.unbatched else ""
    if layout == "sliced":
        margins = [(0, 0), *[(1, 0)] * (case.rank + 1)]
        whole = f"np.pad({array}.repeat(2, -1), {margins}, constant_values={inputs.GAP})"
        return conversion.format(whole) + _every_other(case.rank + 2) + sample
    axis = inputs.expanded_axis(like) if layout == "expanded" and like is not None else None
    if axis is not None:
        return conversion.format(f"{array}.take([0], {axis})") + f".expand({array}.shape){sample}"
    return conversion.format(array + sample)


def _every_other(axes: int) -> str:
    return f"[:, {'1:, ' * (axes - 2)}1::2]"


def aten_values(case: Case) -> dict[str, Any]:
    return {
        "kernel_size": list(case.kernel),
        "stride": list(case.stride),
        "padding": list(case.pads[: case.rank]),
        "dilation": list(case.dilation),
        "ceil_mode": case.ceil_mode,
        "count_include_pad": case.count_include_pad,
        "divisor_override": case.divisor_override,
        "output_size": list(case.input_shape[2:] if case.definition.inverts else case.output_size),
    }


def _aten_name(case: Case) -> str:
    if case.definition.inverts:
        return f"max_unpool{case.rank}d"
    return f"{case.op}_pool{case.rank}d" + ("_with_indices" if case.op == "max" else "")


def into_strided_out(case: Case, device: str) -> tuple[str, str]:
    """What makes `out`, and perhaps `chosen`, and the call that fills them."""
    batch, *sides, row = (
        case.input_shape if case.definition.inverts else geometry.output_shape(case)
    )
    whole = (batch, *[side + 1 for side in sides], 2 * row + 1)
    view = _every_other(len(whole)) + ("[0]" if case.unbatched else "")
    made = lines(
        f"out = t.new_full({whole}, {inputs.GAP}){view}",
        case.is_max and f"chosen = t.new_zeros({whole}, dtype=torch.int64){view}",
    )
    if case.definition.inverts:
        arguments = "winners, $output_size" + (", $stride, $padding" if case.rank == 3 else "")
    else:
        arguments = _ARGUMENTS[case.op]
    if case.random_u:
        arguments += f", {samples_source(case, device)}, output=out, indices=chosen"
        return made, f"torch.ops.aten.{_aten_name(case)}.output(t, {arguments})"
    targets = "out=out, indices=chosen" if case.is_max else "out=out"
    return made, f"torch.ops.aten.{_aten_name(case)}.out(t, {arguments}, {targets})"


def mismatched_backward(case: Case) -> tuple[str, str]:
    """What makes the backward op's tensors, and its call. Index 0 lies in every plane."""
    gradient, indices = (
        handed_shape(case, tensor)[case.unbatched :] for tensor in ("gradient", "indices")
    )
    made = lines(
        f"g = t.new_ones({gradient})",
        case.is_max and f"chosen = t.new_zeros({indices}, dtype=torch.int64)",
    )
    arguments = ["g", "t", _ARGUMENTS[case.op]] if case.kernel else ["g", "t"]
    if case.is_max:
        arguments.append("chosen")
    name = ("_" if case.op == "adaptive_avg" else "") + _aten_name(case)
    return made, f"out = torch.ops.aten.{name}_backward({', '.join(arguments)})"
