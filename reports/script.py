"""A finding as a script that needs only numpy and the framework."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from poolcheck import inputs, notation
from poolcheck.adapters.spec import parse_spec
from poolcheck.adapters.user import User
from poolcheck.dialect import BUILT_IN, Dialect, dialect_of
from poolcheck.errors import UsageError
from poolcheck.oracles.reading import reference_for
from poolcheck.oracles.reference import Reference
from poolcheck.report import Finding, Report
from poolcheck.result import Array
from poolcheck.validity import invalidity

_LAID_OUT = {
    "channels_last": "x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)  # channels last",
    "transposed": "x = x.swapaxes(-1, -2).copy().swapaxes(-1, -2)  # a transposed view",
}
_UPSTREAM = (
    "upstream = lambda shape: (np.arange(np.prod(shape, dtype=int)) % 61 + 1.0).reshape(shape)"
)
_VARIED_HEAP = [
    "held = []  # What a stray read or write meets depends on the heap, so vary that.",
    "for size in np.random.randint(1, 1200, 500):",
    "    held = held[-15:] + [np.random.rand(size // 8)]",
]


class Reproduction(NamedTuple):
    source: str
    arrays: dict[str, Array]  # Those too large to write out, which go in a file beside it.


def dialect_in(report: Report, finding: Finding) -> Dialect:
    backend = report.backend(finding.backend)
    if not backend.dialect_rules and backend.dialect in BUILT_IN:
        return dialect_of(backend.dialect)
    return Dialect(backend.dialect, **backend.dialect_rules)


def reproduction(report: Report, finding: Finding) -> Reproduction:
    case, backend = finding.case, report.backend(finding.backend)
    adapter = parse_spec(finding.backend, must_exist=False).adapter()
    if backend.target:
        adapter = User(backend.target)
    script, writer = adapter.program(case), _Writer(finding)
    title = f"{backend.title}: {finding.kind} in {notation.headline(finding)}"
    lines = [f"# {ascii(title)[1:-1]}", "import numpy as np", adapter.setup, ""]
    dtype = "float32" if case.dtype == "bfloat16" else case.dtype
    lines.append(f"x = {writer.literal('x', case.values(), dtype)}")
    lines += [_LAID_OUT[case.layout]] if case.layout in _LAID_OUT else []
    lines += [_UPSTREAM] * case.gradient
    dialect = dialect_in(report, finding)
    reference = None if invalidity(case, dialect) else reference_for(case, dialect)
    lines += ["", *writer.checked(script.printed(), reference), "print('ok')"]
    return Reproduction("\n".join(lines) + "\n", writer.arrays)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _or_refused(lines: list[str]) -> list[str]:
    return ["try:", *_indented(lines), "except Exception as error:", "    print('refused:', error)"]


def _number(value: float) -> str:
    if math.isfinite(value):
        return repr(inputs.json_number(value))
    return str(value).replace("inf", "np.inf").replace("nan", "np.nan")


class _Writer:
    def __init__(self, finding: Finding) -> None:
        self.finding, self.case = finding, finding.case
        self.arrays: dict[str, Array] = {}

    def literal(self, name: str, array: Array, dtype: str = "") -> str:
        wide = inputs.widened(array)
        if array.size > inputs.WRITTEN_OUT_CELLS:
            self.arrays[name] = wide.astype(dtype or wide.dtype)
            return f"np.load(__file__.removesuffix('.py') + '.npz')[{name!r}]"
        listed = ", ".join(map(_number, wide.ravel().tolist()))
        return f"np.array([{listed}], np.{dtype or wide.dtype}).reshape({array.shape})"

    def checked(self, body: list[str], reference: Reference | None) -> list[str]:
        """The call, and what must hold of it."""
        case, kind = self.case, self.finding.kind
        guarded = _or_refused if reference is None or not case.cells else list
        if kind == "timeout":
            alarm = ["import faulthandler", "faulthandler.dump_traceback_later(20, exit=True)"]
            return alarm + guarded(body)
        if kind == "crash":
            return _VARIED_HEAP + _indented(guarded(body))
        if kind == "nondeterministic":
            parts = "y" + ", indices" * case.return_indices + ", gradient" * case.gradient
            record = f"answers.add(repr([part.tolist() for part in [{parts}]]))"
            return [
                "answers = set()",
                *_VARIED_HEAP,
                *_indented(guarded([*body, record])),
                "assert len(answers) <= 1, f'{len(answers)} different answers'",
            ]
        if kind == "input-modified":
            check = "assert x.tobytes() == before.tobytes(), f'x is now {x}'"
            return ["before = x.copy()", *body, check]
        if reference is None:
            accepted = "    raise AssertionError(f'want an error, got {y!r}')"
            return [*_or_refused(body), "else:", f"{accepted}  # {invalidity(case) or 'invalid'}"]
        return [*body, "", *self._assertions(reference)]

    def _assertions(self, reference: Reference) -> list[str]:
        case, finding = self.case, self.finding
        shape = case.input_shape if finding.kind == "gradient" else reference.shape
        if (element := finding.element) and (
            len(element) != len(shape)
            or any(not 0 <= at < side for at, side in zip(element, shape, strict=True))
        ):
            raise UsageError(f"{finding.id}: element: {element} is outside the shape {list(shape)}")
        if finding.kind == "shape" and "declares" in finding.symptom:
            return ["assert tuple(declared) == y.shape, f'declared {declared}, got {y.shape}'"]
        if finding.kind == "dtype":
            checks = ["isinstance(y, np.ndarray)", f"y.dtype.name == {case.dtype!r}"]
            checks += ["indices.dtype.kind in 'iu'"] * case.return_indices
            checks += [f"gradient.dtype.name == {case.dtype!r}"] * case.gradient
            return [f"assert {' and '.join(checks)}, 'the wrong type'"]
        if finding.kind == "index":
            return self._index_assertions(reference)
        if finding.kind == "gradient":
            return self._value_assertions("gradient", *reference.backward)
        bound = None if case.is_max else reference.bound
        return self._value_assertions("y", reference.values, bound)

    def _value_assertions(self, name: str, want: Array, bound: Array | None) -> list[str]:
        lines = [
            f"want = {self.literal('want', want)}",
            f"assert {name}.shape == want.shape, "
            f"f'want shape {{want.shape}}, got {{{name}.shape}}'",
        ]
        element = self.finding.element
        if not element:
            return lines
        # Only this element is checked: others may be ties, or ones that the dialect leaves open.
        lines.append(f"got, due = {name}{element}, want{element}")
        right = "got == due"
        if np.isnan(want[tuple(element)]):
            right = "np.isnan(got)"
        elif bound is not None and np.isfinite(want[tuple(element)]):
            right = f"abs(float(got) - due) <= {bound[tuple(element)] * 1.01:.2e}"
        return [*lines, f"assert {right}, f'at {element}: want {{due}}, got {{got}}'"]

    def _index_assertions(self, reference: Reference) -> list[str]:
        lines = [f"assert indices.shape == {reference.shape}, f'got shape {{indices.shape}}'"]
        if not self.finding.element:
            return lines
        at = tuple(self.finding.element)
        cells = np.ix_(*reference.window(at[2:]))
        x = reference.x[at[:2]]
        taps, want = x[cells], reference.values[at]
        right = np.arange(x.size).reshape(x.shape)[cells][(taps == want) | (taps != taps)].tolist()
        lines.append(f"index = indices{list(at)}")
        if right:
            return [*lines, f"assert index in {right}, f'want an index in {right}, got {{index}}'"]
        return [*lines, "assert index < 0, f'the window holds no cell, yet its index is {index}'"]
