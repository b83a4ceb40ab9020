"""A case as a call of Paddle's API, for Paddle itself and for its converter."""

from __future__ import annotations

from typing import Any

from poolcheck.adapters.call import Call, sizes, spelled
from poolcheck.cases.case import Case

# Paddle's signal handler turns an abort into a hang.
SETUP = "import paddle\nimport paddle.nn.functional as F\npaddle.disable_signal_handler()"
LACKS = {
    "Paddle has no SAME_LOWER": ["SAME_LOWER"],
    "Paddle takes either pads or auto_pad": ["pads together with auto_pad"],
    "Paddle dilates only a maximum": ["not max", "dilation"],
    "Paddle has no divisor_override in 1D": ["1D", "divisor_override"],
    "Paddle has no unbatched input": ["unbatched"],
    "Paddle has no 3D Lp pool": ["lp or global_lp", "3D"],
    "Paddle has no quantised pools": ["quantized"],
    "Paddle unpools with even, explicit pads": ["max_unpool", "uneven pads or auto_pad"],
}
_DEFAULTS = {
    "stride": None,
    "padding": 0,
    "ceil_mode": False,
    "return_mask": False,
    "exclusive": True,
    "count_include_pad": True,
    "divisor_override": None,
}
# By op: the function's and the layer's name less the rank, and the arguments in order.
_SIGNATURES = {
    "max": ("max_pool", "MaxPool", "kernel_size stride padding return_mask ceil_mode"),
    "avg": (
        "avg_pool",
        "AvgPool",
        "kernel_size stride padding ceil_mode exclusive divisor_override",
    ),
    "adaptive_max": ("adaptive_max_pool", "AdaptiveMaxPool", "output_size return_mask"),
    "adaptive_avg": ("adaptive_avg_pool", "AdaptiveAvgPool", "output_size"),
    "lp": ("lp_pool", "LPPool", "norm_type kernel_size stride padding ceil_mode"),
    "max_unpool": ("max_unpool", "MaxUnPool", "kernel_size stride padding"),
    "fractional_max": (
        "fractional_max_pool",
        "FractionalMaxPool",
        "output_size kernel_size random_u return_mask",
    ),
}
_WHOLE_PLANE = {"global_max": "adaptive_max", "global_avg": "adaptive_avg", "global_lp": "lp"}
PADDLE_OPS = [*_SIGNATURES, *_WHOLE_PLANE]


def is_nhwc(case: Case, api: str) -> bool:
    """Whether the call takes a `data_format`, and the case asks for channels last."""
    if case.layout != "channels_last" or api == "compat" or case.rank == 1:
        return False
    return case.op not in ("adaptive_max", "global_max", "max_unpool", "fractional_max")


def paddle_call(case: Case, api: str) -> Call:
    """For `max_unpool`, the caller adds the indices."""
    op = _WHOLE_PLANE.get(case.op, case.op)
    function, layer, listed = _SIGNATURES[op]
    names = listed.replace(
        "exclusive", "count_include_pad" if api == "compat" else "exclusive"
    ).split()
    if op == "avg" and case.rank == 1:
        names = names[:-1] if api == "compat" else [*names[:3], "exclusive", "ceil_mode"]
    nhwc = is_nhwc(case, api)
    path = {
        "functional": f"F.{function}{case.rank}d",
        "layer": f"paddle.nn.{layer}{case.rank}D",
        "compat": f"paddle.compat.nn.{layer}{case.rank}D",
    }[api]
    arguments = {name: _argument(case, name, nhwc) for name in names}
    call = spelled(case, path, api != "functional", arguments, _DEFAULTS)
    # By keyword always: the release that adds dilation moves the arguments after it.
    named: dict[str, Any] = {}
    if set(case.dilation) != {1} and op != "max_unpool":
        named["dilation"] = sizes(case, case.dilation)
    if nhwc:
        named["data_format"] = "NHWC" if case.rank == 2 else "NDHWC"
    if op == "max_unpool":
        named["output_size"] = list(case.input_shape[0 if case.rank == 1 else 2 :])
    call.arguments.extend(f"{name}=${name}" for name in named)
    call.values.update(named)
    return call


def _argument(case: Case, name: str, nhwc: bool) -> Any:
    match name:
        case "kernel_size":
            return sizes(case, case.kernel or case.input_shape[2:])
        case "stride":
            return sizes(case, case.stride)
        case "padding":
            return _padding(case, nhwc)
        case "output_size":
            return sizes(case, case.output_size or (1,) * case.rank)
        case "random_u":
            return case.random_u[0]
        case "return_mask":
            return case.return_indices
        case "exclusive":
            return not case.count_include_pad
        case "norm_type":
            return float(case.p or 0)
    return getattr(case, name)


def _padding(case: Case, nhwc: bool) -> object:
    if case.auto_pad != "NOTSET":
        return case.auto_pad.removesuffix("_UPPER")
    begins, ends = case.pads[: case.rank], case.pads[case.rank :]
    pairs = [list(pair) for pair in zip(begins, ends, strict=True)]
    if case.op != "max_unpool":  # That one takes only a number an axis.
        if "nested_pads" in case.spelling:
            return [[0, 0], *pairs, [0, 0]] if nhwc else [[0, 0], [0, 0], *pairs]
        if "flat_pads" in case.spelling or begins != ends:
            return [pad for pair in pairs for pad in pair]
    return sizes(case, begins)
