"""ONNX Runtime."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

from poolcheck.adapters import onnx_graph
from poolcheck.adapters.base import THREADS, Option
from poolcheck.adapters.onnx_graph import OnnxAdapter, model_program
from poolcheck.adapters.program import Program, lines
from poolcheck.cases.case import Case
from poolcheck.errors import UsageError

SETUP = "import os\nos.environ['ORT_DISABLE_TELEMETRY'] = '1'\nimport onnxruntime"
NO_KERNEL = (
    "Could not find an implementation|Failed to find kernel for"
    "|fallback to CPU EP has been explicitly"
)
_TOO_NEW = re.compile(r"(Opset \d+) is under development|Unsupported model (IR version: \d+)")
CPU = "CPUExecutionProvider"
LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}
_QLINEAR_LACKS = {
    "the QLinear ops are quantised averages": ["not quantized"],
    "the QLinear ops have no maximum": ["max or global_max"],
    "QLinearAveragePool has no dilation": ["dilation or spelled defaults_spelled"],
}


def session_source(
    optimization: str = "all",
    provider: str = CPU,
    threads: int = 1,
    model: str = "model.SerializeToString()",
) -> str:
    """Makes `session`. `model` is source for the model's bytes, or for the path of its file."""
    level = f"onnxruntime.GraphOptimizationLevel.{LEVELS[optimization]}"
    others = f", [{provider!r}], enable_fallback=0" if provider != CPU else ""
    return lines(
        "options = onnxruntime.SessionOptions()",
        f"options.intra_op_num_threads = {threads}",
        threads > 1 and "options.add_session_config_entry('session.intra_op.allow_spinning', '0')",
        optimization != "all" and f"options.graph_optimization_level = {level}",
        # Or the CPU's answers would be taken for the provider's.
        others and "options.add_session_config_entry('session.disable_cpu_ep_fallback', '1')",
        f"session = onnxruntime.InferenceSession({model}, options{others})",
    )


def plain_sentence(error: str) -> str:
    return re.split(r" was false\. |Status Message: |\[ShapeInferenceError\] ", error)[-1]


def too_new(error: str) -> str | None:
    """Why it loads no such model at all, whatever the pool, if that is what the error says."""
    if not (found := _TOO_NEW.search(error)):
        return None
    version = (found[1] or found[2]).replace("Opset", "opset").replace(":", "")
    return f"this onnxruntime does not know {version} yet"


class OnnxRuntime(OnnxAdapter):
    modules = ("onnxruntime", "onnx")
    options: ClassVar[Mapping[str, Option]] = {
        **OnnxAdapter.options,
        "optimization": Option("all", tuple(LEVELS)),
        "quantized": Option("qdq", ("qdq", "qlinear")),
        "provider": Option(CPU),
        "threads": THREADS,
    }
    option_sets = (
        *("threads=1", "optimization=none", "quantized=qlinear", "storage_order=1"),
        *("opset=7", "opset=11", "opset=18"),  # Its kernels change at 8, 12 and 19.
    )
    takes_int64 = True
    dialect = "onnxruntime"
    setup = f"{SETUP}\n{onnx_graph.SETUP}"
    lacks: Mapping[str, list[str]] = {"onnxruntime's numpy interface has no bfloat16": ["bfloat16"]}
    milliseconds = 0.7
    no_kernel = NO_KERNEL
    sentence = staticmethod(plain_sentence)

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.qlinear = self.chosen["quantized"] == "qlinear"
        if self.qlinear and self.storage_order:
            raise UsageError("storage_order=1 cannot go with quantized=qlinear: it has no indices")
        self.lacks = {**self.lacks, **(_QLINEAR_LACKS if self.qlinear else {})}
        self.session = partial(session_source, self.chosen["optimization"], self.chosen["provider"])
        self.forks = self.chosen["provider"] == CPU

    def load(self, say: Callable[[str], None]) -> str:
        version = super().load(say)
        runtime = self.names["onnxruntime"]
        runtime.set_default_logger_severity(4)
        Option(CPU, runtime.get_available_providers()).checked("provider", self.chosen["provider"])
        # An opset that this release lacks is the user's slip, not a fault in every case.
        self.check_opset()
        model = onnx_graph.build_model(Case("global_max", (1, 1, 1)), self.opset)
        try:
            exec(session_source(), {**self.names, "model": model})
        except Exception as error:
            raise UsageError(too_new(str(error)) or plain_sentence(str(error))) from None
        return version

    def missing_kernel(self, case: Case, error: str) -> str | None:
        return too_new(error) or super().missing_kernel(case, error)

    def program(self, case: Case) -> Program:
        return model_program(case, self.opset, self.storage_order, self.qlinear)._replace(
            build=self.session(self.threads_for(case)),
            call=f"{self.outputs(case)} = session.run(None, feeds)",
            read="declared = session.get_outputs()[0].shape",
        )
