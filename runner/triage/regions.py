"""The region of a fault, from its witness and from the neighbours that fail alike."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import pairwise

from poolcheck.features.names import NON_DEFAULTS, SPECIAL_VALUES, WORDS
from poolcheck.features.of_case import Features
from poolcheck.features.region import Clause, Region, alternatives
from poolcheck.features.widths import HUGE, WIDTH_WORDS, WIDTHS
from poolcheck.ops import OPS

# Shrinking takes these away if it can, so a witness that has one needs it.
_SIZES = frozenset((
    *("4 or more channels", "16 or more channels", "wide output", "deep output", "large plane"),
    *("window past 25 taps", "long window", "window past 255 taps", "gaps between windows"),
    *("kernel longer than input", "kernel longer than padded input"),
    *("large input", *WIDTH_WORDS),
))  # fmt: skip
# A word says nothing more beside one that implies it.
_IMPLIED = {
    "3D": ("several axes",),
    "batch": ("several planes",),
    "quantized": ("integers",),
    "4 or more channels": ("several planes",),
    "16 or more channels": ("4 or more channels",),
    "long window": ("window past 25 taps",),
    "window past 255 taps": ("long window",),
    "kernel longer than padded input": ("kernel longer than input",),
    "+inf": ("infinity",),
    **dict.fromkeys(SPECIAL_VALUES, ("special values",)),
    **dict.fromkeys(("SAME", "VALID"), ("auto_pad",)),
    **dict.fromkeys(("SAME_LOWER", "negative SAME total"), ("SAME",)),
    **dict.fromkeys(("overhang", "dropped window"), ("ceil mode",)),
    "pad of a whole kernel": ("pad above half the kernel",),
    "pad above half the kernel": ("padding",),
    "negative divisor": ("divisor_override",),
    **{wider: (word,) for words in WIDTHS.values() for word, wider in pairwise(words)},
    **{f"{name} past 32767": (f"{name} past 255", HUGE) for name in WIDTHS},
    "channels past 63": ("16 or more channels",),
    "output past 63": ("wide output",),
}
_TELLING = NON_DEFAULTS | _SIZES | {"special values"}
_ORDER = {word: number for number, word in enumerate(WORDS)}


def clause_around(cases: Collection[Features]) -> Clause:
    """Their ops, and the telling features that they all have."""
    shared = _TELLING.intersection(*cases)
    return _clause({op for op in OPS if any(op in each for each in cases)}, shared)


def region_around(
    witness: Features, resized: Collection[Features], changed: Iterable[Features]
) -> list[Clause]:
    """`resized` fail on other geometries, and `changed` with one other option or op."""
    needs = _TELLING.intersection(witness, *resized)
    clauses = [_clause(witness & OPS.keys(), needs)]
    for other in changed:
        # What it has lost is not needed, if what it has gained takes the place of that.
        gained = (other - witness) & NON_DEFAULTS if needs - other else frozenset()
        if "special values" in needs & other:
            gained = frozenset()
        clauses.append(_clause(other & OPS.keys(), (needs & other) | gained))
    return clauses


def _clause(ops: Collection[str], words: Collection[str]) -> Clause:
    return Clause(
        (" or ".join(op for op in OPS if op in ops), *sorted(words, key=_ORDER.__getitem__))
    )


def simplified(clauses: Iterable[Clause]) -> Region:
    """Without those that another holds. The first term of each lists its ops."""
    ops: dict[Features, set[str]] = {}
    for clause in clauses:
        ops.setdefault(frozenset(clause.terms[1:]), set()).update(alternatives(clause.terms[0]))
    kept = []
    for words, own in ops.items():
        if left := own.difference(*(ops[fewer] for fewer in ops if fewer < words)):
            implied = {word for each in words for word in _IMPLIED.get(each, ())}
            kept.append(_clause(left, words - implied))
    return tuple(sorted(kept, key=lambda clause: (len(clause.terms), clause.terms)))


def joined(known: Region, more: Region) -> Region:
    """A person's clauses stay as they are, and those that they do not hold are added."""

    def is_held(clause: Clause) -> bool:
        words = {*clause.terms[1:]}
        while implied := {word for each in words for word in _IMPLIED.get(each, ())} - words:
            words |= implied
        # An absence cannot be told from a clause that does not speak of it.
        sure = [c for c in known if all(t in words for t in c.terms if t.startswith("not "))]
        ops = alternatives(clause.terms[0])
        return all(any(each.holds(frozenset({op, *words})) for each in sure) for op in ops)

    return (*known, *(clause for clause in more if not is_held(clause)))
