"""An ONNX file on onnxruntime, and on the evaluator that ships with onnx."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from poolcheck.adapters.onnxruntime import CPU, LEVELS
from poolcheck.models.engines.engine import CannotTell, Engine, tensors
from poolcheck.result import Array

_TYPES = {"float": "float32", "double": "float64"}


class OnnxRuntime(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        settings, provider = onnxruntime.SessionOptions(), options.get("provider", CPU)
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        level = LEVELS[options.get("optimization", "all")]
        settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        self.session = onnxruntime.InferenceSession(str(path), settings, [provider])
        self.session.disable_fallback()

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        given = {}
        for each in self.session.get_inputs():
            element = re.fullmatch(r"tensor\((\w+)\)", each.type)
            if not element or each.name not in feeds or element[1] in ("bfloat16", "string"):
                raise CannotTell(f"poolcheck cannot make up its input {each.name!r}")
            given[each.name] = self.cast(feeds[each.name], _TYPES.get(element[1], element[1]))
        found: dict[str, Array] = {}
        for each, y in zip(self.session.get_outputs(), self.session.run(None, given), strict=True):
            found |= tensors(each.name, y)
        return found


class OnnxReference(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        import onnx
        from onnx.reference import ReferenceEvaluator

        model = onnx.load(path, format="protobuf")
        self.evaluator = ReferenceEvaluator(model)
        self.types = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        from onnx.helper import tensor_dtype_to_np_dtype

        given = {n: self.cast(x, tensor_dtype_to_np_dtype(self.types[n])) for n, x in feeds.items()}
        found: dict[str, Array] = {}
        for name, y in zip(
            self.evaluator.output_names, self.evaluator.run(None, given), strict=True
        ):
            found |= tensors(name, y)
        return found
