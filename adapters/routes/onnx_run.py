"""`onnx@run=`: any runtime that takes an ONNX model."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from poolcheck.adapters import onnx_graph
from poolcheck.adapters.base import Option, Runnable, WrongType
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.onnx_graph import OnnxAdapter, fed_arrays, joint_model, model_program
from poolcheck.adapters.onnxruntime import NO_KERNEL
from poolcheck.adapters.program import Program
from poolcheck.adapters.routes.route import Route
from poolcheck.adapters.routes.trial import COSTLY
from poolcheck.adapters.user import check_signature, checked
from poolcheck.cases.case import Case, GraphCase
from poolcheck.errors import UsageError
from poolcheck.result import Array


class OnnxRun(Route, OnnxAdapter):
    modules: ClassVar[tuple[str, ...]] = ("onnx",)
    option, reads = "run", "onnx"
    options: ClassVar[Mapping[str, Option]] = {
        "run": Option(""),
        "optimize": Option(""),
        **OnnxAdapter.options,
    }
    setup = onnx_graph.SETUP
    # numpy has no bfloat16 of its own, so a function gets it only if its `supports` names it.
    supports: Mapping[str, Any] = {
        **OnnxAdapter.supports,
        "dtype": [dtype for dtype in onnx_graph.ELEMENT_TYPES if dtype != "bfloat16"],
    }
    lacks: Mapping[str, Sequence[str]] = {
        "ONNX pools no 16-bit integers": ["int16"],
        "ONNX has no fractional pooling": ["fractional_max"],
        "in a model, a Relu or Clip is one of the pool's neighbours": ["clamp"],
    }
    native_bfloat16 = True
    no_kernel = NO_KERNEL

    @property
    def prepares(self) -> bool:
        """Whether the user's object has ONNX's backend interface, and is not just a function."""
        return bool(self.interface.get("prepares"))

    @property
    def entry(self) -> str:
        return "prepare" if self.prepares else self.option

    def binding(self) -> str:
        return f"{super().binding()}.prepare".lstrip(".") if self.prepares else super().binding()

    def take(self, found: Any) -> None:
        self.check_opset()
        self.found, self.interface["prepares"] = found, hasattr(found, "prepare")
        if self.prepares:
            self.names["prepare"] = lambda model: SimpleNamespace(run=self.whole(model, []))
        elif callable(found):
            check_signature(found, getattr(found, "__name__", "run"), ["model", "inputs"])
            self.names["run"] = self._run
        else:
            raise UsageError("it is neither a function (model, inputs), nor has it prepare(model)")
        self._last: tuple[Any, Runnable] | None = None

    def whole(self, model: Any, inputs: Sequence[Array]) -> Runnable:
        # The library always gets a copy, as it may rewrite the model in place.
        if self.prepares:
            return partial(_outputs, self.found.prepare(copy.deepcopy(model)).run, model)
        runnable = partial(_outputs, lambda given: self.found(copy.deepcopy(model), given), model)
        # A function compiles in every call, and some cases are called four times.
        is_costly = self.batch > 1 or self.milliseconds >= COSTLY
        return _remembering(runnable) if is_costly else runnable

    def _run(self, model: Any, inputs: Sequence[Array]) -> Sequence[Array]:
        if not self._last or self._last[0] is not model:
            self._last = model, self.whole(model, inputs)
        return self._last[1](inputs)

    def graph_program(self, case: Case) -> Program:
        """It makes `model`, and its inputs `arrays`."""
        graph = model_program(case, self.opset, self.storage_order, ranked=True)
        return graph._replace(prepare=f"arrays = [{', '.join(fed_arrays(case))}]")

    def program(self, case: Case) -> Program:
        call = "prepared.run(arrays)" if self.prepares else "run(model, arrays)"
        return self.graph_program(case)._replace(
            build="prepared = prepare(model)" if self.prepares else "",
            call=f"{self.outputs(case)} = map(np.asarray, {call})",
        )

    def branches(self, cases: Sequence[Case]) -> list[Branch]:
        # The indices for unpooling come only with its call, and a user's graph has its own opset.
        plain = [c for c in cases if not (c.definition.inverts or isinstance(c, GraphCase))]
        return [Branch(self, case) for case in plain]

    def joint(self, branches: Sequence[Branch]) -> tuple[Any, list[Array]]:
        for branch in branches:
            branch.program.run("prepare", branch.names)
        model = joint_model(self.names["onnx"], [branch.names["model"] for branch in branches])
        return model, [array for branch in branches for array in branch.names["arrays"]]

    def as_built(self, runnable: Runnable) -> dict[str, Any]:
        return {"prepared": SimpleNamespace(run=runnable), "run": lambda _, given: runnable(given)}


def _outputs(run: Callable[[list[Array]], Any], model: Any, arrays: Sequence[Array]) -> list[Array]:
    answer, count = run(list(arrays)), len(model.graph.output)
    if not isinstance(answer, list | tuple) or len(answer) != count:
        found = f"{len(answer)}" if isinstance(answer, list | tuple) else type(answer).__name__
        raise WrongType(f"a list of the model's outputs is expected ({count}), got {found}")
    # They are copied, as a library may use its buffers again.
    return [np.array(checked(output, "each output")) for output in answer]


def _remembering(runnable: Runnable) -> Runnable:
    """The same, but it answers from memory if it is given the inputs of its last call."""
    last: dict[tuple[bytes, ...], Sequence[Array]] = {}

    def run(arrays: Sequence[Array]) -> Sequence[Array]:
        if (key := tuple(array.tobytes() for array in arrays)) not in last:
            last.clear()
            last[key] = runnable(arrays)
        return last[key]

    return run
