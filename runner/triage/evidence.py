"""What a finding shows of its witness: the right answer, the backend's, and where they part."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.indices import as_own
from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.geometry import coordinates
from poolcheck.cases.validity import invalidity
from poolcheck.findings import notation
from poolcheck.findings.notation import abridged, counted, excerpt, number, sizes
from poolcheck.findings.report import Finding, Picture
from poolcheck.oracles.differences import DECLARED
from poolcheck.oracles.lp import NO_DERIVATIVE
from poolcheck.oracles.reading import reading_of
from poolcheck.oracles.reference import Reference, same
from poolcheck.oracles.rules.rule import ANSWER_KINDS
from poolcheck.oracles.undefined import STRAY_GRADIENT
from poolcheck.result import Array
from poolcheck.runner.asking import Asker
from poolcheck.runner.judge import OUT_OF_MEMORY
from poolcheck.runner.result import CaseResult
from poolcheck.workers.backend import Backend
from poolcheck.workers.wire import DEATHS, Answer

_FEWEST_OTHER_CELLS = 4
_SMALL_ERROR = 0.05  # Below this, an error reads as lost precision, and is given as a ratio.


def show(
    finding: Finding, failure: CaseResult, adapter: Adapter, numbers: Sequence[str] = ()
) -> None:
    """Fills `want`, `got`, `element`, `cell`, `detail`, `picture` and, if it is empty, `cause`.

    `numbers` has, in words, the sizes that the fault needs beside the features in its `triggers`.
    """
    if not failure.judgement.differences:  # It was not judged: the backend no longer offers it.
        finding.detail = finding.detail or failure.answer.message
        finding.cause = finding.cause or "the backend no longer offers this case"
        return
    finding.detail = failure.difference.detail
    with np.errstate(all="ignore"):
        how = _show_arrays(finding, failure, adapter) or _in_words(failure)
    if finding.cause:
        return
    # What an invalid case needs is what makes it invalid, and `how` says that.
    is_plain = finding.outcome == "fail" and not invalidity(failure.case, failure.dialect)
    # An exact size says more than the features for the classes of sizes that it lies in.
    terms = [*numbers, *(term for term in finding.triggers if not _is_said(term, numbers))]
    needs = notation.needs(replace(finding, triggers=terms)) if is_plain else ""
    finding.cause = f"{needs}: {how}" if needs else how
    if finding.earlier:
        finding.cause += ", but only after earlier calls"


def _is_said(term: str, numbers: Sequence[str]) -> bool:
    if term == "several planes" or re.fullmatch(r"\d+ or more channels|channels past \d+", term):
        return any(re.search(r"\d.* channels", words) for words in numbers)
    is_of_taps = term == "long window" or term.startswith("window past")
    return is_of_taps and any(words.startswith(("a window", "kernel")) for words in numbers)


def answers_in_brief(backend: Backend, cases: Sequence[Case]) -> list[str]:
    """What a backend returns for others' witnesses, or "" if it cannot be asked for just that."""
    answers = []
    with Asker(backend) as asker:
        for case in cases:
            asked = backend.asked(case)
            offered = asked.gradient == case.gradient and not backend.space.refusal(asked)
            answers.append(
                in_brief(asker.answers([asked], is_excusable=True)[0]) if offered else ""
            )
            asker.kill()
    return answers


def in_brief(answer: Answer) -> str:
    if not (result := answer.result):
        if answer.status in DEATHS:
            return "hangs" if answer.status == "timeout" else "crashes"
        return "refuses" if answer.status == "rejected" else ""
    parts = {"": result.values, "indices ": answer.own_indices, "gradient ": result.gradient}
    return ", ".join(name + excerpt(array) for name, array in parts.items() if array is not None)


