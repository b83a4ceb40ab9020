"""From a backend's answer to one of the four outcomes."""

from __future__ import annotations

import re
from typing import NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity, validity
from poolcheck.dialects.dialect import Dialect
from poolcheck.features.of_case import Features, features
from poolcheck.oracles import undefined
from poolcheck.oracles.differences import Difference, nearest_reading, wrong_types
from poolcheck.result import Array
from poolcheck.workers.wire import DEATHS, Answer

OUT_OF_MEMORY = "memory without bound"
IN_BACKWARD = "in the backward pass, "
_EMPTY_AXIS = "no channels, or an axis of length 0"
_GAVE_UP = "whether it takes: a number past 32,767"
_TOO_LARGE = "an answer too large to be sent, of which only the shape is judged"


class Judgement(NamedTuple):
    outcome: str
    differences: tuple[Difference, ...] = ()
    masks: tuple[Array | None, ...] = ()  # Of every difference, the open ones too.

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(difference.kind for difference in self.differences))


_PASS = Judgement("pass")


def judge(
    case: Case, dialect: Dialect, answer: Answer, present: Features | None = None
) -> Judgement:
    """`present` has the case's features, if they are at hand."""
    if answer.status == "unsupported":
        return Judgement("unsupported")
    if answer.status == "unchanged":
        return _PASS
    if answer.status == "gave up":
        gave_up = Difference("rejects-valid", _GAVE_UP, answer.message, "unspecified")
        return Judgement("unspecified", (gave_up,), (None,))
    if answer.status in DEATHS:
        kind = "timeout" if answer.status == "timeout" else "crash"
        symptom = OUT_OF_MEMORY if answer.status == "out of memory" else invalidity(case)
        return Judgement("fail", (Difference(kind, symptom, answer.message),), (None,))
    found = _by_dialect(case, dialect, answer, present or features(case))
    if found and 0 in case.input_shape[1:] and _invents_nothing(case, answer):
        found = [found[0]._replace(outcome="unspecified", symptom=_EMPTY_AXIS)]
    if not answer.kept_input:
        found.append(Difference("input-modified", detail="the call changed its input"))
    # Where no answer is defined, uninitialised memory is still not an answer.
    if not answer.repeats:
        detail = "the same call gave two answers"
        found.append(Difference("nondeterministic", invalidity(case), detail))
    if not found:
        return _PASS
    masks = tuple(each.mask for each in found)
    if failures := tuple(each for each in found if each.outcome == "fail"):
        return Judgement("fail", failures, masks)
    return Judgement("unspecified", (found[0],), masks)


def _by_dialect(
    case: Case, dialect: Dialect, answer: Answer, present: Features
) -> list[Difference]:
    invalid, open_point = validity(case, dialect, present)
    if invalid:
        if answer.status == "rejected" and answer.stage != "backward":
            return []
        return [_acceptance(case, dialect, answer, invalid, bool(open_point))]
    if answer.status == "rejected":
        where = IN_BACKWARD if answer.stage == "backward" else ""
        symptom = f"whether it takes: {open_point}" if open_point else where + _gist(answer.message)
        outcome = "unspecified" if open_point else "fail"
        return [Difference("rejects-valid", symptom, where + answer.message, outcome)]
    if (result := answer.result) is None:
        return [Difference("dtype", "the wrong return type", answer.message)]
    found = [*wrong_types(case, result), *nearest_reading(case, dialect, result)[1]]
    if _lacks_bytes(answer):
        of_form = [difference for difference in found if difference.mask is None]
        return [*of_form, Difference("value", _TOO_LARGE, outcome="unspecified")]
    return found


def _acceptance(
    case: Case, dialect: Dialect, answer: Answer, invalid: str, is_open: bool
) -> Difference:
    """Of an invalid case."""
    accepted = Difference("accepts-invalid", invalid, f"it does not refuse: {invalid}")
    if not is_open or answer.status == "wrong type":
        return accepted
    result = answer.result  # There is none if the refusal came in the backward pass.
    if result is None or (not _lacks_bytes(answer) and undefined.is_allowed(case, dialect, result)):
        return accepted._replace(outcome="unspecified")
    if not result.values.size:
        return accepted._replace(detail=f"{invalid}: {undefined.STRAY_GRADIENT}")
    allowed = undefined.ALLOWED.get(invalid, "an empty output")
    return accepted._replace(detail=f"{invalid}: it gives neither an error nor {allowed}")


def _lacks_bytes(answer: Answer) -> bool:
    return any(part[2] is None for part in answer.parts if part)


def _invents_nothing(case: Case, answer: Answer) -> bool:
    """From an input without cells."""
    if (result := answer.result) is None:
        return answer.status == "rejected"
    return not _lacks_bytes(answer) and undefined.holds_only_fillers(case, result)


def _gist(message: str) -> str:
    """The first plain words of an error: its numbers, shapes, paths and signatures vary by case."""
    error, _, text = message.partition(": ")
    text = re.sub(r"\[[^\]]*\]|\([^)]*\)|\{[^}]*\}|'[^']*'", " ", text)
    words = [word for word in text.split() if re.fullmatch(r"[A-Za-z_]+[.,:]?", word)]
    return " ".join([f"{error}:", *words[:16]]).rstrip(".,:")
