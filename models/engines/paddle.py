"""A Paddle inference model on Paddle's executor, with the .pdiparams beside it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from poolcheck.models.engines.engine import CannotTell, Engine, tensors
from poolcheck.result import Array

INPUTS = ("pd_op.data", "pd_op.feed")
_BEYOND_TENSORS = re.compile(r"pd_op\.(save|load|read_file|py_func)\w*")


def dtype_name(value: Any) -> str:
    return str(value.dtype.name).lower()


class Paddle(Engine):
    def load(self) -> None:
        path, os.environ["OMP_NUM_THREADS"] = self.job.path, "1"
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
        feeds = [op for op in block.ops if op.name() in INPUTS]
        feeds.sort(key=lambda op: op.attrs().get("col", 0))  # A .pdmodel lists them in reverse.
        self.inputs = {op.attrs()["name"]: op.result(0) for op in feeds}
        self._results = [value for op in block.ops for value in op.results() if value.initialized()]
        self._keys = {value.id: str(number) for number, value in enumerate(self._results)}
        fetches = [op for op in block.ops if op.name() == "pd_op.fetch"]
        fetches.sort(key=lambda op: op.attrs()["col"])
        self.outputs = {op.attrs()["name"]: op.operand_source(0) for op in fetches}
        for op in fetches:  # With them, the executor gives no other value.
            block.remove_op(op)

    def tensor_key(self, value: Any) -> str:
        """A name that is the same in every process that reads the file."""
        return self._keys.get(value.id, "")

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        keys = {name: self.tensor_key(value) for name, value in self.outputs.items()}
        values = self.values(feeds, [*keys.values(), *self.job.taps])
        self.tapped = {key: values[key] for key in self.job.taps}
        return {n: y for name, key in keys.items() for n, y in tensors(name, values[key]).items()}

    def values(self, feeds: Mapping[str, Array], keys: Sequence[str]) -> dict[str, Array]:
        given = {name: np.array(x, dtype_name(self.inputs[name])) for name, x in feeds.items()}
        wanted = {key: self._results[int(key)] for key in keys}
        found = self.executor.run(self.program, given, list(wanted.values()), scope=self.scope)
        return dict(zip(wanted, found, strict=True))
