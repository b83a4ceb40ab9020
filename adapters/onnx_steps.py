"""The nodes that an ONNX model has before and after its pool, as source."""

from __future__ import annotations

from typing import Any, NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.fields import Quantization
from poolcheck.cases.neighbour_steps import Neighbours
from poolcheck.cases.neighbours import RELU, pad_widths


class Steps(NamedTuple):
    """The nodes `before` lead from x to "before", and those `after` from "pooled" to y."""

    before: list[str]
    after: list[str]
    constants: dict[str, str]  # By name, the source of each tensor that they read.
    values: dict[str, Any]  # For the placeholders in all that source.


def steps_around(case: Case, element: str, qlinear: bool) -> Steps:
    if case.quantization:
        return _quantized(case.quantization, case.dtype, qlinear)
    return _neighbours(case.neighbours or Neighbours(), element)


def _node(operator: str, reads: list[str], writes: str, *settings: str) -> str:
    arguments = [repr(operator), str(reads), str([writes]), *settings]
    return f"helper.make_node({', '.join(arguments)})"


def _quantized(given: Quantization, dtype: str, qlinear: bool) -> Steps:
    constants = {}
    for name in given._fields:
        array = f"np.array(${name}, np.{'float32' if 'scale' in name else dtype})"
        constants[name] = f"numpy_helper.from_array({array}, {name!r})"
    if qlinear:  # The pool itself reads the scales and the zero points.
        return Steps([], [], constants, given._asdict())
    before = _node("DequantizeLinear", ["x", *given._fields[:2]], "before")
    after = _node("QuantizeLinear", ["pooled", *given._fields[2:]], "y")
    return Steps([before], [after], constants, given._asdict())


def _neighbours(around: Neighbours, element: str) -> Steps:
    steps = Steps([], [], {}, {})

    def scalar(name: str, value: float) -> str:
        steps.constants[name] = f"helper.make_tensor({name!r}, {element}, [], [${name}])"
        steps.values[name] = float(value)
        return name

    if around.pad:
        begins, ends = zip(*pad_widths(around), strict=True)
        steps.values["border"] = [0, 0, *begins, 0, 0, *ends]
        steps.constants["border"] = "numpy_helper.from_array(np.array($border, 'i8'), 'border')"
        # A Pad of zeros leaves its value out, as exporters mostly do.
        reads = ["x", "border", *([scalar("filler", around.pad_value)] if around.pad_value else [])]
        steps.before.append(_node("Pad", reads, "before", f"mode={around.pad_mode!r}"))
    last = "pooled"
    if around.next_op:
        sizes = around.next_kernel, around.next_stride, around.next_pads * 2
        names = "kernel_shape", "strides", "pads"
        steps.values.update({f"next_{n}": list(s) for n, s in zip(names, sizes, strict=True)})
        operator = "MaxPool" if around.next_op == "max" else "AveragePool"
        last = "pooled_again" if around.clip else "y"
        steps.after.append(_node(operator, ["pooled"], last, *(f"{n}=$next_{n}" for n in names)))
    if around.clip == RELU:
        steps.after.append(_node("Relu", [last], "y"))
    elif around.clip:
        low, high = around.clip
        steps.after.append(_node("Clip", [last, scalar("low", low), scalar("high", high)], "y"))
    return steps
