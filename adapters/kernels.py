"""poolcheck's own Numba kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from poolcheck import __version__
from poolcheck.adapters.base import THREADS, Adapter, Option
from poolcheck.adapters.program import Program, keywords, lines
from poolcheck.arrays.inputs import ALL_LAYOUTS, DTYPES
from poolcheck.cases.case import Case


class Kernels(Adapter):
    modules = ("numba",)
    options: ClassVar[Mapping[str, Option]] = {"threads": THREADS}
    option_sets = ("threads=1",)
    setup = "from poolcheck import kernels"
    supports: Mapping[str, Any] = {
        "op": [
            *("max", "avg", "adaptive_max", "adaptive_avg", "global_max", "global_avg"),
            *("lp", "global_lp", "max_unpool", "fractional_max"),
        ],
        "quantization": [False, True],
        "unpool_gradient": [False, True],
        "dtype": DTYPES,
        "clamp": [False, True],
        "layout": ALL_LAYOUTS,
        "gradient_layout": ALL_LAYOUTS,
    }
    has_backward = has_layouts = native_bfloat16 = True

    def load(self, say: Callable[[str], None]) -> str:
        from poolcheck.compiling import on_first_compile

        exec(self.setup, self.names)
        with on_first_compile(lambda: say("Compiling the kernels, once: this takes a minute.")):
            self.names["kernels"].precompile()
        self.set_threads(1)
        return __version__

    def set_threads(self, count: int) -> None:
        self.names["kernels"].set_num_threads(count)

    def program(self, case: Case) -> Program:
        if case.op == "max_unpool":
            backward = (
                "gradient = kernels.max_unpool_backward(upstream(y.shape).astype(x.dtype), where)"
            )
            return Program(
                call="y = kernels.max_unpool(x, where, $shape)",
                backward=backward if case.gradient else "",
                values={"shape": case.input_shape},
            )
        values = {name: getattr(case, name) for name in case.definition.fields}
        if case.quantization:
            values["quantization"] = tuple(case.quantization)
            if not case.is_max and self.judged_by.quantized_ties != "open":
                values["ties"] = self.judged_by.quantized_ties
        if case.clamp:
            values["clamp"] = case.clamp
        function, arguments = f"kernels.{case.op}_pool", ", ".join(keywords(values))
        chosen = "indices=indices" if case.return_indices else "indices=None"
        results = "y, indices" if case.return_indices else "y"
        return Program(
            call=f"{results} = {function}(x, {arguments})",
            backward=lines(
                case.gradient and "g = upstream(y.shape).astype(x.dtype, copy=False)",
                case.gradient
                and f"gradient = {function}_backward(x, g, "
                + f"{arguments.replace('return_indices=$return_indices', chosen)})",
            ),
            values=values,
        )
