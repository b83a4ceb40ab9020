"""OpenVINO: its own opset, or an ONNX model through its front end."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from poolcheck.adapters import onnx_graph
from poolcheck.adapters.base import THREADS, Option
from poolcheck.adapters.onnx_graph import OnnxAdapter, model_program
from poolcheck.adapters.program import Program, keywords, lines
from poolcheck.cases.case import Case, GraphCase
from poolcheck.dialects.dialect import Dialect, dialect_of
from poolcheck.errors import UsageError
from poolcheck.features.of_case import features
from poolcheck.result import Array, Result

SETUP = """\
import os, sys
os.environ['OPENVINO_TELEMETRY_OPTOUT'] = '1'
sys.modules['openvino_telemetry'] = None  # Its older releases ignore the variable.
import openvino as ov"""
_OPS = ["max", "avg", "adaptive_max", "adaptive_avg", "global_max", "global_avg", "global_lp"]
_LACKS = {
    "OpenVINO has no divisor_override": ["divisor_override"],
    "OpenVINO has no unbatched input": ["unbatched"],
    "AdaptiveMaxPool takes only floats": ["adaptive_max", "integers"],
    "ReduceMax has no indices": ["global_max", "indices"],
}
_DYNAMIC_LACKS = {"an unpool's output size ties it to one input size": ["max_unpool"]}
_ONLY_FOR = {"onnx": ("opset", "storage_order"), "native": ("rounding", "indices")}

# These may crash or fail to compile, which would cost their neighbours too, or take two inputs.
_RUN_ALONE = ("invalid", "empty axis", "empty batch", "adaptive_max", "max_unpool", "Pad before")
_OMITTED = "defaults_omitted"
# Each layer puts its own place in front of an error, and a node's check adds the node's inputs.
_PLACES = re.compile(
    r"While validating (?:ONNX )?node '.*?':|(?:Exception from|failed at) \S+:\d+:"
)
_NOISE = re.compile(r"^\[CPU\] | node with name '.*?'| Summary: -- .*")


class OpenVino(OnnxAdapter):
    modules = ("openvino",)
    extras = "openvino"
    options: ClassVar[Mapping[str, Option]] = {
        "source": Option("native", ("native", "onnx")),
        "device": Option("CPU"),
        "rounding": Option("ceil_torch", ("ceil_torch", "ceil")),
        "indices": Option("i64", ("i64", "i32")),
        "shapes": Option("static", ("static", "dynamic")),
        "threads": THREADS,
        **OnnxAdapter.options,
    }
    option_sets = (
        "threads=1",
        "rounding=ceil",
        "indices=i32",
        "shapes=dynamic",
        "source=onnx",
        "source=onnx,shapes=dynamic",
        "source=onnx,storage_order=1",
        "source=onnx,opset=11",
    )
    native_bfloat16 = True
    milliseconds, batch = 10, 64
    no_kernel = "No conversion rule found for operations"

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.reads_onnx = self.chosen["source"] == "onnx"
        other = "native" if self.reads_onnx else "onnx"
        for name in _ONLY_FOR[other]:
            if self.chosen[name] != self.options[name].default:
                raise UsageError(f"{name}= needs source={other}")
        self.device = self.chosen["device"].upper()
        self.forks = self.device == "CPU"
        imports = onnx_graph.SETUP if self.reads_onnx else "from openvino import opset16 as ops"
        self.setup = lines(SETUP, imports, "core = ov.Core()")
        if not self.reads_onnx:
            self.dialect, self.lacks, self.spellings = "openvino", _LACKS, (_OMITTED,)
            self.supports = {"op": _OPS, "p": [1, 2]}
        self.is_dynamic = self.chosen["shapes"] == "dynamic"
        if self.is_dynamic:  # A shared model needs tensors of known sizes, to fill beforehand.
            self.lacks, self.batch = {**self.lacks, **_DYNAMIC_LACKS}, 1

    def compilation(self, threads: int) -> str:
        # Without the hint, a CPU that has bfloat16 would compute float32 models in it.
        config: dict[str, object] = {"EXECUTION_MODE_HINT": "ACCURACY"}
        config |= {"INFERENCE_NUM_THREADS": threads} if self.device == "CPU" else {}
        return lines(
            f"config = {config}", f"compiled = core.compile_model(model, {self.device!r}, config)"
        )

    def load(self, say: Callable[[str], None]) -> str:
        exec(self.setup, self.names)
        if self.reads_onnx:
            self.check_opset()
        if self.device != "CPU":
            found = self.names["core"].available_devices  # Such as GPU.0, which GPU also names.
            Option("", found + [name.split(".")[0] for name in found]).checked(
                "device", self.device
            )
        return str(self.names["ov"].__version__).partition("-")[0]

    def rules(self) -> Dialect:
        if self.chosen["rounding"] == "ceil":
            return dialect_of(self.dialect).changed(last_ceil_window="kept")
        return super().rules()

    def numbering(self, case: Case) -> Array | None:  # type: ignore[override]
        return super().numbering(case) if self.reads_onnx else None

    def sentence(self, error: str) -> str:
        return _NOISE.sub("", _PLACES.split(error)[-1].strip() or error)

    def program(self, case: Case) -> Program:
        graph = self._graph(case)
        fed, back = onnx_graph.fed_arrays(case), ""
        if case.dtype == "bfloat16":  # To OpenVINO's Python API it is 16 bits of another type.
            fed[0] = f"ov.Tensor({fed[0]}.view(np.uint16), {fed[0]}.shape, ov.Type.bf16)"
            back = ".view(x.dtype)"
        return graph._replace(
            build=lines(graph.build, self.compilation(self.threads_for(case))),
            prepare="",
            call=f"outputs = compiled([{', '.join(fed)}])",
            read=lines(f"y = outputs[0]{back}", case.return_indices and "indices = outputs[1]"),
        )

    def shortcuts(self, cases: Sequence[Case]) -> Mapping[Case, Callable[[Array], Result]]:
        """Compiling 64 pools side by side takes four times as long as compiling one."""
        groups: dict[bool, dict[Case, Any]] = {False: {}, True: {}}
        for case in cases:
            # A graph's axes may be dynamic, and then it has no tensors to fill beforehand.
            is_plain = not isinstance(case, GraphCase) and _OMITTED not in case.spelling
            if is_plain and self.threads_for(case) == 1 and features(case).isdisjoint(_RUN_ALONE):
                graph, names = self._graph(case), dict(self.names)
                graph.bind(names)
                with suppress(Exception):  # Its own program will show the refusal.
                    graph.run("describe", names)
                    graph.run("build", names)
                    # One quantised node switches on further rewrites, for the whole model.
                    groups[bool(case.quantization)][case] = names["model"]
        found: dict[Case, Callable[[Array], Result]] = {}
        for models in filter(None, groups.values()):
            with suppress(RuntimeError):
                found |= self._side_by_side(models)
        return found

    def _side_by_side(self, models: dict[Case, Any]) -> dict[Case, Callable[[Array], Result]]:
        names, places = dict(self.names), {}
        results, inputs = list[Any](), list[Any]()
        for case, model in models.items():
            places[case] = len(inputs), slice(len(results), len(results) + len(model.results))
            results += model.results
            inputs += model.get_parameters()
        names["model"] = names["ov"].Model(results, inputs)
        exec(self.compilation(1), names)
        request = names["compiled"].create_infer_request()
        tensors = [request.get_input_tensor(number) for number in range(len(inputs))]
        for tensor in tensors:
            tensor.data[...] = 0

        def pool(source: int, sinks: slice, x: Array) -> Result:
            tensors[source].data.view(x.dtype)[...] = x
            request.start_async()
            request.wait()
            y, *indices = (tensor.data.copy() for tensor in request.output_tensors[sinks])
            return Result(y.view(x.dtype) if y.dtype == "float16" else y, *indices)

        return {case: partial(pool, *place) for case, place in places.items()}

    def _graph(self, case: Case) -> Program:
        """Its `build` stage makes `model`: a node checks its arguments as it is made."""
        if self.reads_onnx:
            graph = model_program(case, self.opset, self.storage_order)
            shape = self._declared(graph.values["shape"], None)
            read = "model = core.read_model(model.SerializeToString())"
            return graph._replace(build=read, values={**graph.values, "shape": shape})
        function, arguments = self._node(case)
        outputs = "pool.outputs()" if case.return_indices else "[pool.output(0)]"
        element = "ov.Type.bf16" if case.dtype == "bfloat16" else f"np.{case.dtype}"
        return Program(
            describe=f"data = ops.parameter($shape, {element})",
            build=lines(
                f"pool = ops.{function}({', '.join(['data', *keywords(arguments)])})",
                f"model = ov.Model({outputs}, [data])",
            ),
            values={**arguments, "shape": self._declared(case.input_shape, -1)},
        )

    def _declared(self, shape: Sequence[int], unknown: int | None) -> list[int | None]:
        """With dynamic shapes, the model learns the spatial sizes only when it is called."""
        return [*shape[:2], *[unknown] * len(shape[2:])] if self.is_dynamic else list(shape)

    def _node(self, case: Case) -> tuple[str, dict[str, Any]]:
        arguments: dict[str, Any] = {}
        if case.definition.windows == "global":
            kind = "max" if case.is_max else "mean" if case.p is None else f"l{case.p}"
            axes = list(range(2, case.rank + 2))
            return f"reduce_{kind}", {"reduction_axes": axes, "keep_dims": True}
        if case.is_sliding:
            arguments |= {
                "kernel_shape": list(case.kernel),
                "strides": list(case.stride),
                "dilations": list(case.dilation),
                "pads_begin": list(case.pads[: case.rank]),
                "pads_end": list(case.pads[case.rank :]),
            }
        else:
            arguments["output_shape"] = list(case.output_size)
        if case.op == "avg" and _OMITTED in case.spelling and set(case.dilation) == {1}:
            del arguments["dilations"]
        if case.ceil_mode:
            arguments["rounding_type"] = self.chosen["rounding"]
        if case.auto_pad != "NOTSET":
            arguments["auto_pad"] = case.auto_pad.lower()
        if case.op == "avg":
            arguments["exclude_pad"] = not case.count_include_pad
        if case.op == "max" and case.return_indices:
            arguments["axis"] = 2
        if case.is_max and self.chosen["indices"] != "i64":
            arguments["index_element_type"] = self.chosen["indices"]
        return f"{case.op}_pool", arguments
