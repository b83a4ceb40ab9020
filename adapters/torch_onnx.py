"""torch's ONNX exporters, with the exported model run on onnxruntime."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from poolcheck.adapters import onnxruntime, torch_call
from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.batching import Branch, in_groups, input_numbers, output_numbers
from poolcheck.adapters.onnx_graph import OPSETS, OnnxAdapter, opset_check
from poolcheck.adapters.program import Program, lines
from poolcheck.adapters.torch_converter import (
    DYNAMIC_LACKS,
    LACKS,
    SHAPES,
    SUPPORTS,
    arrays,
    joint_module,
    module_program,
    runnable_branches,
    spatial_axes,
    torch_refusal,
    traced_shape,
    with_batch_axis,
)
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.errors import UsageError

_REFUSAL = re.compile(
    r"No ONNX function found for <\w+\(op='[\w.]+'|Unsupported: ONNX export of [^.]*"
    r"|Exporting the operator \S+ to ONNX opset version \d+ is not supported"
)
_INPUTS = ("x", "where")
_SESSION = onnxruntime.session_source()


class TorchOnnx(Adapter):
    modules = ("torch", "onnx", "onnxruntime", "onnxscript")
    extras = "torch,onnx"
    options: ClassVar[Mapping[str, Option]] = {
        "exporter": Option("dynamo", ("dynamo", "torchscript")),
        "opset": Option("20", OPSETS),
        "api": torch_call.API,
        "shapes": SHAPES,
    }
    option_sets = (
        *("shapes=dynamic", "exporter=torchscript", "exporter=torchscript,shapes=dynamic"),
        "exporter=torchscript,opset=9",  # Before ceil_mode, which it then writes as pads.
    )
    dialect = "torch"
    supports = SUPPORTS
    spellings = torch_call.SPELLINGS
    no_kernel = onnxruntime.NO_KERNEL

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.dynamo = self.chosen["exporter"] == "dynamo"
        self.dynamic = self.chosen["shapes"] == "dynamic"
        self.traced = "larger" if self.dynamic else "examples"
        self.opset = int(self.chosen["opset"])
        self.lacks = {**LACKS, **(DYNAMIC_LACKS if self.dynamic else {})}
        self.setup = lines(
            not self.dynamo and "import io", onnxruntime.SETUP, "import onnx", torch_call.SETUP
        )
        self.milliseconds = 600 if self.dynamo else 25
        self.batch = 16 if self.dynamo else 1

    def load(self, say: Callable[[str], None]) -> str:
        version, runtime = super().load(say), self.names["onnxruntime"]
        self.names["torch"].set_num_threads(1)
        runtime.set_default_logger_severity(4)
        # The first export imports for seconds, and shows whether this opset can be had at all.
        probe = Branch(self, Case("max", (1, 1, 2, 2), kernel=(2, 2)))
        if error := probe.error_in(probe.program.build):
            reason = f"no pool exports at opset {self.opset}: {self.sentence(str(error))}"
            raise UsageError(onnxruntime.too_new(str(error)) or reason)
        self.refusals.share_with_forks()
        return f"{version} on onnxruntime {runtime.__version__}"

    def program(self, case: Case) -> Program:
        source = module_program(case, self.chosen["api"])
        fed = dict(zip(_INPUTS, arrays(case), strict=False))
        feeds = ", ".join(f"{name!r}: {array}" for name, array in fed.items())
        other = "larger = (torch.ones($traced_shape, dtype=examples[0].dtype),)"
        return Program(
            describe=lines(source.describe, self.dynamic and other),
            build=lines(source.build, self._export(case, list(fed)), _SESSION),
            prepare=f"feeds = {{{feeds}}}",
            call=f"{OnnxAdapter.outputs(case)} = session.run(None, feeds)",
            # onnxruntime drops a declared size that its own inference contradicts.
            read=lines(
                "sides = model.graph.output[0].type.tensor_type.shape.dim",
                "declared = [side.dim_value or None for side in sides]",
                case.unbatched and "declared = declared and [1, *declared]",
                with_batch_axis(case),
            ),
            values={**source.values, "traced_shape": traced_shape(case)},
        )

    def _export(self, case: Case, inputs: list[str]) -> str:
        """Makes `model`."""
        traced, axes = self.traced, spatial_axes(case)
        settings = f"settings = dict(input_names={inputs}, opset_version={self.opset})"
        if self.dynamo:
            return lines(
                settings,
                self.dynamic and f"free = dict.fromkeys({axes}, torch.export.Dim.DYNAMIC)",
                self.dynamic and "settings['dynamic_shapes'] = [free]",
                # Its progress has check marks, which not every console's encoding can print.
                "settings.update(dynamo=True, verbose=False)",
                f"exported = torch.onnx.export(module, {traced}, **settings)",
                "model = exported.model_proto",
                opset_check(self.opset),
            )
        return lines(
            settings,
            self.dynamic and f"settings['dynamic_axes'] = {{'x': {axes}}}",
            "file = io.BytesIO()",
            f"torch.onnx.export(module, {traced}, file, dynamo=False, **settings)",
            "model = onnx.load_from_string(file.getvalue())",
        )

    def shortcuts(self, cases: Sequence[Case]) -> Mapping[Case, Branch]:
        ready = {}
        for group, models in in_groups(self._export_together, runnable_branches(self, cases)):
            for branch, model in zip(group, models, strict=True):
                branch.names["model"], branch.pending = model, _SESSION
                ready[branch.case] = branch
        return ready

    def _export_together(self, branches: Sequence[Branch]) -> list[Any]:
        """One export, cut into a model a branch, so that onnxruntime refuses only the bad ones."""
        torch, onnx = self.names["torch"], self.names["onnx"]
        inputs = [[f"x{number}" for number in own] for own in input_numbers(branches)]
        outputs = [[f"y{number}" for number in own] for own in output_numbers(branches)]
        free = [dict.fromkeys(spatial_axes(b.case), torch.export.Dim.DYNAMIC) for b in branches]
        joint = torch.onnx.export(
            joint_module(branches),
            tuple(t for branch in branches for t in branch.names[self.traced]),
            input_names=[name for own in inputs for name in own],
            output_names=[name for own in outputs for name in own],
            opset_version=self.opset,
            dynamic_shapes=(tuple(free),) if self.dynamic else None,
            dynamo=True,
            verbose=False,
        )
        # One pool that cannot be brought to the opset holds all the others back.
        exec(opset_check(self.opset), {"model": joint.model_proto})
        cutter = onnx.utils.Extractor(joint.model_proto)
        models = [cutter.extract_model(*own) for own in zip(inputs, outputs, strict=True)]
        for model, own in zip(models, inputs, strict=True):
            renamed = dict(zip(own, _INPUTS, strict=False))
            for given in model.graph.input:
                given.name = renamed[given.name]
            for node in model.graph.node:
                node.input[:] = [renamed.get(name, name) for name in node.input]
        return models

    def sentence(self, error: str) -> str:
        plain = re.sub(r"\x1b\[\d+m", "", error).rpartition("## Exception summary")[2]
        return onnxruntime.plain_sentence(plain.partition("(Refer to the full stack")[0]).strip()

    def missing_kernel(self, case: Case, error: str) -> str | None:
        if invalidity(case, self.rules()):
            return None
        if refusal := _REFUSAL.search(error):
            return "the exporter refuses: " + re.sub(r"<\w+\(op=", "", refusal[0])
        return torch_refusal(self, case) or super().missing_kernel(case, error)
