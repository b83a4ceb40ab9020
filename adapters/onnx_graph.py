"""A case as an ONNX model, for the backends that read one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from poolcheck.adapters import onnx_steps
from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.program import Program, keywords, lines, without_border
from poolcheck.cases.case import Case, GraphCase
from poolcheck.cases.neighbours import inner_shape
from poolcheck.dialects.dialect import Dialect, dialect_of
from poolcheck.errors import UsageError
from poolcheck.result import Array

OPERATORS = {
    "max": "MaxPool",
    "avg": "AveragePool",
    "lp": "LpPool",
    "global_max": "GlobalMaxPool",
    "global_avg": "GlobalAveragePool",
    "global_lp": "GlobalLpPool",
    "max_unpool": "MaxUnpool",
}
ELEMENT_TYPES = {
    "float32": "FLOAT",
    "float64": "DOUBLE",
    "float16": "FLOAT16",
    "bfloat16": "BFLOAT16",
    "int8": "INT8",
    "uint8": "UINT8",
}
OPSETS = range(7, 100)
SETUP = "import onnx\nfrom onnx import TensorProto, helper, numpy_helper"
SUPPORTS = {"op": list(OPERATORS), "quantization": [False, True]}
SPELLINGS: tuple[str, ...] = ("defaults_omitted", "defaults_spelled")

# By the first opset that has it.
_ADDED = {
    "indices need opset 8": (8, ["indices"]),
    "MaxUnpool needs opset 9": (9, ["max_unpool"]),
    "ceil_mode needs opset 10": (10, ["ceil mode", "not max_unpool"]),
    "dilation needs opset 10": (10, ["dilation"]),
    "quantisation needs opset 10": (10, ["quantized"]),
    "our Pad and Clip take their arguments as inputs, from opset 11": (11, ["neighbours"]),
    "8-bit integers need opset 12": (12, ["integers", "not quantized"]),
    "LpPool has ceil_mode and dilation from opset 18": (18, ["lp", "ceil mode or dilation"]),
    "dilation needs opset 19": (19, ["avg", "dilation"]),
    "bfloat16 needs opset 22": (22, ["bfloat16"]),
}
_ATTRIBUTES_ADDED = {
    "max": {"ceil_mode": 10, "dilations": 10, "storage_order": 8},
    "avg": {"ceil_mode": 10, "dilations": 19, "count_include_pad": 7},
    "lp": {"ceil_mode": 18, "dilations": 18},
}


def onnx_lacks(opset: int) -> dict[str, list[str]]:
    return {
        "ONNX has no adaptive pooling": ["adaptive_max or adaptive_avg"],
        "ONNX has no divisor_override": ["divisor_override"],
        "ONNX has no unbatched input": ["unbatched"],
        "ONNX pools no integers wider than 8 bits": ["int32 or int64"],
        "ONNX's p is a whole number": ["fractional p or infinite p"],
        "GlobalMaxPool has no indices": ["global_max", "indices"],
        "GlobalMaxPool takes no integers": ["global_max", "integers", "not quantized"],
        "MaxUnpool has neither dilation nor auto_pad": ["max_unpool", "dilation or auto_pad"],
        **{reason: terms for reason, (first, terms) in _ADDED.items() if opset < first},
    }


def attributes(case: Case, opset: int, storage_order: int = 0) -> dict[str, Any]:
    found: dict[str, Any] = {} if case.p is None else {"p": case.p}
    if not case.is_sliding:
        return found
    found["kernel_shape"] = list(case.kernel)
    usual = "defaults_omitted" not in case.spelling
    if usual or set(case.stride) != {1}:
        found["strides"] = list(case.stride)
    if any(case.pads) or (usual and case.auto_pad == "NOTSET"):
        found["pads"] = list(case.pads)
    optional = {
        "auto_pad": (case.auto_pad, "NOTSET"),
        "dilations": (list(case.dilation), [1] * case.rank),
        "ceil_mode": (int(case.ceil_mode), 0),
        "count_include_pad": (int(case.count_include_pad), 0),
        "storage_order": (storage_order if case.return_indices else 0, 0),
    }
    added = {"auto_pad": 1, **_ATTRIBUTES_ADDED[case.op]} if case.op in _ATTRIBUTES_ADDED else {}
    for name, first in added.items():
        value, default = optional[name]
        if value != default or ("defaults_spelled" in case.spelling and opset >= first):
            found[name] = value
    return found


def model_program(
    case: Case, opset: int, storage_order: int = 0, qlinear: bool = False, ranked: bool = False
) -> Program:
    """Its `describe` stage makes `model`, and its `prepare` stage `feeds`.

    With `ranked` the outputs state their rank, without which onnx.checker refuses a model.
    """
    settings = attributes(case, opset, storage_order)
    element, operator = f"TensorProto.{ELEMENT_TYPES[case.dtype]}", OPERATORS[case.op]
    fed, given = [("x", element, "$shape")], [("y", element)]
    if case.return_indices:
        given.append(("indices", "TensorProto.INT64"))
    around = onnx_steps.steps_around(case, element, qlinear)
    values = {**settings, **around.values, "shape": list(inner_shape(case)), "opset": opset}
    reads, constants = ["x" if not around.before else "before"], around.constants
    writes = ["y" if not around.after else "pooled", "indices"][: len(given)]
    if case.op == "max_unpool":
        fed = [("x", element, "x.shape"), ("where", "TensorProto.INT64", "x.shape")]
        reads = ["x", "where", "shape"]
        constants = {"shape": "numpy_helper.from_array(np.array($shape), 'shape')"}
    domain = "com.microsoft" if case.quantization and qlinear else ""
    if domain:
        operator, reads = f"QLinear{operator}", [*reads, *constants]
    arguments = [repr(operator), str(reads), str(writes), *keywords(settings)]
    if domain:
        arguments.append(f"domain={domain!r}")
    pool = f"helper.make_node({', '.join(arguments)})"
    inputs = ", ".join(f"info({name!r}, {kind}, {shape})" for name, kind, shape in fed)
    sides = f"[None] * {case.rank + 2}" if ranked else "None"
    outputs = ", ".join(f"info({name!r}, {kind}, {sides})" for name, kind in given)
    initializers = ", constants" if constants else ""
    describe = lines(
        "info = helper.make_tensor_value_info",
        _listed("nodes", [*around.before, pool, *around.after]),
        constants and _listed("constants", list(constants.values())),
        f"inputs = [{inputs}]",
        f"outputs = [{outputs}]",
        f"graph = helper.make_graph(nodes, 'pool', inputs, outputs{initializers})",
        "opsets = [helper.make_opsetid('', $opset)]",
        "model = helper.make_model_gen_version(graph, opset_imports=opsets)",
        domain and f"model.opset_import.append(helper.make_opsetid({domain!r}, 1))",
    )
    if isinstance(case, GraphCase):
        describe, values["graph"] = "model = onnx.parser.parse_model($graph)", case.graph
    pairs = zip(fed, fed_arrays(case), strict=True)
    feeds = ", ".join(f"{name!r}: {array}" for (name, _, _), array in pairs)
    return Program(describe, prepare=f"feeds = {{{feeds}}}", values=values)


def fed_arrays(case: Case) -> list[str]:
    """Source for the model's inputs, in the graph's order."""
    if case.neighbours and case.neighbours.pad:
        return [without_border(case.neighbours.pad)]
    return list(case.definition.operands)


def _listed(name: str, items: list[str]) -> str:
    present = list(filter(None, items))
    if len(present) == 1:
        return f"{name} = [{present[0]}]"
    return lines(f"{name} = [", *(f"    {item}," for item in present), "]")


def build_model(case: Case, opset: int, x: Array | None = None) -> Any:
    """`x` has the pooled values, for `max_unpool`."""
    names, program = {"np": np, "x": x}, model_program(case, opset)
    exec(SETUP, names)
    program.bind(names)
    program.run("describe", names)
    return names["model"]


def joint_model(onnx: Any, models: Sequence[Any]) -> Any:
    """The models side by side. It takes all their inputs, and gives all their outputs."""
    joint = onnx.compose.add_prefix(models[0], "m0_")
    for number, model in enumerate(models[1:], 1):
        joint.graph.MergeFrom(onnx.compose.add_prefix(model, f"m{number}_").graph)
    return joint


def opset_check(opset: int) -> str:
    """Source that refuses `model` at another opset: a converter may keep its own without a word."""
    return lines(
        f"if any(each.version != {opset} for each in model.opset_import if not each.domain):",
        f"    raise NotImplementedError('the converter cannot write it at opset {opset}')",
    )


def onnx_numbering(case: Case, storage_order: int = 0) -> Array:
    """ONNX counts through the whole tensor, and may do so column by column within a plane."""
    batch, channels, *spatial = case.input_shape
    cells = np.arange(case.cells)
    if isinstance(case, GraphCase):
        storage_order = "storage_order=1" in case.graph
    if not (storage_order and case.return_indices):
        return cells.reshape(case.input_shape)
    return cells.reshape(batch, channels, *spatial[::-1]).transpose(
        0, 1, *range(case.rank + 1, 1, -1)
    )


class OnnxAdapter(Adapter):
    """What the backends that run a case's ONNX model have in common."""

    extras = "onnx"
    options: ClassVar[Mapping[str, Option]] = {
        "opset": Option("22", OPSETS),
        "storage_order": Option("0", ("0", "1")),
    }
    dialect = "onnx"
    supports: Mapping[str, Any] = {
        **SUPPORTS,
        "stray_index": [False, True],
        "neighbours": [False, True],
    }
    spellings = SPELLINGS

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.opset = int(self.chosen["opset"])
        self.storage_order = int(self.chosen.get("storage_order", 0))
        self.lacks = {**onnx_lacks(self.opset), **self.lacks}
        if self.storage_order and self.opset < _ATTRIBUTES_ADDED["max"]["storage_order"]:
            raise UsageError("storage_order=1 needs opset 8 or later, which has indices")

    def check_opset(self) -> None:
        """Once onnx is imported."""
        onnx = self.names["onnx"]
        if self.opset > (newest := onnx.defs.onnx_opset_version()):
            raise UsageError(f"opset: onnx {onnx.__version__} has none after {newest}")

    def rules(self) -> Dialect:
        rules = dialect_of(self.dialect)
        if self.opset < 22 and rules.name == "onnx":
            return rules.changed(last_ceil_window="open")
        return rules

    def numbering(self, case: Case) -> Array:
        return onnx_numbering(case, self.storage_order)

    @staticmethod
    def outputs(case: Case) -> str:
        return "y, indices" if case.return_indices else "[y]"
