"""Paddle2ONNX, with the converted model run on onnxruntime."""

from __future__ import annotations

import multiprocessing
import os
import re
import tempfile
import textwrap
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

from poolcheck.adapters import onnxruntime, paddle_call
from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.onnx_graph import OPSETS, OnnxAdapter, opset_check
from poolcheck.adapters.program import Program, lines
from poolcheck.adapters.scratch import confine_temporary_files
from poolcheck.cases.case import Case
from poolcheck.cases.fields import DEFAULT_SPELLINGS
from poolcheck.cases.validity import invalidity
from poolcheck.errors import Unsupported, UsageError

_REFUSAL = re.compile(r"\[ERROR\].*?(?:\] ?)+(.*)")
_CONVERT = """\
with tempfile.TemporaryDirectory() as folder:
    path, executor = f'{folder}/m', paddle.static.Executor()
    paddle.static.save_inference_model(path, inputs, outputs, executor, program=program)
    paddle2onnx.export(f'{path}.json', '', f'{path}.onnx', **settings)
    model = onnx.load(f'{path}.onnx')"""


def _graph(case: Case) -> str:
    """Makes `program`, with its `inputs` and `outputs`."""
    unpools = case.definition.inverts
    pooled = paddle_call.paddle_call(case, "functional").on("*inputs")
    body = lines(
        "inputs = [paddle.static.data('x', list(x.shape), x.dtype)]",
        unpools and "inputs.append(paddle.static.data('where', list(x.shape), 'int32'))",
        f"outputs = list({pooled})" if case.return_indices else f"outputs = [{pooled}]",
    )
    return lines(
        "program = paddle.static.Program()",
        "with paddle.static.program_guard(program, paddle.static.Program()):",
        textwrap.indent(body, "    "),
    )


def _in_own_process(export: Callable[..., object], *arguments: Any, **settings: Any) -> None:
    """Paddle2ONNX refuses a model by printing why and aborting, which would pass for a crash."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:

        def convert() -> None:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            export(*arguments, **settings)

        process = multiprocessing.get_context("fork").Process(target=convert)
        process.start()
        process.join()
        file.seek(0)
        log = file.read()
    if not process.exitcode:
        return
    if refusal := _REFUSAL.search(log):
        raise Unsupported(f"Paddle2ONNX refuses: {refusal[1]}")
    if process.exitcode < 0:
        os.kill(os.getpid(), -process.exitcode)  # A real crash: let the runner see it.
    raise RuntimeError(log.strip().rpartition("\n")[2])


class Paddle2Onnx(Adapter):
    modules = ("paddle2onnx", "paddle", "onnx", "onnxruntime")
    extras = "paddle2onnx"
    options: ClassVar[Mapping[str, Option]] = {"opset": Option("19", OPSETS)}
    option_sets = ("opset=9",)
    dialect = "paddle"
    setup = lines(
        "import tempfile",
        onnxruntime.SETUP,
        paddle_call.SETUP,
        "import onnx, paddle2onnx",
        "paddle.enable_static()",
    )
    supports: Mapping[str, Any] = {
        "op": [
            *("max", "avg", "lp", "adaptive_max", "adaptive_avg"),
            *("global_max", "global_avg", "global_lp", "max_unpool"),
        ]
    }
    lacks: Mapping[str, list[str]] = paddle_call.LACKS | {
        "Paddle has no CPU kernel for integers or bfloat16": ["integers or bfloat16"],
        "Paddle's pool ops have no dilation": ["dilation"],
    }
    spellings = DEFAULT_SPELLINGS
    milliseconds = 80
    no_kernel = onnxruntime.NO_KERNEL

    def load(self, say: Callable[[str], None]) -> str:
        if "fork" not in multiprocessing.get_all_start_methods():
            raise UsageError(
                "it needs a system with fork, to tell Paddle2ONNX's refusals, which abort, "
                "from its crashes"
            )
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        version, runtime = super().load(say), self.names["onnxruntime"]
        runtime.set_default_logger_severity(4)
        self._janitor = confine_temporary_files()
        export = partial(_in_own_process, self.names["paddle2onnx"].export)
        self.names["paddle2onnx"] = SimpleNamespace(export=export)
        probe = Branch(self, Case("max", (1, 1, 2, 2), kernel=(2, 2)))
        if error := probe.error_in(probe.program.build):
            raise UsageError(f"no pool converts at opset {self.chosen['opset']}: {error}")
        return f"{version} on onnxruntime {runtime.__version__}"

    def program(self, case: Case) -> Program:
        where = ", 'where': where.astype('int32')" if case.definition.inverts else ""
        opset = int(self.chosen["opset"])
        return Program(
            describe=lines(
                f"settings = dict(opset_version={opset}, auto_upgrade_opset=False)",
                "settings['optimize_tool'] = 'None'  # The default one installs packages",
            ),
            build=lines(_graph(case), _CONVERT, opset_check(opset), onnxruntime.session_source()),
            prepare=f"feeds = {{'x': x{where}}}",
            call=f"{OnnxAdapter.outputs(case)} = session.run(None, feeds)",
            read="declared = session.get_outputs()[0].shape",
            values=paddle_call.paddle_call(case, "functional").values,
        )

    def sentence(self, error: str) -> str:
        return re.sub(r" ?\[Hint: .*| ?\(at /.*", "", onnxruntime.plain_sentence(error))

    def missing_kernel(self, case: Case, error: str) -> str | None:
        """A valid case that Paddle refuses is a finding of the backend `paddle` alone."""
        if invalidity(case, self.rules()):
            return None
        if Branch(self, case).error_in(_graph(case)):
            return "Paddle itself refuses it, so there is nothing to convert"
        return super().missing_kernel(case, error)
