"""`torch@through=`: any compiler or converter that takes a torch module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from poolcheck.adapters import torch_call, torch_converter
from poolcheck.adapters.base import Option, Runnable
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.onnx_graph import OnnxAdapter
from poolcheck.adapters.program import Program, compiled, lines
from poolcheck.adapters.routes.route import Route
from poolcheck.adapters.torch_converter import joint_module, module_program, with_batch_axis
from poolcheck.adapters.user import check_signature
from poolcheck.cases.case import Case
from poolcheck.errors import UsageError
from poolcheck.result import Array

# A compiled module returns one tensor or array, or several.
_CALL = """\
outputs = compiled(*examples)
outputs = outputs if isinstance(outputs, (list, tuple)) else [outputs]
outputs = [torch.as_tensor(each).numpy(force=True) for each in outputs]"""


class TorchThrough(Route):
    modules: ClassVar[tuple[str, ...]] = ("torch",)
    extras = "torch"
    option, reads = "through", "torch"
    options: ClassVar[Mapping[str, Option]] = {"through": Option(""), "api": torch_call.API}
    setup = torch_call.SETUP
    dialect = "torch"
    supports: Mapping[str, Any] = torch_converter.SUPPORTS
    lacks: Mapping[str, Sequence[str]] = {
        **torch_converter.LACKS,
        "the module is built for no such pool": ["quantized or fractional_max"],
        "in a model, a Relu or Clip is one of the pool's neighbours": ["clamp"],
        "torch itself refuses it, so there is nothing to compile": [
            "invalid or explicit pad above half the kernel"
        ],
    }
    spellings = torch_call.SPELLINGS

    def take(self, found: Any) -> None:
        if not callable(found):
            raise UsageError("it is not a function (module, example_inputs)")
        check_signature(found, getattr(found, "__name__", "through"), ["module", "example_inputs"])
        self.names["through"] = found
        self.names["torch"].set_num_threads(1)

    def whole(self, model: Any, inputs: Sequence[Array]) -> Runnable:
        torch = self.names["torch"]
        names = {"torch": torch}
        names["compiled"] = self.names["through"](model, tuple(map(torch.from_numpy, inputs)))

        def run(arrays: Sequence[Array]) -> list[Array]:
            names["examples"] = tuple(map(torch.from_numpy, arrays))
            exec(compiled(_CALL), names)
            return [output.copy() for output in names["outputs"]]

        return run

    def program(self, case: Case) -> Program:
        source = module_program(case, self.chosen["api"])
        return source._replace(
            build=lines(source.build, "compiled = through(module, examples)"),
            prepare=f"examples = {torch_converter.tensors(case)}",
            call=lines(_CALL, f"{OnnxAdapter.outputs(case)} = outputs"),
            read=with_batch_axis(case),
        )

    def missing_kernel(self, case: Case, error: str) -> str | None:
        return torch_converter.torch_refusal(self, case) or super().missing_kernel(case, error)

    def branches(self, cases: Sequence[Case]) -> list[Branch]:
        return torch_converter.runnable_branches(self, cases)

    def joint(self, branches: Sequence[Branch]) -> tuple[Any, list[Array]]:
        examples = [t.numpy() for branch in branches for t in branch.names["examples"]]
        return joint_module(branches), examples

    def as_built(self, runnable: Runnable) -> dict[str, Any]:
        return {"compiled": lambda *given: list(runnable([t.numpy() for t in given]))}
