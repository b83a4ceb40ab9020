"""A case's arrays, as source."""

from __future__ import annotations

import math
from dataclasses import fields

import numpy as np

from poolcheck import oracles
from poolcheck.adapters.base import Adapter
from poolcheck.adapters.indices import as_own
from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import Dialect
from poolcheck.result import Array

_LAID_OUT = {
    "channels_last": "{0} = np.moveaxis(np.moveaxis({0}, 1, -1).copy(), -1, 1)  # channels last",
    "transposed": "{0} = {0}.swapaxes(-1, -2).copy().swapaxes(-1, -2)  # a transposed view",
    "sliced": "{0} = np.stack([np.full_like({0}, 123), {0}], -1)[..., 1]  # a view with gaps",
}
_WRITTEN_OUT = 64  # Past this, a formula is easier to read, if there is one.
_NESTED = 8
# As `inputs.generate` makes them, from a permutation.
_FORMULAS = {
    "distinct": "signed",
    "positive": "positive",
    "negative": "-positive",
    "ties": "np.take([2, 2, 0, 1, 2], order % 5)",
    "fractions": "0.5 + (order * 0.6180339887498949 + 0.1) % 1.0",
    "scattered": "(order * 151 + 77) % 256{offset}",
    "nan": "np.where(order % 4 == 0, np.nan, signed)",
    "infinities": "np.select([order % 5 == 0, order % 7 == 1], [np.inf, -np.inf], signed)",
    "negative_infinity": "np.where(order % 4 == 3, signed, -np.inf)",
    "subnormal": "np.sign(signed) * (order % 100 + 1) * {smallest!r}",
    "peak_last": "np.r_[order[:-{tail}] % 7 + 20, order[-{tail}:-1] % 7 + 100, {peak}]",
    "extremes": "np.take({extremes}, order % 5)",
}


def number(value: float | np.generic) -> str:
    """The shortest text that gives the value back in its own type."""
    if isinstance(value, int | np.integer):
        return str(value)
    if not math.isfinite(wide := float(value)):
        return str(wide).replace("inf", "np.inf").replace("nan", "np.nan")
    if isinstance(value, np.float32 | np.float16):
        with np.errstate(all="ignore"):
            wide = float(str(value)) if type(value)(float(str(value))) == value else wide
    return repr(inputs.json_number(wide))


def nested(array: Array) -> str:
    return f"[{', '.join(map(number if array.ndim == 1 else nested, array))}]"


def case_source(case: Case) -> str:
    """Without the fields that are at their defaults."""
    plain = Case(case.op, case.input_shape)
    usual = {f.name for f in fields(Case) if getattr(case, f.name) == getattr(plain, f.name)}
    dropped = (usual | {"name"}) - {"op", "input_shape"}
    return f"Case.from_dict({ {k: v for k, v in case.to_dict().items() if k not in dropped}!r})"


def laid_out(name: str, array: Array, layout: str) -> list[str]:
    """What gives the array of that name its layout."""
    if layout == "expanded" and (axis := inputs.expanded_axis(array)) is not None:
        return [f"{name} = np.broadcast_to({name}.take([0], {axis}), {name}.shape)  # stride 0"]
    return [_LAID_OUT[layout].format(name)] if layout in _LAID_OUT else []


class Feeder:
    def __init__(self, adapter: Adapter, dialect: Dialect) -> None:
        self.adapter, self.dialect = adapter, dialect
        self.filed: dict[str, Array] = {}  # Too large to write out: they go in a file beside it.

    def lines(self, case: Case) -> list[str]:
        """They make `x`, and `where` for an unpool."""
        dtype = f"np.{case.dtype}"
        if case.dtype == "bfloat16":
            dtype = "ml_dtypes.bfloat16" if self.adapter.native_bfloat16 else "np.float32"
        if lazy := case.lazy_input:
            return lazy.source(dtype)
        fed, lines = oracles.feed(case, self.dialect), []
        for name, array in fed.items():
            if name != "x":
                numbering = self.adapter.numbering(case)
                own = array if numbering is None else as_own(numbering, array)
                lines += self._array(name, own, "np.int64")
            else:
                lines += (len(fed) == 1 and _generated(case, dtype)) or self._array(
                    name, array, dtype
                )
            lines += laid_out(name, array, case.layout)
        return lines

    def _array(self, name: str, array: Array, dtype: str) -> list[str]:
        if array.dtype.kind == "V":
            array = array.astype(np.float32)
        if not array.size:
            return [f"{name} = np.zeros({array.shape}, {dtype})"]
        if array.size <= _NESTED and array.ndim < 5:
            return [f"{name} = np.array({nested(array)}, {dtype})"]
        if array.tobytes() == array.flat[0].tobytes() * array.size:
            return [f"{name} = np.full({array.shape}, {number(array.flat[0])}, {dtype})"]
        if array.size <= inputs.WRITTEN_OUT_CELLS:
            return [f"{name} = np.array({nested(array.ravel())}, {dtype}).reshape{array.shape}"]
        key = f"{name}{len(self.filed) or ''}"
        self.filed[key] = array
        return [f"{name} = np.load(Path(__file__).with_suffix('.npz'))[{key!r}].astype({dtype})"]


def _generated(case: Case, dtype: str) -> list[str]:
    if case.cells <= _WRITTEN_OUT or not (fill := _fill_of(case)):
        return []
    # A rounding that float32 would not make has no formula in numpy alone.
    if case.dtype == "bfloat16" and dtype == "np.float32" and fill in ("fractions", "extremes"):
        if case.cells <= inputs.WRITTEN_OUT_CELLS:
            return []
        dtype = "ml_dtypes.bfloat16).astype(np.float32"
    unsigned = case.dtype == "uint8"
    extremes = inputs.generate("extremes", 5, case.dtype)
    extremes = inputs.widened(extremes)[np.argsort(np.random.RandomState(5).permutation(5))]
    formula = _FORMULAS["positive" if unsigned and fill == "negative" else fill]
    if (fill, case.dtype) == ("scattered", "int16"):
        formula = "(order * 40503 + 19777) % 65536 - 32768"
    formula = formula.format(
        smallest=inputs.RANGES[case.dtype].smallest_subnormal,
        extremes=nested(extremes),
        tail=case.cells // 32 + 1,
        peak=case.values().flat[-1],
        offset="" if unsigned else " - 128",
    )
    formula = formula.replace("signed", "positive") if unsigned else formula
    lines = [f"order = np.random.RandomState({case.cells}).permutation({case.cells})"]
    if "signed" in formula or "positive" in formula:
        lines.append(f"positive = order % {inputs.distinct_wholes(case.dtype)} + 1")
    if "signed" in formula:
        lines.append("signed = np.where(order % 2, -positive, positive)")
    if not formula.isidentifier():
        lines.append(f"x = {formula}")
        formula = "x"
    return [*lines, f"x = {formula}.astype({dtype}).reshape{case.input_shape}"]


def _fill_of(case: Case) -> str:
    """A report writes small inputs out, and so forgets how they were made."""
    if case.input is None:
        return case.fill if case.fill in _FORMULAS else ""
    fills = inputs.INTEGER_FILLS if case.dtype in inputs.INTEGER_DTYPES else inputs.FILLS
    given = case.values().tobytes()
    made = (f for f in fills if inputs.generate(f, case.cells, case.dtype).tobytes() == given)
    return next((fill for fill in made if fill in _FORMULAS), "")
