"""What a finding shows of its witness: the right answer, the backend's, and where they part."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from poolcheck import inputs
from poolcheck.adapters.base import Adapter
from poolcheck.adapters.indices import as_own
from poolcheck.case import Case
from poolcheck.notation import abridged, counted, excerpt, number, sizes
from poolcheck.oracles.differences import DECLARED
from poolcheck.oracles.lp import NO_DERIVATIVE
from poolcheck.oracles.reading import reading_of
from poolcheck.oracles.reference import Reference, same
from poolcheck.oracles.rules.rule import ANSWER_KINDS
from poolcheck.report import Finding, Picture
from poolcheck.result import Array
from poolcheck.runner.judge import OUT_OF_MEMORY
from poolcheck.runner.result import CaseResult
from poolcheck.validity import invalidity
from poolcheck.workers.backend import Backend
from poolcheck.workers.session import Session
from poolcheck.workers.wire import DEATHS, Answer

_PARTS = {"value": ("output",), "index": ("index", "indices"), "gradient": ("gradient cell",)}


def show(finding: Finding, failure: CaseResult, adapter: Adapter) -> None:
    """Fills `want`, `got`, `element`, `detail`, `picture` and, if it is empty, `cause`."""
    if not failure.judgement.differences:  # It was not judged: the backend no longer offers it.
        finding.detail = finding.detail or failure.answer.message
        finding.cause = finding.cause or "the backend no longer offers this case"
        return
    finding.detail = failure.difference.detail
    with np.errstate(all="ignore"):
        how = _show_arrays(finding, failure, adapter) or _in_words(failure)
    finding.cause = finding.cause or how


def answers_in_brief(backend: Backend, cases: Sequence[Case]) -> list[str]:
    """What a backend returns for others' witnesses, or "" if it cannot be asked for just that."""
    answers = []
    with Session(backend) as session:
        for case in cases:
            asked = backend.asked(case)
            offered = asked.gradient == case.gradient and not backend.space.refusal(asked)
            answers.append(in_brief(session.answers([asked])[0]) if offered else "")
            session.kill()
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
        return f"{who} raises {abridged(failure.answer.message, 110)}"
    if kind == "accepts-invalid":
        return f"it answers although the pool is invalid: {symptom}"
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
    return text + f", on an invalid pool: {invalid}" * bool(invalid)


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
        finding.element = list(map(int, np.unravel_index(mask.argmax(), mask.shape)))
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
        return f"{part} {sizes(got.shape) or 'a scalar'}, where {sizes(want.shape)} is due"
    at = tuple(finding.element)
    finding.detail = f"at {finding.element}: want {number(want[at])}, got {number(got[at])}"
    finding.detail += f", {difference.detail}" * bool(difference.detail)
    share = f"{mask.sum():,} of {counted(mask.size, *_PARTS[kind])}"
    share = share.replace("1 of 1 ", "its one ") if mask.size == 1 else share
    verb = "differs" if mask.sum() == 1 else "differ"
    how = _how(reference, kind, inputs.widened(want[mask]), inputs.widened(got[mask].real))
    return f"{share} {verb}{how}"


def _how(reference: Reference, kind: str, want: Array, got: Array) -> str:
    """What all the wrong elements have in common."""
    if kind == "index":
        return ": an empty window is given a cell" if (want < 0).all() else ""
    limits = inputs.RANGES[reference.case.dtype]
    if same(got, got[0]).all():
        names = {limits.lowest: "the lowest finite value", limits.highest: "the highest value"}
        if not np.isfinite(got[0]) or got[0] == 0 or (got[0] in names and limits.roundoff):
            return f": it gives {names.get(got[0]) or number(got[0]).replace('nan', 'NaN')}"
    error = np.abs(got.astype(float) - want)
    if not np.isfinite(error).all():
        return ": it gives a number where NaN is due" * bool(np.isnan(want).all())
    if reference.case.quantization:
        return f", by up to {counted(int(error.max()), 'step')}"
    if want.all() and (relative := (error / np.abs(want)).max()) < 0.05:
        return f", by up to {relative:.1e} of the right value"
    return f", by up to {error.max():.3g}"


def _wanted(reference: Reference, kind: str, adapter: Adapter) -> Array:
    if kind == "index":
        assert reference.indices is not None
        numbering = adapter.numbering(reference.case)
        return reference.indices if numbering is None else as_own(numbering, reference.indices)
    exact = reference.backward.gradient if kind == "gradient" else reference.values
    return inputs.cast(exact, reference.case.dtype)


def _flat(array: Array) -> list[float | str]:
    return list(map(inputs.json_number, inputs.numbers(array.real)))
