"""The C statements that call a kernel behind poolcheck.h on one case, and check its answer."""

from __future__ import annotations

import numpy as np

from poolcheck.adapters.native import abi
from poolcheck.adapters.native.described import Described
from poolcheck.adapters.native.layout import Layout, gaps_of, layouts_of
from poolcheck.arrays import inputs
from poolcheck.arrays.guards import POISON
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity, validity
from poolcheck.oracles import feed
from poolcheck.oracles.avg import DRIFT
from poolcheck.oracles.reference import Reference, same
from poolcheck.reports import c_source as c
from poolcheck.reports.expectation import Allowed
from poolcheck.reports.witness import Witness
from poolcheck.result import Array

_SPACE = "\0"  # One at which no line is broken.
_INDENT = "    "
_WIDTH = 96
_SCRATCH_ALIGNMENT = 16
_ANSWERED = 'CHECK(!status, "it returns %d on a valid pool", status)'


class CallSource:
    """The body of a C function that makes one case's calls."""

    def __init__(self, witness: Witness, case: Case) -> None:
        assert isinstance(witness.adapter, Described)
        self.witness, self.case, self.adapter = witness, case, witness.adapter
        self.functions = self.adapter.interface.get("functions", ())
        self.prepares = "prepare" in self.functions and not case.definition.inverts
        self.fed = feed(case, witness.dialect)
        self._watches_gaps = case.layout == "sliced" and witness.finding.kind == "crash"
        self._gap_checks: list[str] = []  # One for each tensor that has been declared.

    def earlier(self) -> list[str]:
        """The calls alone, with no look at their answer."""
        lines = [*self._pool(), *self._forward("return;"), *self._backward("return;")]
        return _indented(lines + self._gap_checks if self._watches_gaps else lines)

    def checked(self) -> list[str]:
        """It exits 1 until the fault is fixed."""
        kind, reference = self.witness.finding.kind, self.witness.reference
        if kind in ("crash", "timeout"):
            return self.earlier()
        if reference is None or kind in ("input-modified", "nondeterministic"):
            checks = [
                *self._forward("return;"),
                *self._backward("return;"),
                *self._unanswered(kind),
            ]
            return _indented([*self._pool(), *checks])
        lines = [*self._pool(), *self._shape(reference), *self._forward("")]
        if self.witness.finding.stage == "backward" or kind in ("gradient", "unsupported"):
            lines += self._backward("")
        if at := self.witness.element:
            lines += self._index(reference, at) if kind == "index" else self._value(reference, at)
        return _indented(lines)

    def _pool(self) -> list[str]:
        is_own = self.prepares or invalidity(self.case, self.witness.dialect)
        fields = abi.fields_of(self.case, None if is_own else self.witness.dialect)
        texts = [
            f".{name} = {_field(name, value)}".replace(" ", _SPACE)
            for name, value in fields.items()
            if name in abi.ENUMS or np.any(value)
        ]
        pool = c.wrapped(f"poolcheck_pool p = {{{', '.join(texts)}}};", "", _INDENT, _WIDTH)
        lines = [pool.replace(_SPACE, " ")]
        lines.append("int status = poolcheck_prepare(&p);" if self.prepares else "int status = 0;")
        return lines

    def _shape(self, reference: Reference) -> list[str]:
        if not self.prepares:
            return []
        return [_ANSWERED] + [
            f'CHECK(p.output_size[{axis}] == {size}, "output_size[{axis}]: want {size}, got %lld", '
            f"(long long)p.output_size[{axis}])"
            for axis, size in enumerate(reference.shape[2:])
        ]

    def _forward(self, if_refused: str) -> list[str]:
        case, refused = self.case, f"if (status) {if_refused}" if if_refused else _ANSWERED
        lines = [refused] if self.prepares and if_refused else []
        input_gap, output_gap, outer_gap = gaps_of(case)
        lines += [
            f"size_t {side}s = lay_out(&p, p.{side}_size, p.{side}_strides, {gap}, {outer_gap});"
            for side, gap in (("input", input_gap), ("output", output_gap))
        ]
        lines += self._input("x", "input", self.fed["x"])
        lines += self._output("y", "output", case.dtype)
        if "where" in self.fed:
            lines += self._input("indices", "input", self.fed["where"].astype(np.int64))
        elif case.return_indices:
            lines += self._output("indices", "output", "int64")
        indices = "indices" if case.return_indices or "where" in self.fed else "NULL"
        return [
            *lines,
            f"status = poolcheck_forward(&p, x, y, {indices}, {self._scratch()});",
            refused,
        ]

    def _backward(self, if_refused: str) -> list[str]:
        case = self.case
        if not case.gradient or invalidity(case, self.witness.dialect):
            return []
        shape = case.under(self.witness.dialect).output_shape
        upstream = inputs.cast(inputs.upstream_gradient(shape), case.dtype)
        return [
            *self._input("grad_y", "output", upstream),
            *self._output("grad_x", "input", case.dtype),
            f"status = poolcheck_backward(&p, x, grad_y, grad_x, {self._scratch()});",
            f"if (status) {if_refused}" if if_refused else _ANSWERED,
        ]

    def _unanswered(self, kind: str) -> list[str]:
        if kind == "input-modified":
            return ['CHECK(!memcmp(x, x_cells, inputs * sizeof *x), "the call changed x")']
        if kind == "nondeterministic":
            parts = [("y", "outputs")]
            if self.case.return_indices:
                parts.append(("indices", "outputs"))
            if self._backward(""):
                parts.append(("grad_x", "inputs"))
            return [line for part in parts for line in _repeats(*part)]
        reason = c.string(f"want an error: {self.witness.finding.symptom}")
        is_open = (
            self.witness.finding.outcome == "fail"
            and validity(self.case, self.witness.dialect).open
        )
        return [f'CHECK({"!outputs" if is_open else "0"}, "%s", {reason})']

    def _input(self, name: str, side: str, array: Array) -> list[str]:
        """`side` is "input" or "output": the tensor has that side's sizes and strides."""
        kind, step = c.type_of(array.dtype.name), self._step(array.itemsize)
        order = " /* Channels last. */" if self.adapter.channels_last and array.shape[1] > 1 else ""
        cells = np.frombuffer(self._layout(side, array.shape).filled(array, POISON), array.dtype)
        self._gap_checks.append(f"CHECK_GAPS({name}, {side}, GARBAGE)")
        return [
            c.definition(f"{name}_cells", cells, _WIDTH) + order,
            f"{kind} *{name} = buffer({name}_cells, {side}s * sizeof *{name}, {step});",
        ]

    def _output(self, name: str, side: str, dtype: str) -> list[str]:
        step = self._step(inputs.numpy_dtype(dtype).itemsize)
        self._gap_checks.append(f"CHECK_GAPS({name}, {side}, CANARY)")
        lines = [f"{c.type_of(dtype)} *{name} = buffer(NULL, {side}s * sizeof *{name}, {step});"]
        return [*lines, f"MARK_GAPS({name}, {side});"] if self._watches_gaps else lines

    def _layout(self, side: str, shape: tuple[int, ...]) -> Layout:
        return layouts_of(self.case, shape, shape, self.adapter.channels_last)[side == "output"]

    def _scratch(self) -> str:
        if "scratch" not in self.functions:
            return "NULL"
        return f"buffer(NULL, poolcheck_scratch(&p), {self._step(_SCRATCH_ALIGNMENT)})"

    def _step(self, itemsize: int) -> int:
        return max(int(self.adapter.interface.get("alignment", 0)), itemsize)

    def _value(self, reference: Reference, at: tuple[int, ...]) -> list[str]:
        """Only the first wrong element: others may be ties, or left open."""
        name, dtype, finding = "y", self.case.dtype, self.witness.finding
        want, centre, bound = reference.values, reference.centre, reference.bound
        if finding.kind == "gradient":
            name, (want, bound) = "grad_x", reference.backward
            centre = want
        reach = 0 if bound is None or not np.isfinite(want[at]) else bound[at]
        if finding.symptom == DRIFT:
            reach = abs(want[at]) / 1000
        allowed = Allowed(np.array([centre[at]]), np.array([reach]), np.array([False]))
        ends = (inputs.widened(end)[0] for end in c.ends(dtype, np.array([want[at]]), allowed))
        low, high = map(c.literal, ends)
        layout = self._layout("output" if name == "y" else "input", want.shape)
        cell = f"{name}[{layout.offset(at)}]"
        got = f"real({cell})" if c.type_of(dtype) == "uint16_t" else cell
        kind, form = ("long long", "lld") if dtype in inputs.INTEGER_DTYPES else ("double", ".17g")
        holds = f"got == {low}" if low == high else f"{low} <= got && got <= {high}"
        due = low if low == high else f"{low} to {high}"
        if low == "NAN":
            holds = "isnan(got)"
        return [
            f"{kind} got = {got};",
            f'CHECK({holds}, "{cell}: want {due}, got %{form}", got)',
        ]

    def _index(self, reference: Reference, at: tuple[int, ...]) -> list[str]:
        x, cells = reference.x[at[:2]], np.ix_(*reference.window(at[2:]))
        cell = f"indices[{self._layout('output', reference.shape).offset(at)}]"
        holds, due = "got < 0", "none, as the window holds no cell"
        if (taps := x[cells]).size:
            right = np.arange(x.size).reshape(x.shape)[cells][same(taps, taps.max())].tolist()
            holds, due = " || ".join(f"got == {n}" for n in right), " or ".join(map(str, right))
        return [f"long long got = {cell};", f'CHECK({holds}, "{cell}: want {due}, got %lld", got)']


def _repeats(name: str, cells: str) -> list[str]:
    size, first = f"{cells} * sizeof *{name}", f"first_{name}"
    return [
        f"static void *{first};",
        f"if (!{first}) {first} = memcpy(malloc({size} + 1), {name}, {size});",
        f'CHECK(!memcmp({first}, {name}, {size}), "the same call gave two answers")',
    ]


def _field(name: str, value: object) -> str:
    if name in abi.ENUMS:
        assert isinstance(value, int)
        return f"POOLCHECK_{abi.ENUMS[name][value].upper()}"
    if isinstance(value, tuple):
        return "{" + ", ".join(map(str, value)) + "}"
    return c.literal(np.asarray(value)[()])


def _indented(lines: list[str]) -> list[str]:
    return [_INDENT + part for line in lines for part in line.split("\n")]
