"""How much time and memory a call gets, and when a backend may give up on it.

An ordinary case gets --timeout, and a little more for each tap. A case that we drew with a huge
argument is different. Take a stride of 2^31: the right answer takes no work, but a kernel may
rightly refuse it, and a naive loop may never finish. Neither is a fault, so there is no point in
waiting long. Such a case gets a twentieth of the time and little memory, and if it runs out of
either, the outcome is `unspecified`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.features.of_case import features
from poolcheck.features.widths import HUGE
from poolcheck.workers.backend import Backend
from poolcheck.workers.process import Allowance

BRIEF_SHARE = 1 / 20  # Of --timeout.
_SHORTEST_WAIT = 0.25  # In seconds. It takes five looks at a worker to measure this.
_TIMES_THE_SLOWEST = 3  # A backend may compile at the first call of each worker.
_TIMES_THE_DECLARED = 30  # `milliseconds` is a mean, and a first compilation takes far longer.
_SECONDS_A_TAP = 2e-5  # A naive loop in Python over a large case is no hang.
_SPARE_MEMORY, _SPARE_MEMORY_IF_EXCUSED = 2**30 * 3 // 2, 2**27
_BYTES_A_TAP = 400
# A naive loop is defeated if it is long, and visits a hundred times more padding than input.
_LONG_LOOP, _MOSTLY_PADDING = 2**20, 100


class Question(NamedTuple):
    """A case, and how it is to be put to a backend."""

    case: Case
    times: int = 1  # See `Item.calls`.
    # Whether a huge argument can excuse the backend. It never does in a case that the user brought.
    is_excusable: bool = False
    is_brief: bool = False  # A hang would be no news, so it is not waited for.


class Excuse(Enum):
    NONE = auto()
    EXHAUSTION = auto()  # The backend may run out of time or memory.
    ANY = auto()  # It may also refuse the case.


class Size(NamedTuple):
    work: int  # In taps, roughly.
    cells: int  # Of its largest array.


def excuse_for(question: Question, backend: Backend) -> Excuse:
    if not question.is_excusable or HUGE not in features(question.case):
        return Excuse.NONE
    if not backend.states_limit:
        return Excuse.ANY
    # A backend that states a `limit` may not refuse the case. But it may run out of time or
    # memory where a naive loop would, as on a window of a billion taps.
    return Excuse.EXHAUSTION if _defeats_loops(question.case) else Excuse.NONE


def allowance(
    questions: Sequence[Question], backend: Backend, slowest_answer: float = 0, held: int = 0
) -> Allowance:
    """What each answer of one request may take. Only cases that are alike share a request.

    `slowest_answer` is the longest that an answer of this task has taken, in seconds, and `held`
    the memory that the worker has already.
    """
    first = questions[0]
    is_excused = excuse_for(first, backend) is not Excuse.NONE
    is_hopeless = is_excused and _defeats_loops(first.case)
    work = max(size_of(question.case).work for question in questions)

    seconds = backend.timeout
    if first.is_brief or is_excused:
        enough = max(seconds * BRIEF_SHARE, _SHORTEST_WAIT, _TIMES_THE_SLOWEST * slowest_answer)
        seconds = min(seconds, enough)
    # The first answer of a converter waits for its whole batch.
    converted = len(questions) if backend.batch > 1 else 1
    seconds += converted * backend.milliseconds / 1000 * _TIMES_THE_DECLARED
    if not is_hopeless:
        seconds += work * _SECONDS_A_TAP

    memory = backend.memory + _SPARE_MEMORY
    if is_hopeless or (is_excused and not backend.is_slow):  # A compiler needs room for itself.
        memory = max(backend.memory, held) + _SPARE_MEMORY_IF_EXCUSED
    return Allowance(seconds, memory + work * _BYTES_A_TAP)


@lru_cache(maxsize=512)  # It is asked for at each step of sending a case.
def size_of(case: Case) -> Size:
    cells = case.compacted().cells
    if not geometry.has_axes(case):
        return Size(cells, cells)
    outputs = math.prod([max(side, 1) for side in geometry.output_shape(case)])
    taps = min(geometry.window_taps(case), max(cells, 1))
    return Size(max(cells, outputs * taps), max(cells, outputs))


def _defeats_loops(case: Case) -> bool:
    """Whether the answer takes little work, but not for a kernel that visits its padding."""
    return geometry.naive_work(case) > max(_LONG_LOOP, _MOSTLY_PADDING * size_of(case).work)
