"""PaddlePaddle: functions, layers or compat layers, in a dynamic or a static graph."""

from __future__ import annotations

import inspect
import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from poolcheck.adapters.base import THREADS, Adapter, Option, let_idle_threads_sleep
from poolcheck.adapters.paddle_call import LACKS, PADDLE_OPS, SETUP, is_nhwc, paddle_call
from poolcheck.adapters.program import Program, lines
from poolcheck.cases.case import Case
from poolcheck.cases.fields import DEFAULT_SPELLINGS
from poolcheck.cases.mismatched_tensors import handed_shape
from poolcheck.errors import UsageError

_USE_ONEDNN = """\
renamed = 'FLAGS_use_onednn' in paddle.base.core.globals()
paddle.set_flags({'FLAGS_use_onednn' if renamed else 'FLAGS_use_mkldnn': True})"""
# Or the CPU's answers would be taken for the device's.
_NO_FALLBACK = "paddle.set_flags({'FLAGS_enable_api_kernel_fallback': False})"


def _orders(case: Case, api: str) -> tuple[list[int], list[int], list[int]]:
    """Axis orders: of the input in memory, back from that, and from Paddle's output to ours."""
    plain = list(range(case.rank + 2))
    stored = {
        "contiguous": plain,
        "channels_last": [0, *plain[2:], 1],
        "transposed": [*plain[:-2], plain[-1], plain[-2]],
    }[case.layout]
    back = _inverse(stored)
    return (stored, plain, back) if is_nhwc(case, api) else (stored, back, plain)


def _inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _turned(source: str, order: Sequence[int]) -> str:
    return source if order == sorted(order) else f"{source}.transpose({order})"


