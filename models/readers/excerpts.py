"""A pool among its neighbours, as a small ONNX model in text form.

No name of the model's goes into the text, and each attribute has been checked by the reader.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from poolcheck.adapters import onnx_graph
from poolcheck.adapters.torch_converter import border_line
from poolcheck.arrays.inputs import cast
from poolcheck.cases import geometry
from poolcheck.cases.case import Case, GraphCase
from poolcheck.models.readers.pools import Excerpt, PoolNode

_TYPES = {"float32": "float", "float64": "double"}
_TYPE_NUMBERS = {"uint8": 2, "int8": 3, "int32": 6}
_END = 2**31 - 1
_OPSET, _IR_VERSION = 22, 10


class _Chain:
    """Nodes of which each reads the one before."""

    def __init__(self, opset: int) -> None:
        self.opset, self.last = opset, "x"
        self.lines: list[str] = []
        self.declared: list[str] = []

    def constant(self, dtype: str, value: float | Sequence[int]) -> str:
        name, listed = f"c{len(self.declared)}", isinstance(value, Sequence)
        array = cast(value if isinstance(value, Sequence) else [value], dtype)
        numbers = array.view(np.uint16) if dtype.endswith("float16") else array
        kind = _TYPES.get(dtype, dtype) + (f"[{len(array)}]" if listed else "")
        self.declared.append(f"{kind} {name} = {{{', '.join(map(str, numbers.tolist()))}}}")
        return name

    def sizes(self, values: Sequence[int]) -> str:
        return self.constant("int64", list(values))

    def add(
        self, operator: str, *others: str, on: str = "", also: str = "", **given: object
    ) -> str:
        source, self.last = on or self.last, f"t{len(self.lines)}"
        settings = ", ".join(f"{name}={_literal(value)}" for name, value in given.items())
        call = f"{operator}<{settings}>" if given else operator
        results = f"{self.last}, {also}" if also else self.last
        self.lines.append(f"{results} = {call}({', '.join([source, *others])})")
        return self.last

    def slice(self, starts: Sequence[int], ends: Sequence[int]) -> str:
        if self.opset < 10:
            return self.add("Slice", starts=starts, ends=ends)
        return self.add("Slice", self.sizes(starts), self.sizes(ends))


def _literal(value: object) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    return str(list(value) if isinstance(value, tuple) else value)


def _typed(dtype: str, sides: Sequence[object]) -> str:
    return f"{_TYPES.get(dtype, dtype)}[{','.join(map(str, sides))}]"


def padded_excerpt(pool: PoolNode) -> Excerpt | None:
    """For a pool of another format that has a Pad before it: the two as an exporter writes them."""
    case, padding = pool.case, pool.padding
    if not case or not padding or not any(padding.pads) or not case.is_sliding:
        return None
    if case.divisor_override or case.unbatched or case.dtype in ("int16", "int32", "int64"):
        return None
    listed = onnx_graph.attributes(case, _OPSET).items()
    attributes = tuple((name, tuple(v) if isinstance(v, list) else v) for name, v in listed)
    return Excerpt(
        onnx_graph.OPERATORS[case.op],
        _OPSET,
        _IR_VERSION,
        attributes,
        padding=padding,
        never_negative=pool.never_negative,
    )


def with_graph(case: Case, excerpt: Excerpt, padded: bool = False) -> GraphCase:
    """With `padded`, the input has the Pad's border, which the model cuts off and makes again."""
    chain, quantization = _Chain(excerpt.opset), case.quantization
    numbers = [
        chain.constant("float32" if "scale" in name else case.dtype, value)
        for name, value in (quantization._asdict() if quantization else {}).items()
    ]
    is_qdq = bool(quantization) and "QLinear" not in excerpt.operator
    real_type = "float32" if is_qdq else case.dtype
    pads = [max(0, n) for n in excerpt.padding.pads] if padded and excerpt.padding else []
    if pads:
        chain.slice([0, 0, *pads[: case.rank]], [-n or _END for n in (0, 0, *pads[case.rank :])])
    if is_qdq:
        chain.add("DequantizeLinear", *numbers[:2])
    if pads:
        _pad(chain, excerpt, [0, 0, *pads[: case.rank], 0, 0, *pads[case.rank :]], real_type)
    _pool(chain, case, excerpt, [] if is_qdq else numbers, real_type)
    if is_qdq:
        _quantize(chain, case, excerpt, numbers[2:])
    _follow(chain, case, excerpt)
    chain.lines[-1] = chain.lines[-1].replace(chain.last, "y", 1)

    fed = geometry.output_shape(case) if case.definition.inverts else case.input_shape
    sides = [f"d{axis}" if axis in excerpt.symbolic else n for axis, n in enumerate(fed)]
    inputs = [f"{_typed(case.dtype, sides)} x"]
    if case.definition.inverts:
        inputs.append(f"{_typed('int64', sides)} where")
    outputs = [f"{_typed(case.dtype, ())} y"]
    if case.return_indices:
        outputs.append("int64[] indices")
    opsets = f'"" : {excerpt.opset}'
    if domain := excerpt.operator.rpartition(".")[0]:
        opsets += f', "{domain}" : 1'
    lines = [
        f"<ir_version: {excerpt.ir_version}, opset_import: [{opsets}]>",
        f"pool ({', '.join(inputs)}) => ({', '.join(outputs)})",
    ]
    if chain.declared:
        lines.append(f"<{', '.join(chain.declared)}>")
    if pads and excerpt.padding:
        lines.insert(0, border_line(pads, *excerpt.padding[1:]))
    return GraphCase.of(case, "\n".join([*lines, "{", *(f"  {line}" for line in chain.lines), "}"]))


