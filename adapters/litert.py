"""LiteRT, with XNNPACK or its own kernels, on a model of one operator."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from poolcheck.adapters.base import THREADS, Adapter, Option
from poolcheck.adapters.program import Program, lines
from poolcheck.arrays.inputs import DTYPES
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import activation_of
from poolcheck.errors import UsageError

SETUP = """\
import ai_edge_litert, flatbuffers
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema"""
# On Windows it imports OpenVINO, if that is installed.
_NO_TELEMETRY = "import sys\nsys.modules['openvino_telemetry'] = None"
_OPERATORS = {
    "max": "MAX_POOL_2D",
    "avg": "AVERAGE_POOL_2D",
    "global_max": "REDUCE_MAX",
    "global_avg": "MEAN",
}
_MODEL = """\
graph = schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[1], operators=[pool])
code = schema.OperatorCodeT(builtinCode=kind, deprecatedBuiltinCode=kind)
model = schema.ModelT(version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers)
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b'TFL3')
content = bytes(builder.Output())"""
_XNNPACK = Program(
    build="""\
interpreter = litert.Interpreter(model_content=content, num_threads=$threads)
interpreter.allocate_tensors()""",
    call="""\
interpreter.set_tensor(0, t)
interpreter.invoke()
out = interpreter.get_tensor(1)""",
)
_OWN_KERNELS = _XNNPACK._replace(
    build="""\
own = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
interpreter = litert.Interpreter(
    model_content=content, experimental_op_resolver_type=own, num_threads=$threads
)
interpreter.allocate_tensors()"""
)
_GPU = Program(
    build="""\
gpu = cm.Options(cm.HardwareAccelerator.GPU, gpu_options=cm.GpuOptions(enforce_f32=True))
compiled = cm.CompiledModel.from_buffer(content, options=gpu)
[source], [sink] = compiled.create_input_buffers(0), compiled.create_output_buffers(0)""",
    call="""\