def _in_words(failure: CaseResult) -> str:
    kind, symptom, detail = failure.difference[:3]
    if kind == "rejects-valid":
        who = "the backward pass" if failure.answer.stage == "backward" else "it"
        message = abridged(failure.answer.message, 110)
        # A C kernel or a command has no exception, only a status or its own words.
        is_exception = re.match(r"\w+(:|$)", message)
        return f"{who} raises {message}" if is_exception else f"{who} refuses the case ({message})"
    if kind == "accepts-invalid" and STRAY_GRADIENT in detail:
        return detail
    if kind == "accepts-invalid":
        return f"it accepts invalid arguments: {symptom}"
    if kind == "dtype":
        return (
            f"{symptom}: {detail}" if failure.answer.result is None else f"in {symptom}, {detail}"
        )
    signal = re.search(r"\bSIG[A-Z]+", detail)
    died = "the process dies" + (f" of {signal[0]}" if signal else "")
    if stray := re.search(r"it (reads|writes|frees)\b.*?a buffer", detail):
        died = stray[0]
    text = {"crash": died, "timeout": "the call does not return within --timeout"}.get(kind, detail)
    text = "it takes memory without bound" if symptom == OUT_OF_MEMORY else text
    invalid = invalidity(failure.case, failure.dialect)
    return f"{text}, on invalid arguments: {invalid}" if invalid else text


def _show_arrays(finding: Finding, failure: CaseResult, adapter: Adapter) -> str:
    """Returns how the arrays differ, if it is they that do."""
    case, result, difference = failure.case, failure.answer.result, failure.difference
    kind = difference.kind
    if result is not None and kind == "accepts-invalid":
        finding.want, finding.got = "an error", excerpt(result.values)
    if invalidity(case, failure.dialect) or difference.symptom == DECLARED:
        return ""
    own_reading = result is not None and difference.outcome == "fail"
    reference = (failure.reading if own_reading else reading_of(case, failure.dialect)).reference()
    if kind == "rejects-valid":
        part = "gradient" if failure.answer.stage == "backward" else "value"
        finding.want = excerpt(_wanted(reference, part, adapter))
    if result is None or kind not in ANSWER_KINDS:
        return ""
    want = _wanted(reference, kind, adapter)
    got = {"index": failure.answer.own_indices, "gradient": result.gradient}.get(
        kind, result.values
    )
    assert got is not None
    mask = difference.mask
    if mask is None or not mask.shape == want.shape == got.shape:
        mask = np.zeros(0, bool)
    if mask.any():
        finding.element = list(coordinates(int(mask.argmax()), mask.shape))
    finding.want, finding.got = excerpt(want, finding.element), excerpt(got, finding.element)
    if want.ndim != got.ndim or (want.shape != got.shape and finding.want == finding.got):
        finding.want, finding.got = f"shape {list(want.shape)}", f"shape {list(got.shape)}"
    if difference.symptom == NO_DERIVATIVE:  # The oracle holds a stand-in there.
        finding.want = "anything"
        return ""
    if max(want.size, got.size) <= inputs.WRITTEN_OUT_CELLS:
        flat = list(want.shape), _flat(want), list(got.shape), _flat(got)
        finding.picture = Picture(*flat, wrong=np.flatnonzero(mask).tolist())
    if not finding.element:
        part = {"index": "the indices are", "gradient": "the gradient is"}.get(
            kind, "the output is"
        )
        return f"{part} {sizes(got.shape) or 'a scalar'}, not {sizes(want.shape)}"
    at = tuple(finding.element)
    finding.detail = f"at {finding.element}: want {number(want[at])}, got {number(got[at])}"
    if difference.detail:
        finding.detail += f", {difference.detail}"
    if kind != "gradient" and not case.definition.inverts:
        finding.cell = _deciding_cell(reference, at)
    if kind == "index":
        return _how_indices_differ(reference, result.indices, mask)
    how = _how(reference, kind, inputs.widened(want[mask]), inputs.widened(got[mask].real))
    return how + _missed_maximum(reference, finding, got[at])


