"""The lines of a script that say what must hold of the answer."""

from __future__ import annotations

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.oracles.avg import DRIFT
from poolcheck.oracles.differences import DECLARED
from poolcheck.oracles.quantized import Quantized
from poolcheck.oracles.reference import Reference, same
from poolcheck.oracles.unpool import Unpool
from poolcheck.reports.script_inputs import nested, number
from poolcheck.reports.witness import Witness
from poolcheck.result import Array

_PRINTED = 12


def checks(witness: Witness, reference: Reference) -> list[str]:
    """Only the first wrong element is asserted: others may be ties, or left open."""
    case, finding, at = witness.case, witness.finding, witness.element
    if finding.symptom == DECLARED:
        return ["assert tuple(declared) == y.shape, f'it declares {declared}, but gives {y.shape}'"]
    if finding.kind == "dtype":
        return _type_checks(witness)
    if finding.kind == "index":
        return _index_check(witness, reference, at) if at else [_shape("indices", reference.shape)]
    if finding.kind == "gradient" and at and isinstance(reference, Unpool):
        return _unpool_gradient_check(reference, at)
    name, want, bound = "y", reference.values, reference.bound
    if finding.kind == "gradient":
        name, (want, bound) = "gradient", reference.backward
    rounded = inputs.cast(want, case.dtype)
    shown = []
    if 0 < want.size <= _PRINTED:
        shown.append(f"print({name})  # should be {_comment(rounded)}")
    if not at:
        is_backward = finding.stage == "backward"
        also = [_shape("gradient", reference.gradient_shape)] if is_backward else []
        return [*shown, _shape(name, want.shape), *also]
    due = number(rounded[at])
    if np.isnan(want[at]):
        right = "np.isnan(got)"
    elif isinstance(reference, Quantized) and (steps := reference.bound[at]):
        middle = reference.centre[at]
        right = f"{int(middle - steps)} <= got <= {int(middle + steps)}"
    elif bound is None or isinstance(reference, Quantized) or _is_exact(rounded[at], bound[at]):
        right = f"got == {due}" if _is_plain(rounded[at]) else f"got == {want[at].item()!r}"
    else:
        centre = want[at] if name == "gradient" else reference.centre[at]
        reach = abs(want[at]) / 1000 if finding.symptom == DRIFT else bound[at]
        right = _within(float(centre), float(reach))
    read = f"{'int' if case.dtype in inputs.INTEGER_DTYPES else 'float'}({name}{list(at)})"
    told = due.removeprefix("np.").replace("-np.", "-")
    return [*shown, f"got = {read}", f"assert {right}, f'want {told}, got {{got}}'"]


def _unpool_gradient_check(reference: Unpool, at: tuple[int, ...]) -> list[str]:
    """Any of the windows that chose one cell may get its gradient, so their sum is checked."""
    plane, due = list(at[:2]), int(reference.gathered(reference.upstream)[at])
    rivals = np.flatnonzero(reference.chosen[at[:2]] == reference.chosen[at]).tolist()
    return [
        f"# These values go to one cell, whose upstream gradient is {due}.",
        f"got = float(gradient{plane}.ravel()[{rivals}].astype(float).sum())",
        f"assert {_within(due, reference.backward.bound[at])}, f'want {due} in all, got {{got}}'",
    ]


def _is_exact(value: np.generic, bound: float) -> bool:
    """An infinity, or a zero that nothing was added to."""
    return bool(np.isinf(float(value)) or (value == 0 and bound < 1e-30))


def _is_plain(value: np.generic) -> bool:
    """Whether its short text is the very same number as a Python float too."""
    text = number(value)
    return "np." in text or float(text) == float(value)


def _within(centre: float, reach: float) -> str:
    """With no more digits than the tolerance calls for."""
    texts = (f"{centre:.{digits}g}" for digits in range(1, 18))
    short = next((t for t in texts if abs(float(t) - centre) <= reach / 200), repr(centre))
    distance = f"got - {number(float(short))}".replace("- -", "+ ").removesuffix(" - 0")
    return f"abs({distance}) <= {reach * 1.011:.2e}"


def _comment(array: Array) -> str:
    return nested(array).replace("np.", "")


def _shape(name: str, shape: tuple[int, ...]) -> str:
    return f"assert {name}.shape == {shape}, f'want {shape}, got {{{name}.shape}}'"


def _type_checks(witness: Witness) -> list[str]:
    case, symptom = witness.case, witness.finding.symptom
    of_indices = ["assert indices.dtype.kind in 'iu', f'want integers, got {indices.dtype}'"]
    if symptom == "the indices":
        return of_indices
    name = "gradient" if symptom == "the gradient" else "y"
    widened = case.dtype == "bfloat16" and not witness.adapter.native_bfloat16
    if widened:
        return [
            f"extra_bits = {name}.astype(np.float32).view(np.uint32) & 0xFFFF",
            f"assert {name}.dtype == np.float32 and not extra_bits.any(), 'want bfloat16'",
        ]
    checks = [
        f"assert {name}.dtype.name == {case.dtype!r}, f'want {case.dtype}, got {{{name}.dtype}}'"
    ]
    # If some output was no array at all, the finding does not say which.
    is_either = case.return_indices and symptom not in ("the values", "the gradient")
    return checks + of_indices if is_either else checks


def _index_check(witness: Witness, reference: Reference, at: tuple[int, ...]) -> list[str]:
    x = reference.x[at[:2]]
    numbering = witness.adapter.numbering(witness.case)
    names = np.arange(x.size).reshape(x.shape) if numbering is None else numbering[at[:2]]
    cells = np.ix_(*reference.window(at[2:]))
    taps = x[cells]
    lines = [f"got = indices{list(at)}"]
    if not taps.size:
        return [*lines, "assert got < 0, f'the window holds no cell, yet its index is {got}'"]
    right = names[cells][same(taps, taps.max())].tolist()
    if len(right) == 1:
        return [*lines, f"assert got == {right[0]}, f'want index {right[0]}, got {{got}}'"]
    return [*lines, f"maxima = {right}", "assert got in maxima, f'index {got} is not in {maxima}'"]
