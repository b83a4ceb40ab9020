"""Guessing which pools a compiler will refuse, so that they do not sink a batch.

One pool that does not compile fails the whole model, and finding it takes several compilations.
So we remember what was refused and what was not. Suppose that a 3D average is refused, while 2D
averages and 3D maxima have compiled. The pair "avg" and "3D" is then the simplest thing that only
refused cases have, and later cases with that pair are compiled alone. A wrong guess costs only
time: the case still runs, and once it has compiled, the guess is dropped.
"""

from __future__ import annotations

import itertools
import json
import os
import tempfile
from collections import Counter
from typing import IO

from poolcheck.cases.case import Case
from poolcheck.features.names import NON_DEFAULTS, SIZES, VALUE_NON_DEFAULTS
from poolcheck.features.of_case import features

# A compiler sees shapes and arguments, and never the input's values.
_SEEN_BY_A_COMPILER = NON_DEFAULTS.union(SIZES, ["stride above 1"]).difference(VALUE_NON_DEFAULTS)
_MOST_FEATURES_A_GUESS = 3


class Refusals:
    def __init__(self) -> None:
        self._refused: list[set[tuple[str, ...]]] = []  # Of each refused case, its mixtures.
        self._accepted: set[tuple[str, ...]] = set()  # The mixtures of all the accepted ones.
        self._guesses: set[tuple[str, ...]] | None = set()  # None once they are out of date.
        self._log: IO[bytes] | None = None
        self._bytes_read = 0

    def share_with_forks(self) -> None:
        """Each task has a new worker. Through one file, it learns what the earlier ones did."""
        if hasattr(os, "fork"):
            self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    def note(self, case: Case, is_refused: bool) -> None:
        if self._log:
            self._log.write(json.dumps([_words(case), is_refused]).encode() + b"\n")
        else:
            self._learn(_words(case), is_refused)

    def foresees(self, case: Case) -> bool:
        """Whether the case is like one that was refused."""
        self._read_log()
        if self._guesses is None:
            self._guesses = self._best_guesses()
        words = set(_words(case))
        return any(words.issuperset(guess) for guess in self._guesses)

    def _read_log(self) -> None:
        if self._log:
            size = os.fstat(self._log.fileno()).st_size
            unread = os.pread(self._log.fileno(), size - self._bytes_read, self._bytes_read)
            # Another worker may be in the middle of the last line.
            for line in unread.split(b"\n")[:-1]:
                self._learn(*json.loads(line))
                self._bytes_read += len(line) + 1

    def _learn(self, words: list[str], is_refused: bool) -> None:
        counts = range(1, _MOST_FEATURES_A_GUESS + 1)
        mixtures = {each for count in counts for each in itertools.combinations(words, count)}
        if is_refused:
            self._refused.append(mixtures)
        else:
            self._accepted |= mixtures
        self._guesses = None

    def _best_guesses(self) -> set[tuple[str, ...]]:
        """For each refused case, the mixture that explains most refusals, and then the shortest."""
        candidates = [mixtures - self._accepted for mixtures in self._refused]
        explains = Counter(itertools.chain.from_iterable(candidates))
        return {
            min(own, key=lambda mixture: (-explains[mixture], len(mixture), mixture))
            for own in candidates
            if own
        }


def _words(case: Case) -> list[str]:
    return sorted({case.op, f"{case.rank}D", case.dtype, *(features(case) & _SEEN_BY_A_COMPILER)})