def _pad(chain: _Chain, excerpt: Excerpt, pads: list[int], dtype: str) -> None:
    assert excerpt.padding
    _, mode, value = excerpt.padding
    if excerpt.opset < 11:
        chain.add("Pad", pads=pads, mode=mode, value=float(value))
    else:
        chain.add("Pad", chain.sizes(pads), chain.constant(dtype, value), mode=mode)


def _pool(chain: _Chain, case: Case, excerpt: Excerpt, others: list[str], dtype: str) -> None:
    rank, shape = case.rank, geometry.output_shape(case)
    attributes: dict[str, object] = {name: v for name, v in excerpt.attributes if v != ()}
    if excerpt.axes is not None:
        others = [chain.sizes(excerpt.axes)]
    if case.definition.inverts:
        others = ["where", *(chain.sizes(case.input_shape) for _ in range(excerpt.given_shape))]
    # A Gather that changes nothing keeps an optimiser from merging the Transposes into the pool.
    every_sample = [chain.sizes(range(shape[0])) for _ in range(excerpt.channels_last)]
    if excerpt.channels_last:
        chain.add("Transpose", perm=(0, *range(2, rank + 2), 1))
        chain.add("Gather", *every_sample)
    also = "indices" if case.return_indices else ""
    chain.add(excerpt.operator, *others, also=also, **attributes)  # type: ignore[arg-type]
    if attributes.get("keepdims") == 0:
        chain.add("Reshape", chain.sizes(shape))
    elif excerpt.channels_last:
        chain.add("Gather", *every_sample)
        chain.add("Transpose", perm=(0, rank + 1, *range(1, rank + 1)))
    elif excerpt.followers and len(excerpt.stated) == rank:
        sides = ["?", "?", *("?" if side is None else side for side in excerpt.stated)]
        chain.declared.append(f"{_typed(dtype, sides)} {chain.last}")


def _quantize(chain: _Chain, case: Case, excerpt: Excerpt, numbers: list[str]) -> None:
    if not excerpt.output_dtype:
        chain.add("QuantizeLinear", *numbers)
        return
    # A case has one type, so the answer is moved from the model's into that.
    assert case.quantization
    shift = 128 if case.dtype == "uint8" else -128
    zero_point = chain.constant(excerpt.output_dtype, case.quantization.output_zero_point - shift)
    chain.add("QuantizeLinear", numbers[0], zero_point)
    chain.add("Cast", to=_TYPE_NUMBERS["int32"])
    chain.add("Add", chain.constant("int32", shift))
    chain.add("Cast", to=_TYPE_NUMBERS[case.dtype])


def _follow(chain: _Chain, case: Case, excerpt: Excerpt) -> None:
    """Each leaves the answer as it is, as long as the runtime knows the pool's true size."""
    shape, origin = geometry.output_shape(case), [0] * (case.rank + 2)
    if "Shape" in excerpt.followers and excerpt.opset >= 10:
        pooled = chain.last
        size = chain.add("Shape")
        chain.add("Tile", chain.sizes([1, 1, *[2] * case.rank]), on=pooled)
        chain.add("Slice", chain.sizes(origin), size)
    if "Concat" in excerpt.followers:
        pooled = chain.last
        chain.add("Concat", chain.slice(origin, shape), on=pooled, axis=1)
        chain.slice([0, 0], [_END, shape[1]])
