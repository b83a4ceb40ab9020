"""A case as a call of torch's API, for torch itself and for its converters."""

from __future__ import annotations

from typing import Any

from poolcheck.adapters.base import Option
from poolcheck.adapters.call import Call, sizes, spelled
from poolcheck.cases.case import Case

SPELLINGS = ("scalars", "defaults_omitted", "positional")
API = Option("functional", ("functional", "module"))
SETUP = "import torch\nimport torch.nn.functional as F"
LACKS = {
    "torch has no auto_pad": ["auto_pad"],
    "torch pads both ends alike": ["uneven pads"],
    "torch dilates only a maximum": ["not max", "dilation"],
    "torch has no divisor_override in 1D": ["1D", "divisor_override"],
    "torch's Lp pools have no padding": ["lp", "explicit pads"],
    "torch has no such max pool to undo": ["max_unpool", "explicit pad above half the kernel"],
    "torch keeps the input's scale and zero point": ["requantized"],
    "torch has no quantised indices": ["quantized", "indices"],
    "torch has no quantised adaptive maximum": ["quantized", "adaptive_max or global_max"],
}
_DEFAULTS = {
    "stride": None,
    "output_ratio": None,
    "padding": 0,
    "dilation": 1,
    "ceil_mode": False,
    "return_indices": False,
    "count_include_pad": True,
    "divisor_override": None,
}
# By op: the function's and the module's name less the rank, and the function's arguments in order.
SIGNATURES = {
    "max": ("max_pool", "MaxPool", "kernel_size stride padding dilation ceil_mode return_indices"),
    "avg": (
        "avg_pool",
        "AvgPool",
        "kernel_size stride padding ceil_mode count_include_pad divisor_override",
    ),
    "adaptive_max": ("adaptive_max_pool", "AdaptiveMaxPool", "output_size return_indices"),
    "adaptive_avg": ("adaptive_avg_pool", "AdaptiveAvgPool", "output_size"),
    "lp": ("lp_pool", "LPPool", "norm_type kernel_size stride ceil_mode"),
    "max_unpool": ("max_unpool", "MaxUnpool", "kernel_size stride padding"),
    "fractional_max": (
        "fractional_max_pool",
        "FractionalMaxPool",
        "kernel_size output_size output_ratio return_indices",
    ),
}
_WHOLE_PLANE = {"global_max": "adaptive_max", "global_avg": "adaptive_avg", "global_lp": "lp"}
TORCH_OPS = [*SIGNATURES, *_WHOLE_PLANE]


def argument_names(op: str, rank: int) -> list[str]:
    return [name for name in SIGNATURES[op][2].split() if rank > 1 or name != "divisor_override"]


def torch_call(case: Case, api: str, device: str = "cpu") -> Call:
    """For `max_unpool`, the caller adds the indices and `output_size=`."""
    op = _WHOLE_PLANE.get(case.op, case.op)
    function, module, _ = SIGNATURES[op]
    names = argument_names(op, case.rank)
    if api == "module" and op == "max":
        names[-2:] = reversed(names[-2:])
    arguments = {name: _argument(case, name) for name in names}
    if "short_lists" in case.spelling:
        arguments |= _shortened(case, arguments)
    path = f"torch.nn.{module}" if api == "module" else f"F.{function}"
    call = spelled(case, f"{path}{case.rank}d", api == "module", arguments, _DEFAULTS)
    if case.random_u:
        call.arguments.append(f"_random_samples={samples_source(case, device)}")
    return call


def samples_source(case: Case, device: str) -> str:
    """A fractional pool's samples, the same for each plane. In 2D torch takes the width's first."""
    samples = list(case.random_u[::-1] if case.rank == 2 else case.random_u)
    placed = "" if device == "cpu" else f", device={device!r}"
    tensor = f"torch.tensor({samples}, dtype=torch.{case.dtype}{placed})"
    return f"{tensor}.repeat{(*case.input_shape[:2], 1)}"


def _shortened(case: Case, arguments: dict[str, Any]) -> dict[str, Any]:
    """The case decides which: all of them, or one."""
    names = ["kernel_size", "stride", "padding", "dilation"]
    ways = [names, *([name] for name in names)]
    if case.quantization and case.is_max:
        # It reads past each short list, and only for this one is the outcome the same each time.
        ways = [["padding"]]
    short = {
        name: arguments[name][:1]
        for name in ways[sum(case.input_shape) % len(ways)]
        if isinstance(arguments.get(name), list) and len(set(arguments[name])) == 1
    }
    if case.stride == case.kernel:
        short["stride"] = []
    return short


def _argument(case: Case, name: str) -> Any:
    match name:
        case "kernel_size":
            kernel = case.kernel or case.input_shape[2:]
            # lp_pool1d takes only a number.
            return kernel[0] if case.p is not None and case.rank == 1 else sizes(case, kernel)
        case "stride" | "dilation":
            return sizes(case, getattr(case, name))
        case "padding":
            return sizes(case, case.pads[: case.rank])
        case "output_size":
            return sizes(case, case.output_size or (1,) * case.rank)
        case "norm_type":
            return case.p
        case "output_ratio":
            return None
    return getattr(case, name)
