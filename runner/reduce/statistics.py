"""Which features a fault needs, judged by the cases that failed and those that did not."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from poolcheck.features import GEOMETRY_ODDITIES, ODDITIES, WORDS, Features
from poolcheck.ops import OPS
from poolcheck.region import Clause
from poolcheck.result import Array

_TELLING_NUMBERS = ("kernel 1", "kernel 2", "kernel 3", "stride 1", "stride 2", "stride 3")
_COLUMNS = {word: number for number, word in enumerate((*WORDS, *_TELLING_NUMBERS))}
_BITS = {word: 1 << number for word, number in _COLUMNS.items()}
# The absences that send a call down another path in real kernels.
_ABSENCES = ("stride above 1", "dilation", "quantized", "auto_pad", "ceil mode", "unlike axes")
# Of two words that keep the same cases out, the one that is not among these says more.
_GENERAL = (
    *("padding", "auto_pad", "ceil mode", "invalid", "several axes", "several planes"),
    *("negative values", "16-bit floats", "pad above half the kernel"),
)
_SPLITTERS = (*GEOMETRY_ODDITIES, "special values", "NaN", "infinity", "indices", "3D", "quantized")
_FEWEST_OF_A_SORT = 10
_GENEROSITY = (
    0.002  # A word that spares no more than this share of the cases is not worth its risk.
)
_BY_CHANCE = 1e-4
_LEAST_RATE = 0.1
EMPTY = frozenset({"empty batch", "empty axis"})  # No case with cells speaks against these.


def mask_of(features: Features) -> int:
    return sum([_BITS[word] for word in features if word in _BITS])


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


def needs(shared: set[str], failing: Table, passing: Table, steady: bool = False) -> Clause:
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
            # A few failures without an oddity are likelier to be those of other faults.
            least = max((0.7 if steady else 0.35) * rate, _LEAST_RATE * (term in ODDITIES))
            refuted = fails > 1 and fails >= least * (fails + passes) and term not in EMPTY
            unproven = term not in ODDITIES and term not in OPS and passes * rate < 3 + 3 * fails
            if refuted or unproven:
                terms.remove(term)
                break
        else:
            return Clause(in_reading_order(terms))


def shared_words(masks: Iterable[int]) -> set[str]:
    """What a clause could say of all these cases."""
    listed = list(masks)
    every, some = reduce(operator.and_, listed), reduce(operator.or_, listed)
    absent = {f"not {word}" for word in _ABSENCES if not some & _BITS[word]}
    return {word for word, bit in _BITS.items() if every & bit} | absent


def covering(members: Mapping[int, int], passing: Table, splits: int = 2) -> list[Clause]:
    """Clauses that hold the masks of `members`, each of which stands for so many drawn cases.

    One, unless the cases are of two sorts that share little: then each gets its own.
    """
    whole = widened(members, passing)
    held, drawn = passing.split(whole.terms)[0], sum(members.values())
    best, least = None, held / 2
    for word in _SPLITTERS if splits and held > max(drawn, passing.size / 50) else ():
        halves = [
            {mask: count for mask, count in members.items() if bool(mask & _BITS[word]) == has}
            for has in (True, False)
        ]
        if min(sum(half.values()) for half in halves) >= _FEWEST_OF_A_SORT:
            total = sum(passing.split(widened(half, passing).terms)[0] for half in halves)
            best, least = (halves, total) if total < least else (best, least)
    return [c for half in best for c in covering(half, passing, splits - 1)] if best else [whole]


def widened(members: Mapping[int, int], passing: Table) -> Clause:
    """A clause for all the cases of a fault, the undrawn ones too, so it errs on the wide side."""
    shared, drawn = shared_words(members), sum(members.values())
    op_term = any_of([op for op in OPS if any(mask & _BITS[op] for mask in members)])
    implied = {"integers"} if "quantized" in shared else set()
    terms = _weakest_first(shared - {*OPS} - implied, ODDITIES)
    while terms:
        inside, spared = passing.split([op_term, *terms])
        oddities = sum(term in ODDITIES for term in terms)
        counts = inside + max(drawn, 1), drawn, passing.size * _GENEROSITY
        idle = [
            t
            for t in terms
            if _is_idle(t, spared[t], *counts) and (t not in ODDITIES or oddities > 1)
        ]
        if not idle:
            break
        terms.remove(min(idle, key=lambda t: (t in ODDITIES, spared[t], t not in _GENERAL)))
    return Clause((op_term, *in_reading_order(terms)))


def _is_idle(term: str, spared: int, inside: int, drawn: int, allowance: float) -> bool:
    """Whether a term keeps too few cases out, or all the fault's cases may have it by chance."""
    if term in ODDITIES:
        return spared <= allowance and term != "quantized"  # Those are other kernels altogether.
    by_chance = drawn * math.log(inside / (inside + spared)) > math.log(_BY_CHANCE)
    return by_chance or spared <= max(4 * allowance, inside / 2)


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
