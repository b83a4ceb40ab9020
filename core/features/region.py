"""A region: a predicate on a case alone, in the words of its features."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from poolcheck.features.names import check_feature
from poolcheck.features.of_case import Features


@dataclass(frozen=True)
class Clause:
    """Holds if every term does. A term is `a`, `a or b` or `not a`."""

    terms: tuple[str, ...]

    @staticmethod
    def parse(terms: Iterable[object]) -> Clause:
        """From terms as a person types them. Raises `UsageError` for an unknown feature."""
        return Clause(tuple(map(_checked_term, terms)))

    @cached_property
    def _parts(self) -> tuple[Features, Features, list[Features]]:
        absent = {term[4:] for term in self.terms if term.startswith("not ")}
        others = [frozenset(alternatives(t)) for t in self.terms if not t.startswith("not ")]
        present = frozenset().union(*(words for words in others if len(words) == 1))
        return present, frozenset(absent), [words for words in others if len(words) > 1]

    def holds(self, features: Features) -> bool:
        present, absent, choices = self._parts
        return (
            present <= features
            and absent.isdisjoint(features)
            and not any(map(features.isdisjoint, choices))
        )


Region: TypeAlias = tuple[Clause, ...]  # It holds a case if any clause does.


def holds(region: Region, features: Features) -> bool:
    return any(clause.holds(features) for clause in region)


def alternatives(term: str) -> list[str]:
    return re.split(" or (?!more )", term)


def _checked_term(given: object) -> str:
    term = " ".join(str(given).lower().split())
    if term.startswith("not "):
        return f"not {check_feature(term[4:])}"
    return " or ".join(map(check_feature, alternatives(term)))
