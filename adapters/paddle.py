"""PaddlePaddle: functions, layers or compat layers, in a dynamic or a static graph."""

from __future__ import annotations

import inspect
import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from poolcheck.adapters.base import THREADS, Adapter, Option, let_idle_threads_sleep
from poolcheck.adapters.paddle_call import LACKS, SETUP, is_nhwc, paddle_call
from poolcheck.adapters.program import Program, lines
from poolcheck.case import Case
from poolcheck.config import DEFAULT_SPELLINGS
from poolcheck.errors import UsageError
from poolcheck.ops import OPS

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
        self.supports = {"op": ["avg"] if self.api == "compat" else list(OPS)}
        self.supports = {**self.supports, "stray_index": [False, True]}
        self.lacks = LACKS | {
            "Paddle has indices for channels first only": [
                *("max", "indices", "several axes", "channels last")
            ]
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
        if "dilation" not in inspect.signature(self.names["F"].max_pool2d).parameters:
            self.lacks = {**self.lacks, "this release of Paddle has no dilation": ["dilation"]}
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
        return Program(
            build=call.layer,
            prepare=lines(data, f"t = paddle.to_tensor(data){narrowed}", tracked),
            # If Paddle has given its output a negative size, the error in reading it is Paddle's.
            call=lines(forward, read.pop("y")),
            backward=backward if case.gradient else "",
            read=lines(
                *read.values(), f"data[...] = t{widened}.numpy()  # Paddle worked on a copy"
            ),
            values=call.values,
        )
