"""An ONNX file on onnxruntime, and on the evaluator that ships with onnx."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from poolcheck.models.engines import onnx_files
from poolcheck.models.engines.engine import CannotTell, Engine, tensors
from poolcheck.result import Array

_TYPES = {"float": "float32", "double": "float64"}


class OnnxRuntime(Engine):
    def load(self) -> None:
        path, self.copies = str(self.job.path), dict[str, str]()
        if self.job.taps or self.job.at_any_size:
            model = onnx_files.inlined(onnx_files.with_weights(self.job.path))
            self.copies = onnx_files.tap(model.graph, self.job.taps)
            model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in self.copies.values())
            if self.job.at_any_size:
                onnx_files.forget_shapes(model.graph)
            path = f"{tempfile.mkdtemp()}/model.onnx"
            onnx.save(model, path, save_as_external_data=True, location="weights")
        self.session = self.executed(self.adapter.session(model="path"), path=path)["session"]

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        given = {}
        for each in self.session.get_inputs():
            element = re.fullmatch(r"tensor\((\w+)\)", each.type)
            if not element or each.name not in feeds or element[1] in ("bfloat16", "string"):
                raise CannotTell(f"poolcheck cannot supply its input {each.name!r}")
            given[each.name] = np.array(feeds[each.name], _TYPES.get(element[1], element[1]))
        names = [each.name for each in self.session.get_outputs()]
        found = by_name(names, self.session.run(None, given))
        self.tapped = {key: found.pop(name) for key, name in self.copies.items()}
        return found


class OnnxReference(Engine):
    def load(self) -> None:
        from onnx.reference import ReferenceEvaluator

        self.model = onnx_files.with_weights(self.job.path)
        self.evaluator = ReferenceEvaluator(self.model)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        return by_name(
            self.evaluator.output_names, self.evaluator.run(None, typed(self.model, feeds))
        )


def typed(model: Any, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """In the types and the order of the graph's inputs."""
    types = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
    return {n: np.array(feeds[n], tensor_dtype_to_np_dtype(types[n])) for n in types if n in feeds}


def by_name(names: list[str], outputs: Any) -> dict[str, Array]:
    parts = (tensors(name, y) for name, y in zip(names, outputs, strict=True))
    return {name: array for part in parts for name, array in part.items()}
