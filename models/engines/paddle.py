"""A Paddle inference model on Paddle's executor, with the .pdiparams beside it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from poolcheck.models.engines.engine import CannotTell, Engine, tensors
from poolcheck.result import Array

INPUTS = ("pd_op.data", "pd_op.feed")
_BEYOND_TENSORS = re.compile(r"pd_op\.(save|load|read_file|py_func)\w*")


def dtype_name(value: Any) -> str:
    return str(value.dtype.name).lower()


class Paddle(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        os.environ["OMP_NUM_THREADS"] = "1"
        import paddle

        paddle.enable_static()
        static, prefix = paddle.static, str(path.with_suffix(""))
        self.executor, self.scope = static.Executor(paddle.CPUPlace()), static.Scope()
        with static.scope_guard(self.scope):
            if path.suffix == ".json":
                self.program = static.load_inference_model(prefix, self.executor)[0]
            else:  # The format before Paddle 3, which Paddle translates.
                with paddle.pir_utils.OldIrGuard():
                    older = static.load_inference_model(prefix, static.Executor(paddle.CPUPlace()))
                self.program = paddle.pir.translate_to_pir(older[0].desc)
        block = self.program.global_block()
        if found := _BEYOND_TENSORS.search(str(self.program)):
            raise CannotTell(f"poolcheck does not run its {found[0]}, which reaches past tensors")
        self.inputs = {op.attrs()["name"]: op.result(0) for op in block.ops if op.name() in INPUTS}
        fetches = [op for op in block.ops if op.name() == "pd_op.fetch"]
        fetches.sort(key=lambda op: op.attrs()["col"])
        self.outputs = {op.attrs()["name"]: op.operand_source(0) for op in fetches}
        for op in fetches:  # With them, the executor gives no other value.
            block.remove_op(op)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        found: dict[str, Array] = {}
        for name, y in zip(self.outputs, self.values(feeds, [*self.outputs.values()]), strict=True):
            found |= tensors(name, y)
        return found

    def values(self, feeds: Mapping[str, Array], wanted: Sequence[Any]) -> list[Array]:
        given = {name: self.cast(x, dtype_name(self.inputs[name])) for name, x in feeds.items()}
        return list(self.executor.run(self.program, given, list(wanted), scope=self.scope))
