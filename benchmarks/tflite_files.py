"""Small .tflite files, written with LiteRT's schema as someone who ports by hand would."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


class Chain:
    """Operators of which each reads the one before. LiteRT works out the shapes."""

    def __init__(self, *shape: int, scale: float = 0.0) -> None:
        """With a `scale` its tensors are int8."""
        self.tensors, self.buffers = list[Any](), [schema.BufferT()]
        self.operators, self.codes, self.scale = list[Any](), list[Any](), scale
        self.last = self._activation("x", list(shape))

    def _activation(self, name: str, shape: list[int]) -> int:
        self.tensors.append(schema.TensorT(shape, schema.TensorType.FLOAT32, name=name))
        if self.scale:
            self.tensors[-1].type = schema.TensorType.INT8
            numbers = schema.QuantizationParametersT(scale=[self.scale], zeroPoint=[0])
            self.tensors[-1].quantization = numbers
        return len(self.tensors) - 1

    def _constant(self, array: Any) -> int:
        self.buffers.append(schema.BufferT(data=array.ravel().view(np.uint8)))
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        self.tensors.append(schema.TensorT(array.shape, kind, len(self.buffers) - 1))
        return len(self.tensors) - 1

    def add(self, kind: str, *constants: Any, options: Any = None) -> Chain:
        code = getattr(schema.BuiltinOperator, kind)
        self.codes.append(schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code))
        reads = [self.last, *map(self._constant, constants)]
        self.last = self._activation(f"{kind.lower()}_{len(self.operators)}", [1, 1, 1, 1])
        operator = schema.OperatorT(len(self.codes) - 1, reads, [self.last], builtinOptions=options)
        if options:
            name = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
        self.operators.append(operator)
        return self

    def pool(
        self, kind: str, kernel: int, stride: int, padding: str = "VALID", activation: str = "NONE"
    ) -> Chain:
        mode = getattr(schema.Padding, padding)
        options = schema.Pool2DOptionsT(mode, stride, stride, kernel, kernel)
        options.fusedActivationFunction = getattr(schema.ActivationFunctionType, activation)
        return self.add(f"{kind}_POOL_2D", options=options)

    def pad(self, width: int, value: float = 0.0) -> Chain:
        widths = np.int32([[0, 0], [width, width], [width, width], [0, 0]])
        return self.add("PADV2", widths, np.float32([value])) if value else self.add("PAD", widths)

    def mean(self) -> Chain:
        return self.add("MEAN", np.int32([1, 2]), options=schema.ReducerOptionsT(True))

    def conv(self, weight: Any, bias: Any) -> Chain:
        """From torch's weights, with stride 1 and no padding."""
        options = schema.Conv2DOptionsT(schema.Padding.VALID, 1, 1)
        return self.add("CONV_2D", np.moveaxis(weight, 1, -1).copy(), bias, options=options)

    def graph(self) -> Any:
        return schema.SubGraphT(self.tensors, [0], [self.last], self.operators)

    def save(self, path: Path, *other_graphs: Any) -> Path:
        """Other graphs must use the same operators in the same order."""
        model = schema.ModelT(3, self.codes, [self.graph(), *other_graphs], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path
