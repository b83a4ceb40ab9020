"""Which features a fault needs, judged by the cases that failed and those that did not."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from poolcheck.features import ODDITIES, WORDS, Features
from poolcheck.ops import OPS
from poolcheck.region import Clause
from poolcheck.result import Array

_TELLING_NUMBERS = ("kernel 1", "kernel 2", "kernel 3", "stride 1", "stride 2", "stride 3")
_COLUMNS = {word: number for number, word in enumerate((*WORDS, *_TELLING_NUMBERS))}
_BITS = {word: 1 << number for word, number in _COLUMNS.items()}
# The absences that send a call down another path in real kernels.
_ABSENCES = ("stride above 1", "dilation", "quantized", "auto_pad", "ceil mode", "unlike axes")
_GENEROSITY = (
    0.002  # A word that spares no more than this share of the cases is not worth its risk.
)
_BY_CHANCE = 1e-4


def mask_of(features: Features) -> int:
    return sum([_BITS[word] for word in features if word in _BITS])


def words_of(features: Features) -> set[str]:
    """What a clause could say of a case."""
    absent = {f"not {word}" for word in _ABSENCES if word not in features}
    return {word for word in features if word in _COLUMNS} | absent


class Table:
    """The features of many cases, a column for each word."""

    def __init__(self, masks: Iterable[int]) -> None:
        width = len(_COLUMNS) // 8 + 1
        data = np.frombuffer(b"".join(mask.to_bytes(width, "little") for mask in masks), np.uint8)
        rows = np.unpackbits(data.reshape(-1, width), axis=1, bitorder="little")
        self._columns, self.size = np.ascontiguousarray(rows.T).view(bool), len(rows)

    def column(self, term: str) -> Array:
        if term.startswith("not "):
            return ~self.column(term[4:])
        if term not in _COLUMNS:
            found: Array = np.logical_or.reduce(list(map(self.column, term.split(" or "))))
            return found
        return self._columns[_COLUMNS[term]]  # type: ignore[no-any-return]

    def split(self, terms: Sequence[str]) -> tuple[int, dict[str, int]]:
        """How many cases have all the terms, and for each term, how many lack that one alone."""
        if not terms:
            return self.size, {}
        lacking = ~np.stack(list(map(self.column, terms)))
        missed = lacking.sum(0, dtype=np.uint8)
        alone = lacking[:, missed == 1].sum(1).tolist()
        return int((missed == 0).sum()), dict(zip(terms, alone, strict=True))


def _weakest_first(terms: Iterable[str], kept: Collection[str]) -> list[str]:
    """Of words that say the same, the general one is to stay."""
    order = {word: number for number, word in enumerate(_COLUMNS)}
    return sorted(terms, key=lambda t: (t in OPS, t in kept, -order.get(t, len(order)), t))


def needs(shared: set[str], failing: Table, passing: Table) -> Clause:
    """The words of `shared` that matter: without one of them, far fewer cases fail.

    An oddity that has survived shrinking is taken to matter until the cases say otherwise.
    """
    terms = _weakest_first(shared, ODDITIES)
    while True:
        (failed, failed_without), (passed, passed_without) = (
            failing.split(terms),
            passing.split(terms),
        )
        rate = (failed + 1) / (failed + passed + 1)
        for term in terms:
            fails, passes = failed_without[term], passed_without[term]
            refuted = fails > 1 and fails >= 0.35 * rate * (fails + passes)
            unproven = term not in ODDITIES and term not in OPS and passes * rate < 3 + 3 * fails
            if refuted or unproven:
                terms.remove(term)
                break
        else:
            return Clause(in_reading_order(terms))


def widened(shared: set[str], ops: Collection[str], members: int, passing: Table) -> Clause:
    """A clause for all the cases of a fault, the undrawn ones too, so it errs on the wide side.

    `shared` has the words that all its known cases have; `members` counts the independent ones.
    """
    op_term = any_of(ops)
    implied = {"integers"} if "quantized" in shared else set()
    terms = _weakest_first(shared - {*OPS} - implied, ODDITIES)
    allowance = passing.size * _GENEROSITY
    while terms:
        inside, spared = passing.split([op_term, *terms])
        inside += max(members, 1)

        def is_idle(term: str) -> bool:
            if term == "quantized":  # Those are other kernels altogether.
                return False
            if term in ODDITIES:
                last = sum(other in ODDITIES for other in terms) == 1  # noqa: B023
                return not last and spared[term] <= allowance  # noqa: B023
            share = inside / (inside + spared[term])  # noqa: B023
            by_chance = members * math.log(share or 1e-9) > math.log(_BY_CHANCE)
            return by_chance or spared[term] <= max(4 * allowance, inside / 2)  # noqa: B023

        if not (idle := list(filter(is_idle, terms))):
            break
        terms.remove(min(idle, key=lambda term: (term in ODDITIES, spared[term])))
    return Clause((op_term, *in_reading_order(terms)))


def any_of(ops: Collection[str]) -> str:
    return " or ".join(op for op in OPS if op in ops)


def in_reading_order(terms: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(terms, key=lambda term: (_COLUMNS.get(term, len(_COLUMNS)), term)))


def simplified(clauses: Iterable[Clause]) -> tuple[Clause, ...]:
    """Without those that another holds. The first term of each lists its ops."""
    ops: dict[tuple[str, ...], list[str]] = {}
    for clause in clauses:
        ops.setdefault(clause.terms[1:], []).extend(clause.terms[0].split(" or "))
    kept = [
        Clause((any_of(own), *terms))
        for terms, own in ops.items()
        if not any({*fewer} < {*terms} and {*own} <= {*ops[fewer]} for fewer in ops)
    ]
    return tuple(sorted(kept, key=lambda clause: clause.terms))
