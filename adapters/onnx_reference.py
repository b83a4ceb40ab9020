"""The reference evaluator that ships with onnx: a backend under test, never an oracle."""

from __future__ import annotations

from collections.abc import Callable

from poolcheck.adapters.onnx_graph import SETUP, OnnxAdapter, build_model, model_program
from poolcheck.adapters.program import Program
from poolcheck.cases.case import Case


class OnnxReference(OnnxAdapter):
    modules = ("onnx",)
    setup = f"{SETUP}\nfrom onnx.reference import ReferenceEvaluator"
    option_sets = ("storage_order=1", "opset=11", "opset=18")
    native_bfloat16 = takes_int64 = True
    milliseconds = 2
    no_kernel = "No implementation for operator|No registered implementation for operator"

    def load(self, say: Callable[[str], None]) -> str:
        version = super().load(say)
        self.check_opset()
        # The first evaluator imports all the operators.
        self.names["ReferenceEvaluator"](build_model(Case("global_max", (1, 1, 1)), self.opset))
        return version

    def program(self, case: Case) -> Program:
        return model_program(case, self.opset, self.storage_order)._replace(
            build="evaluator = ReferenceEvaluator(model)",
            call=f"{self.outputs(case)} = evaluator.run(None, feeds)",
        )
