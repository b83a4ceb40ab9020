"""One changed rule of pooling: a slip that kernels are known to make, written as a wrong oracle.

A wrong answer is more use with its cause. If the oracle gives exactly that answer once a rule is
changed, then the rule names the cause. For instance, a kernel gives [0] as the maximum of [-3 -1].
So does the oracle under "it starts from zero", and that becomes the finding's cause.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from poolcheck.oracles.reading import Reading, oracle_of
from poolcheck.oracles.reference import Mismatch, Reference
from poolcheck.result import Array

ANSWER_KINDS = ("shape", "value", "index", "gradient")


class Rule(NamedTuple):
    text: str
    scope: str | tuple[type[Reference], ...]  # A kind of windows, or the oracles that it is for.
    change: Callable[[Reading], Reading]
    kinds: tuple[str, ...] = ANSWER_KINDS  # Those that it can explain.
    # Vector code and its scalar tail may differ, so right elements may stay right.
    patchy: bool = False
    is_loose: bool = False  # It allows a range of answers.
    strays: bool = False  # It has the backend write where it must not.
    # A rule that is one defect with this one, where a backend follows both.
    one_with: str = ""
    # The dialect rules that would accept it, if some library has it as a convention.
    convention: Mapping[str, str | int] | None = None

    def is_for(self, reading: Reading) -> bool:
        if isinstance(self.scope, str):
            return self.scope == reading.case.definition.windows
        return oracle_of(reading.case) in self.scope


def amending(amendment: Callable[[Any], None]) -> Callable[[Reading], Reading]:
    return lambda reading: reading.amended(amendment)


def before_judging(reference: Reference, adjust: Callable[[Array], None]) -> None:
    """For a rule that has several outcomes, of which the answer tells which one applies."""
    judge = reference.wrong_values

    def wrong_values(got: Array) -> Mismatch | None:
        adjust(got)
        return judge(got)

    vars(reference)["wrong_values"] = wrong_values


def under(**rules: str | int) -> Callable[[Reading], Reading]:
    def change(reading: Reading) -> Reading:
        return reading._replace(dialect=reading.dialect.changed(**rules))

    return change
