"""MNN's 2D pools as a plug-in: `pip install examples/mnn_plugin`, then `poolcheck run -b mnn`."""

from collections.abc import Callable, Mapping
from typing import Any

from poolcheck import Case, Dialect
from poolcheck.adapters.base import Adapter
from poolcheck.adapters.program import Program

SETUP = """\
import sys
sys.modules['MNN.tools'] = None  # Its converters report their use to a server.
import MNN
from MNN import expr"""


class Mnn(Adapter):
    modules = ("MNN",)
    setup = SETUP
    # The docs of expr.max_pool give no ranges, and name Caffe's way of padding, which rounds up.
    dialect = Dialect(
        "mnn",
        last_ceil_window="open",
        overhang="open",
        no_window="open",
        size_below_one="open",
        negative_pad="open",
    )
    supports: Mapping[str, Any] = {
        "op": ["max", "avg"],
        "rank": [2],
        "dtype": ["float32"],
        "dilation": [1],
        "auto_pad": ["NOTSET", "VALID", "SAME_UPPER"],
        "return_indices": [False],
        "divisor_override": [False],
        "unbatched": [False],
    }
    lacks: Mapping[str, list[str]] = {
        "MNN takes pads only in ceil mode": ["explicit pads", "not ceil mode"],
        "MNN's auto_pad has no ceil mode": ["auto_pad", "ceil mode"],
        "MNN pads both ends alike": ["explicit pads", "uneven pads"],
        "MNN counts explicit pads": ["explicit pads", "pads not counted"],
        "MNN does not count SAME's pads": ["SAME", "pads counted"],
        "MNN has no empty tensors": ["empty batch or empty axis"],
    }

    def load(self, say: Callable[[str], None]) -> str:
        exec(self.setup, self.names)
        return str(self.names["MNN"].version())

    def program(self, case: Case) -> Program:
        mode = "CAFFE" if case.ceil_mode else "SAME" if case.auto_pad == "SAME_UPPER" else "VALID"
        return Program(
            prepare="t = expr.convert(expr.const(x, x.shape, expr.NCHW), expr.NC4HW4)",
            call=f"out = expr.{case.op}_pool(t, $kernel, $stride, expr.{mode}, $pads)\n"
            "out = expr.convert(out, expr.NCHW)\n"
            "y = np.array(out.read())",
            # MNN gives the width first.
            values={
                "kernel": list(case.kernel[::-1]),
                "stride": list(case.stride[::-1]),
                "pads": list(case.pads[1::-1]),
            },
        )