def _deciding_cell(reference: Reference, at: tuple[int, ...]) -> list[int] | None:
    """The input cell that is an output's maximum, or else the middle of its window."""
    window = reference.window(at[2:])
    if not all(window):
        return None
    if reference.indices is None or reference.indices[at] < 0:
        return [*at[:2], *(taps[len(taps) // 2] for taps in window)]
    cell = geometry.coordinates(int(reference.indices[at]), reference.case.input_shape[2:])
    return [*at[:2], *map(int, cell)]


def _missed_maximum(reference: Reference, finding: Finding, got: np.generic) -> str:
    """Which tap was lost, if the output is the greatest of its window's other cells."""
    case, at, cell = reference.case, finding.element, finding.cell
    if finding.kind != "value" or not (case.is_max and at and cell):
        return ""
    window = reference.window(at[2:])
    cells = reference.x[at[0], at[1]][np.ix_(*window)]
    place = [taps.index(i) for taps, i in zip(window, cell[2:], strict=True)]
    tap = int(np.ravel_multi_index(place, cells.shape))
    others = np.delete(cells, tap)
    # Among a few cells, a wrong answer is often the runner-up by chance.
    if others.size < _FEWEST_OTHER_CELLS or not others.max() == got < cells.flat[tap]:
        return ""
    return f", as it misses cell {tap + 1} of the {cells.size} in its window"


def _how_indices_differ(reference: Reference, got: Array | None, mask: Array) -> str:
    """`got` numbers the cells of each plane, as the oracle does."""
    assert reference.indices is not None
    if (reference.indices[mask] < 0).all():
        return "a window that holds only padding is given the index of a cell"
    if got is None or got.shape != mask.shape or got.dtype.kind not in "iu":
        return "an index is not that of the maximum"
    at = tuple(map(int, np.argwhere(mask)[0]))
    sides, index = reference.case.input_shape[2:], int(got[at])
    if not 0 <= index < math.prod(sides):
        return "an index points outside its channel"
    cell = coordinates(index, sides)
    if not all(int(i) in taps for i, taps in zip(cell, reference.window(at[2:]), strict=True)):
        return "an index points outside its window"
    return "an index points to a cell of the window that is not its maximum"


def _how(reference: Reference, kind: str, want: Array, got: Array) -> str:
    """What all the wrong elements have in common."""
    part = "the gradient" if kind == "gradient" else "the output"
    limits = inputs.RANGES[reference.case.dtype]
    if same(got, got[0]).all():
        names = {limits.lowest: "the lowest finite value", limits.highest: "the highest value"}
        if not np.isfinite(got[0]) or got[0] == 0 or (got[0] in names and limits.roundoff):
            value = names.get(got[0]) or number(got[0]).replace("nan", "NaN")
            return f"{part} has {value} in place of {number(want[0]).replace('nan', 'NaN')}"
    error = np.abs(got.astype(float) - want)
    if np.isnan(want).all():
        return f"{part} has a number in place of NaN"
    if not np.isfinite(error).all():
        return f"{part} is wrong about which values are finite"
    side = "off"
    if (got > want).all() or (got < want).all():
        side = "too high" if got[0] > want[0] else "too low"
    if reference.case.quantization:
        return f"{part} is {side} by up to {counted(int(error.max()), 'quantization step')}"
    if want.all() and (relative := (error / np.abs(want)).max()) < _SMALL_ERROR:
        return f"{part} is {side} by a relative error of up to {relative:.1e}"
    return f"{part} is {side} by up to {error.max():.3g}"


def _wanted(reference: Reference, kind: str, adapter: Adapter) -> Array:
    if kind == "index":
        assert reference.indices is not None
        numbering = adapter.numbering(reference.case)
        return reference.indices if numbering is None else as_own(numbering, reference.indices)
    exact = reference.backward.gradient if kind == "gradient" else reference.values
    return inputs.cast(exact, reference.case.dtype)


def _flat(array: Array) -> list[float | str]:
    return list(map(inputs.json_number, inputs.numbers(array.real)))