class Paddle(Adapter):
    modules = ("paddle",)
    extras = "paddle"
    options: ClassVar[Mapping[str, Option]] = {
        "api": Option("functional", ("functional", "layer", "compat")),
        "mode": Option("dynamic", ("dynamic", "static")),
        "onednn": Option("off", ("off", "on")),
        "device": Option("cpu"),
        "threads": THREADS,
    }
    option_sets = ("api=layer", "api=compat", "mode=static", "onednn=on")
    dialect = "paddle"
    has_backward = has_layouts = takes_int64 = True
    spellings = DEFAULT_SPELLINGS
    # The last two are a static graph's ways of saying the first, of the pooling op itself.
    no_kernel = (
        r"kernel with key .* is not registered|The data type of .* must be"
        r"|Check data type error for op|pool\w+\] kernel output args \(0\) defs"
    )

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.api, device = self.chosen["api"], self.chosen["device"].lower()
        onednn = self.chosen["onednn"] == "on"
        # A dynamic graph ignores the flag for oneDNN, and would pass on the plain kernels.
        if onednn and chosen.get("mode") == "dynamic":
            raise UsageError("onednn=on needs mode=static: a dynamic graph never calls oneDNN")
        self.static = onednn or self.chosen["mode"] == "static"
        if self.static and device != "cpu":
            option = "onednn=on" if onednn else "mode=static"
            raise UsageError(
                f"{option} needs device=cpu: a static graph falls back to the CPU's kernels "
                "without a word, and has no switch for that"
            )
        self.supports: dict[str, Any] = {"op": ["avg"] if self.api == "compat" else PADDLE_OPS}
        self.supports = {**self.supports, "stray_index": [False, True]}
        if not self.static:
            self.supports |= {"unpool_gradient": [False, True], "mismatch": [False, True]}
        self.lacks = LACKS | {
            "Paddle has indices for channels first only": [
                *("max", "indices", "several axes", "channels last")
            ],
            "Paddle dilates only a maximum": ["not max", "not max_unpool", "dilation"],
            "Paddle's 1D and global pools have no backward op of their own": [
                *(
                    "mismatched gradient or mismatched indices",
                    "1D or global_max or global_avg or global_lp",
                )
            ],
            "Paddle's backward ops take indices for channels first and even pads only": [
                *("mismatched indices", "channels last or transposed or uneven pads or auto_pad")
            ],
            "Paddle takes one random_u for all axes": ["unlike samples"],
            "to Paddle, a fractional kernel of 0 means that none is given": [
                *("fractional_max", "kernel 0")
            ],
        }
        if device == "cpu":
            absent = "int32 or int64" if onednn else "integers or bfloat16"
            self.lacks |= {f"Paddle has no CPU kernel for {absent}": [absent]}
        self.milliseconds = 15 if self.static else 0.4
        self.forks = device == "cpu"
        self.setup = lines(
            SETUP,
            self.api == "compat" and "import paddle.compat.nn",
            device != "cpu" and f"paddle.set_device({device!r})",
            device != "cpu" and _NO_FALLBACK,
            onednn and _USE_ONEDNN,
            self.static and "paddle.enable_static()",
        )

    def load(self, say: Callable[[str], None]) -> str:
        let_idle_threads_sleep()
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        os.environ.setdefault("GLOG_minloglevel", "2")  # Its chatter would be a crash's last words.
        version = super().load(say)
        self.names["paddle"].set_device(self.chosen["device"].lower())
        if "dilation" in inspect.signature(self.names["F"].max_pool2d).parameters:
            # A call with the wrong arguments would be refused, and that would count as a pass.
            unknown = "we do not know the arguments of this release's backward op with indices"
            self.lacks = {**self.lacks, unknown: ["max", "mismatched indices"]}
        else:
            absent = "this release of Paddle has no dilation"
            self.lacks = {**self.lacks, absent: ["dilation", "not max_unpool"]}
        return version

    def set_threads(self, count: int) -> None:
        self.names["paddle"].base.core.set_num_threads(count)

    def sentence(self, error: str) -> str:
        return re.sub(r"^In user code: .*? (?=\w+Error: )| ?\[Hint: .*| ?\(at /.*", "", error)

    def program(self, case: Case) -> Program:
        call = paddle_call(case, self.api)
        stored, view, output = _orders(case, self.api)
        as_bits, unpools = case.dtype == "bfloat16", case.definition.inverts
        data = f"data = np.ascontiguousarray({_turned('x', stored)})"
        winners = (
            ["paddle.to_tensor(where.clip(-(2**31), 2**31 - 1).astype('int32'))"] if unpools else []
        )
        pooled = call.on(_turned("t", view), *winners)
        forward = f"out, mask = {pooled}" if case.return_indices else f"out = {pooled}"
        shape = "out.shape" if output == sorted(output) else f"[out.shape[i] for i in {output}]"
        upstream = _turned(f"upstream({shape})", _inverse(output)) + ".copy()"
        backward = lines(
            f"g = paddle.to_tensor({upstream}).astype(out.dtype)",
            f"[grad] = paddle.{'static.gradients' if self.static else 'grad'}([out], [t], [g])",
        )
        tracked = case.gradient and "t.stop_gradient = False"
        results = {"y": ("out", output)}
        results |= {"indices": ("mask", [])} if case.return_indices else {}
        results |= {"gradient": ("grad", _inverse(stored))} if case.gradient else {}
        if self.static:
            fetched = ", ".join(tensor for tensor, _ in results.values())
            graph = lines(
                "t = paddle.static.data('x', list(data.shape), data.dtype)",
                *(tracked, call.layer, forward, case.gradient and backward),
            )
            widened = "({}.astype('u4') << 16).view('f4')" if as_bits else "{}"
            return Program(
                prepare=lines(data, as_bits and "data = (data.view('u4') >> 16).astype('u2')"),
                call=lines(
                    "program = paddle.static.Program()",
                    "with paddle.static.program_guard(program, paddle.static.Program()):",
                    textwrap.indent(graph, "    "),
                    "executor = paddle.static.Executor()",
                    f"[{fetched}] = executor.run(program, {{'x': data}}, [{fetched}])",
                ),
                read=lines(*(
                    f"{name} = {_turned(widened.format(tensor), order) if order else tensor}"
                    for name, (tensor, order) in results.items()
                )),
                values=call.values,
            )  # fmt: skip
        widened = ".astype('float32')" if as_bits else ""
        narrowed = ".astype('bfloat16')" if as_bits else ""
        read = {
            name: f"{name} = {_turned(tensor + (widened if order else '') + '.numpy()', order)}"
            for name, (tensor, order) in results.items()
        }
        prepare = lines(data, f"t = paddle.to_tensor(data){narrowed}", tracked)
        if case.mismatch:
            return Program(
                build=call.layer,
                prepare=prepare,
                call=lines(_mismatched_backward(case, forward, _inverse(output)), read["gradient"]),
                read="y = indices = gradient",
                values=call.values,
            )
        return Program(
            build=call.layer,
            prepare=prepare,
            # If Paddle has given its output a negative size, the error in reading it is Paddle's.
            call=lines(forward, read.pop("y")),
            backward=backward if case.gradient else "",
            read=lines(
                *read.values(), f"data[...] = t{widened}.numpy()  # Paddle worked on a copy"
            ),
            values=call.values,
        )


def _mismatched_backward(case: Case, forward: str, order: list[int]) -> str:
    """Source that sets `grad`. `order` turns our axes into those of Paddle's output."""
    assert case.mismatch
    shape = handed_shape(case, "gradient")
    ones = f"g = paddle.ones({[shape[axis] for axis in order]}, t.dtype)"
    if case.mismatch.tensor == "gradient":
        return lines(forward, ones, "[grad] = paddle.grad([out], [t], [g])")
    # Only the op itself can be handed indices. Index 0 lies in every plane.
    kernel, sizes = list(case.kernel), list(case.output_size)
    op = f"max_pool{case.rank}d_with_index_grad"
    if case.random_u:
        op, arguments = (
            f"fractional_max_pool{case.rank}d_grad",
            f"{sizes}, {kernel}, {case.random_u[0]}, True",
        )
    else:
        steps = f"{kernel or sizes}, {list(case.stride)}, {list(case.pads[: case.rank])}"
        arguments = f"{steps}, False, {not case.is_sliding}, {case.ceil_mode}"
    return lines(
        ones,
        f"mask = paddle.zeros({list(handed_shape(case, 'indices'))}, 'int32')",
        f"grad = paddle._C_ops.{op}(t.detach(), mask, g, {arguments})",
    )
