"""A pin: what a backend did on one recorded case, in a few characters that hold across CPUs.

Most cases are right, and their pin is empty. "x" says that a case crashed. A wrong answer is pinned
by its fingerprint, as in "9f3e01ab~2.5,-1.25,3". docs/formats.md lists them all.
"""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence

from poolcheck.cases.case import Case
from poolcheck.runner.gate import old_pins
from poolcheck.runner.gate.fingerprint import HASH_DIGITS, fingerprint, may_overflow
from poolcheck.runner.result import WRONG_ANSWER, CaseResult

RIGHT = ""  # It is the commonest pin, so it takes no room in the lock file.
UNSUPPORTED, NO_PIN = "-", "!"
CRASH, HANG, REFUSAL, OVERFLOW = "x", "t", "r", "o"
# "?" comes before the fingerprint of an unspecified answer, and "?*" matches any such answer.
UNSPECIFIED, ANY_UNSPECIFIED = "?", "?*"
# These are all that there is to pin: an error's type and words change between releases, and what
# is returned for an invalid pool has no right value to be measured from.
_BY_KIND = {
    "crash": CRASH,
    "timeout": HANG,
    "rejects-valid": REFUSAL,
    "accepts-invalid": "a",
    "nondeterministic": "n",
}
_OR, _RIGHT_AMONG_OTHERS = "|", "="  # A pin may have an answer for each of several kinds of CPU.
_NUMBER = r"-?\d+(\.\d+)?(e[-+]\d+)?"
_ANSWER = rf"([-=xtrano]|\?\*|\??[0-9a-f]{{6}}([0-9a-f]{{2}})?(~{_NUMBER}(,{_NUMBER}){{0,2}})?)"
WORD = rf"\d{{1,4}}(-\d{{1,4}})?:(!|{_ANSWER}(\|{_ANSWER})*)"
_PRINTED_TO = 0.1  # A sum is written with enough digits to be within this share of its tolerance.


def digest_of(cases: Sequence[Case]) -> str:
    """Pins are found by the content of their cases, so a changed suite cannot misplace one."""
    return hashlib.sha256("".join(case.digest for case in cases).encode()).hexdigest()[:12]


def encoded(pins: Mapping[int, str]) -> str:
    """Such as "3:9f3e01 7-12:-". A case that is not named was right."""
    named = sorted(item for item in pins.items() if item[1])
    words = []
    for (_, pin), run in itertools.groupby(enumerate(named), lambda e: (e[1][0] - e[0], e[1][1])):
        first, *rest = (position for _, (position, _) in run)
        words.append(f"{first}-{rest[-1]}:{pin}" if rest else f"{first}:{pin}")
    return " ".join(words)


def decoded(text: str) -> dict[int, str]:
    pins: dict[int, str] = {}
    for span, _, pin in (word.partition(":") for word in text.split()):
        first, _, last = span.partition("-")
        pins |= dict.fromkeys(range(int(first), int(last or first) + 1), pin)
    return pins


def answers_of(pin: str) -> list[str]:
    return [RIGHT if answer == _RIGHT_AMONG_OTHERS else answer for answer in pin.split(_OR)]


def is_wrong(pin: str) -> bool:
    """On some CPU."""
    others = RIGHT, UNSUPPORTED, NO_PIN
    return any(each not in others and not each.startswith(UNSPECIFIED) for each in answers_of(pin))


def is_death(pin: str, *deaths: str) -> bool:
    """Whether it is one of these on some CPU: by default a crash or a hang."""
    return not {*answers_of(pin)}.isdisjoint(deaths or (CRASH, HANG))


def either(one: str, other: str) -> str:
    """The pin that accepts what both do. A case has none unless both CPUs have run it."""
    if NO_PIN in (one, other):
        return NO_PIN
    return _joined({*answers_of(one), *answers_of(other)})


def _joined(answers: set[str]) -> str:
    if answers == {RIGHT}:
        return RIGHT
    return _OR.join(answer or _RIGHT_AMONG_OTHERS for answer in sorted(answers))


def pin_of(result: CaseResult, old: str = NO_PIN) -> str:
    """If the case still gives a pinned wrong answer, the answers of other CPUs are kept too."""
    answers = answers_of(old) if result.outcome == "fail" else []
    if not (given := [answer for answer in answers if _gives(answer, result)]):
        return _pinned_answer(result)
    # Written anew, a pin's last digits would change from CPU to CPU, for nothing.
    kept = [answer for answer in given if not _is_of_old_format(answer)] or [_pinned_answer(result)]
    return _joined({*answers} - {*given} | {*kept})


def _pinned_answer(result: CaseResult) -> str:
    if result.was_stopped_on_huge_argument:
        return NO_PIN
    if not result.judgement.differences:
        return RIGHT if result.outcome == "pass" else UNSUPPORTED
    is_wrong = result.outcome == "fail"
    if result.kind in _BY_KIND:
        return _BY_KIND[result.kind] if is_wrong else ANY_UNSPECIFIED
    found = fingerprint(result)
    if found.has_overflowed:
        return OVERFLOW if is_wrong else ANY_UNSPECIFIED
    pin = found.exact if is_wrong else UNSPECIFIED + found.exact
    if not any(found.sums):
        return pin
    return f"{pin}~{','.join(map(_written, found.sums, found.tolerances))}"


def _written(total: float, tolerance: float) -> str:
    ratio = abs(total) / max(tolerance * _PRINTED_TO, math.ulp(total))
    return f"{total:.{math.ceil(math.log10(max(ratio, 1))) + 1}g}"


def matches(pin: str, result: CaseResult) -> bool:
    """Whether a case that fails, or is `unspecified`, gives the pinned answer."""
    return any(_gives(answer, result) for answer in answers_of(pin))


def _is_of_old_format(answer: str) -> bool:
    return len(answer.removeprefix(UNSPECIFIED).partition("~")[0]) == old_pins.HASH_DIGITS


def _gives(answer: str, result: CaseResult) -> bool:
    is_wrong = result.outcome == "fail"
    if answer == (_BY_KIND.get(result.kind) if is_wrong else ANY_UNSPECIFIED):
        return True
    if answer == OVERFLOW:
        return result.signature == WRONG_ANSWER and may_overflow(result)
    # A failure cannot match the pin of an unspecified answer, nor the other way round.
    if answer.startswith(UNSPECIFIED) == is_wrong:
        return False
    exact, _, numbers = answer.removeprefix(UNSPECIFIED).partition("~")
    sums = [float(number) for number in numbers.split(",") if number]
    if _is_of_old_format(answer):
        return old_pins.gives(exact, sum(sums), result)
    if len(exact) != HASH_DIGITS or result.kind in _BY_KIND:
        return False
    found = fingerprint(result)
    if found.has_overflowed:
        # The pinned answer did not overflow, but another order of the sum rightly may.
        return not found.has_wrong_infinity
    compared = itertools.zip_longest(sums, found.sums, found.tolerances, fillvalue=0)
    return exact == found.exact and all(
        abs(pinned - total) <= tolerance * (1 + _PRINTED_TO)
        for pinned, total, tolerance in compared
    )