source.write(t)
compiled.run_by_index(0, [source], [sink])
shape = sink.get_tensor_details()['shape']
out = sink.read(int(np.prod(shape)), x.dtype).reshape(shape)""",
)


class LiteRt(Adapter):
    modules = ("ai_edge_litert",)
    extras = "litert"
    options: ClassVar[Mapping[str, Option]] = {
        "xnnpack": Option("on", ("on", "off")),
        "device": Option("cpu", ("cpu", "gpu")),
        "threads": THREADS,
    }
    option_sets = ("threads=1", "xnnpack=off")
    dialect = "litert"
    setup = lines(sys.platform == "win32" and _NO_TELEMETRY, SETUP)
    supports: Mapping[str, Any] = {
        "op": list(_OPERATORS),
        "dtype": DTYPES,
        "quantization": [False, True],
        "clamp": [False, True],
    }
    lacks: Mapping[str, list[str]] = {
        "LiteRT has no 3D pools": ["max or avg", "3D"],
        "LiteRT pads only as SAME_UPPER": ["explicit pads or SAME_LOWER or negative pad"],
        "LiteRT has no ceil mode": ["ceil mode"],
        "LiteRT has no dilation": ["dilation"],
        "LiteRT has no indices": ["indices"],
        "LiteRT has no divisor_override": ["divisor_override"],
        "LiteRT never counts padding": ["pads counted", "SAME"],
        "LiteRT has no unbatched input": ["unbatched"],
        "LiteRT pools neither float64 nor bfloat16": ["float64 or bfloat16"],
        "MAX_POOL_2D takes no integers wider than 16 bits": ["max", "int32 or int64"],
        "only MEAN may change the scale or the zero point": ["not global_avg", "requantized"],
        "only MAX_POOL_2D and AVERAGE_POOL_2D fuse an activation": [
            "global_max or global_avg",
            "clamp",
        ],
        "LiteRT fuses only RELU, RELU6 and RELU_N1_TO_1": ["other clamp"],
        "an activation of integers needs a scale": ["integers", "not quantized", "clamp"],
        "LiteRT's int16 has the zero point 0": ["int16", "zero point or output zero point"],
    }
    milliseconds = 1.5
    no_kernel = "not currently supported"

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.forks = self.chosen["device"] == "cpu"
        self.runtime = _XNNPACK
        if self.chosen["xnnpack"] == "off":
            if not self.forks:
                raise UsageError("xnnpack=off needs device=cpu")
            self.runtime = _OWN_KERNELS
            self.lacks = {**self.lacks, "only XNNPACK has float16 kernels": ["float16"]}
        if not self.forks:
            self.runtime, self.milliseconds = _GPU, 100
            self.setup = lines(self.setup, "from ai_edge_litert import compiled_model as cm")
            self.supports = {"op": list(_OPERATORS), "dtype": ["float32"]}

    def load(self, say: Callable[[str], None]) -> str:
        version = super().load(say)
        if not self.forks:  # LiteRT cannot be asked whether it has a GPU, except by compiling.
            case = Case("max", (1, 1, 2, 2), kernel=(2, 2))
            program, names = self.program(case), dict(self.names)
            program.bind(names)
            program.run("describe", names)
            try:
                program.run("build", names)
            except RuntimeError:
                raise UsageError("device gpu is not available to this LiteRT") from None
        return version

    def program(self, case: Case) -> Program:
        # A 1D pool is a 2D one of height 1, as LiteRT's converter writes it.
        flat = case.is_sliding and case.rank == 1
        model = _model(case, flat)
        return model._replace(
            values={**model.values, "threads": self.threads_for(case)},
            build=self.runtime.build,
            prepare=f"t = np.moveaxis(x, 1, -1){'[:, None]' if flat else ''}.copy()",
            call=self.runtime.call,
            read=lines(
                "y = np.moveaxis(out, -1, 1)",
                flat and "y = y.reshape(*y.shape[:2], y.shape[2] * y.shape[3])",
            ),
        )


def _model(case: Case, flat: bool) -> Program:
    """Its `describe` stage makes `content`, the bytes of a .tflite file."""
    batch, channels, *sides = case.input_shape
    height = (1,) if flat else ()
    values: dict[str, Any] = {"shape": [batch, *height, *sides, channels]}
    element = f"type=schema.TensorType.{case.dtype.upper()}"
    describe = [
        f"tensors = [schema.TensorT(shape=$shape, {element})]",
        f"tensors.append(schema.TensorT({element}))",
        "buffers = [schema.BufferT()]",
    ]
    if case.quantization:
        values |= case.quantization._asdict()
        describe += [
            f"tensors[{number}].quantization = schema.QuantizationParametersT("
            f"scale=[${side}scale], zeroPoint=[${side}zero_point])"
            for number, side in enumerate(("", "output_"))
        ]
    if case.is_sliding:
        values |= {"kernel": height + case.kernel, "stride": height + case.stride}
        padding = "SAME" if case.auto_pad == "SAME_UPPER" else "VALID"
        describe += [
            f"options = schema.Pool2DOptionsT(padding=schema.Padding.{padding})",
            "options.filterHeight, options.filterWidth = $kernel",
            "options.strideH, options.strideW = $stride",
            *_activation(case),
            "pool = schema.OperatorT(inputs=[0], outputs=[1], builtinOptions=options)",
            "pool.builtinOptionsType = schema.BuiltinOptions.Pool2DOptions",
        ]
    else:
        values["axes"] = list(range(1, case.rank + 1))
        describe += [
            "axes = np.array($axes, np.int32)",
            "buffers.append(schema.BufferT(data=axes.view(np.uint8)))",
            "tensors.append(schema.TensorT(axes.shape, schema.TensorType.INT32, buffer=1))",
            "options = schema.ReducerOptionsT(keepDims=True)",
            "pool = schema.OperatorT(inputs=[0, 2], outputs=[1], builtinOptions=options)",
            "pool.builtinOptionsType = schema.BuiltinOptions.ReducerOptions",
        ]
    kind = f"kind = schema.BuiltinOperator.{_OPERATORS[case.op]}"
    return Program(lines(*describe, kind, _MODEL), values=values)


def _activation(case: Case) -> list[str]:
    if not case.clamp:
        return []
    return [
        f"options.fusedActivationFunction = schema.ActivationFunctionType.{activation_of(case)}"
    ]
