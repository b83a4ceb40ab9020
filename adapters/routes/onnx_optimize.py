"""`onnx@optimize=`: an optimiser, which is judged by what it changes.

A model has to run somewhere, and that runtime has faults of its own. onnxruntime misplaces the
windows of a dilated SAME pool, for one, whatever an optimiser has done to the model. So the model
runs before and after. If both give one answer the case passes, even if that answer is wrong. Only
an answer that the optimiser has changed goes to the oracle.

A right rewrite may also lead onnxruntime into a fault that the first model avoided. So a changed
answer gets a second opinion: if onnx's evaluator finds that the new model gives the old answer,
the case passes too.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from poolcheck.adapters import onnx_graph, onnxruntime
from poolcheck.adapters.base import Runnable, Unchanged, WrongType
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.child import ChildFailed, in_child
from poolcheck.adapters.program import Program, lines
from poolcheck.adapters.routes.onnx_run import OnnxRun
from poolcheck.adapters.user import check_signature
from poolcheck.cases.case import Case
from poolcheck.errors import Unsupported, UsageError
from poolcheck.result import Array

_RUN = lines(
    "def run(model, arrays):",
    *(f"    {line}" for line in onnxruntime.session_source("none").splitlines()),
    "    names = [each.name for each in session.get_inputs()]",
    "    return session.run(None, dict(zip(names, arrays)))",
)
_SECONDS_A_RUN = 5
_SAME_ULPS = 4  # An answer that has moved by no more is the same, summed in another order.


class OnnxOptimize(OnnxRun):
    modules: ClassVar[tuple[str, ...]] = ("onnx", "onnxruntime")
    option = "optimize"
    setup = lines("import copy", onnxruntime.SETUP, onnx_graph.SETUP, f"\n{_RUN}")
    lacks: Mapping[str, Sequence[str]] = {
        **OnnxRun.lacks,
        "a model that computes nothing has nothing to keep": ["invalid"],
        "onnxruntime's numpy interface has no bfloat16": ["bfloat16"],
    }
    takes_batches = False  # Each pool's own graph and answer are compared.
    script_remark = "print('before the optimiser:', run(model, arrays)[0])"

    def take(self, found: Any) -> None:
        self.check_opset()
        if not callable(found):
            raise UsageError("it is not a function (model)")
        check_signature(found, getattr(found, "__name__", "optimize"), ["model"])
        self.names["onnxruntime"].set_default_logger_severity(4)
        self.found = found
        self._run_plainly: Callable[..., Sequence[Array]] = self.names["run"]
        self._evaluator = import_module("onnx.reference").ReferenceEvaluator
        import_module("onnx.reference.ops")  # Or each child would import all the operators.
        self.names.update(optimize=self._optimize_case, run=self._run_both)

    def _optimized(self, model: Any) -> Any:
        optimized = self.found(copy.deepcopy(model))
        if not isinstance(optimized, self.names["onnx"].ModelProto):
            raise WrongType(f"an onnx.ModelProto is expected, got {type(optimized).__name__}")
        return optimized

    def whole(self, model: Any, inputs: Sequence[Array]) -> Runnable:
        return partial(self._run_plainly, self._optimized(model))

    def _optimize_case(self, model: Any) -> Any:
        self._original, optimized = model, self._optimized(model)
        if _computation(optimized) == _computation(model):
            raise Unchanged
        return optimized

    def _run_both(self, optimized: Any, arrays: Sequence[Array]) -> Sequence[Array]:
        """Each runs in a child, as a crash of the runtime must not pass for the optimiser's."""
        try:
            before = in_child(lambda: self._run_plainly(self._original, arrays), _SECONDS_A_RUN)
        except ChildFailed:
            raise Unsupported("onnxruntime does not run the model as it was before") from None
        try:
            after = in_child(lambda: self._run_plainly(optimized, arrays), _SECONDS_A_RUN)
        except ChildFailed as error:
            # If the new model is not valid, the checker's error is the optimiser's failure.
            self.names["onnx"].checker.check_model(optimized, full_check=True)
            raise Unsupported(
                "onnxruntime does not run the new model, though it is valid"
            ) from error
        if _are_same(before, after) or _are_same(before, self._second_opinion(optimized, arrays)):
            raise Unchanged
        return after

    def _second_opinion(self, model: Any, arrays: Sequence[Array]) -> Sequence[Array]:
        """The answer of onnx's own evaluator, or nothing if that has none."""
        feeds = {each.name: array for each, array in zip(model.graph.input, arrays, strict=False)}
        try:
            return list(in_child(lambda: self._evaluator(model).run(None, feeds), _SECONDS_A_RUN))
        except ChildFailed:
            return []

    def program(self, case: Case) -> Program:
        return self.graph_program(case)._replace(
            build="optimized = optimize(copy.deepcopy(model))",
            call=f"{self.outputs(case)} = run(optimized, arrays)",
        )

    def branches(self, cases: Sequence[Case]) -> list[Branch]:
        return []


def _computation(model: Any) -> tuple[Any, ...]:
    """All that decides a model's answers. Most optimisers also add notes on shapes."""
    graph, outputs = model.graph, [output.name for output in model.graph.output]
    parts = graph.node, graph.initializer, graph.input, model.opset_import, model.functions
    return (*map(list, parts), outputs, model.ir_version)


def _are_same(before: Sequence[Array], after: Sequence[Array]) -> bool:
    return len(before) == len(after) and all(map(_is_same, before, after))


def _is_same(before: Array, after: Array) -> bool:
    if (before.shape, before.dtype) != (after.shape, after.dtype):
        return False
    if before.dtype.kind != "f":
        return np.array_equal(before, after)
    share = _SAME_ULPS * float(np.finfo(before.dtype).eps)
    return np.allclose(after.astype(float), before.astype(float), share, 0, equal_nan=True)
