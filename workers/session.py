"""Answers from a backend, whatever it does to its workers on the way."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from poolcheck import geometry
from poolcheck.case import Case
from poolcheck.errors import Unsupported, UsageError
from poolcheck.oracles import feed
from poolcheck.workers.backend import Backend
from poolcheck.workers.calling import Item
from poolcheck.workers.process import Process, describe_exit
from poolcheck.workers.wire import Answer, pack

HASTY = "no answer in the shorter time that follows a hang"
_CHUNK = 250
_SMALL = 200_000
_SPARE_MEMORY = 2**30 * 3 // 2
_BYTES_A_CELL = 400
_LOOK_EVERY = 0.05


class Session:
    """One worker at a time, which is replaced when it dies."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.has_hung = backend, backend.has_hung
        self._worker: Process | None = None
        self._slowest = 0.0
        self.shared_deaths = 0

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()

    def until_death(
        self, cases: Sequence[Case], calls: Sequence[int], exact: bool = False
    ) -> list[Answer]:
        """If the worker dies, the last answer says so, and the later cases have none.

        With `exact`, each case runs by its own program, and gets the whole timeout.
        """
        answers: list[Answer] = []
        batch, first_shared = self.backend.adapter.batch, len(cases) * exact
        while len(answers) < len(cases):
            items: list[Item] = []
            start, shares = len(answers), batch > 1 and len(answers) >= first_shared
            stop = start + batch if shares else first_shared or len(cases)
            size, refusal = 0, None
            for at in range(start, min(stop, start + _CHUNK, len(cases))):
                own, outputs = _size(cases[at])
                if items and max(size, own) > _SMALL:
                    break
                try:
                    arrays = {n: pack(a) for n, a in feed(cases[at], self.backend.dialect).items()}
                except Unsupported as error:
                    refusal = Answer("unsupported", str(error))
                    break
                items.append(Item(cases[at], arrays, calls[at], 16 * outputs + 20_000, shares))
                size = max(size, own)
            answers += self._run(items, size, exact) if items else []
            if items and not self._worker:
                if not shares or len(items) == 1:
                    break
                # Any pool of the shared model may have killed it, so each now runs by itself.
                answers.pop()
                first_shared, self.shared_deaths = start + len(items), self.shared_deaths + 1
                continue
            answers += [refusal] if refusal else []
        return answers

    def answers(self, cases: Sequence[Case], calls: int = 1) -> list[Answer]:
        """One answer a case. A death is put down to the case that was running, rightly or not."""
        answers: list[Answer] = []
        while rest := cases[len(answers) :]:
            answers += self.until_death(rest, [calls] * len(rest))
        return answers

    def fresh(
        self, cases: Sequence[Case], calls: Sequence[int], hasty: bool = False
    ) -> list[Answer]:
        """In a new process, which must also exit cleanly: if not, the last answer says so."""
        with Session(self.backend) as own:
            own.has_hung, own._slowest = hasty, self._slowest
            answers = own.until_death(cases, calls, exact=not hasty)
            if death := own.retire():
                answers[-1] = death
            return answers

    def retire(self) -> Answer | None:
        """Let the worker exit, and say how it died if it did not do so cleanly."""
        if not (worker := self._worker):
            return None
        worker.send(None)
        deadline, kind, status = time.monotonic() + self.backend.timeout, "", 0
        while kind != "exit" and time.monotonic() < deadline:
            kind, status = worker.next_message(_LOOK_EVERY)
        self.kill()
        if kind != "exit":
            return Answer("timeout", "it hangs at exit")
        return (
            Answer("crash", f"{describe_exit(status)} at exit{worker.last_words()}")
            if status
            else None
        )

    def _run(self, items: list[Item], size: int, exact: bool) -> list[Answer]:
        backend = self.backend
        worker = self._worker = self._worker or backend.new_worker()
        worker.send(items, len(items))
        seconds = backend.timeout
        if hasty := self.has_hung and not exact and not backend.is_slow:
            seconds = min(seconds, 0.25 + 4 * self._slowest)
        # Room for a converter, and for a naive loop over a large case: neither is a hang.
        seconds += (backend.milliseconds > 50) * 20 * backend.timeout + size * 2e-5
        # The first answer of a batch waits for all of it to be converted.
        seconds += (
            sum(item.shortcut for item in items) * backend.milliseconds * backend.timeout / 400
        )
        most_memory = backend.memory + _SPARE_MEMORY + size * _BYTES_A_CELL
        answers: list[Answer] = []
        answered = looked = time.monotonic()
        while len(answers) < len(items):
            kind, content = worker.next_message(_LOOK_EVERY)
            now, death = time.monotonic(), None
            if kind == "answer":
                answers.append(Answer(*content))
                self._slowest = max(self._slowest, (now - answered) * (size <= _SMALL))
                answered = now
            elif kind:
                death = self._ending(worker, kind, content)
            elif now - answered > seconds:
                death = Answer("timeout", HASTY if hasty else f"no answer in {seconds:.3g} s")
                self.has_hung = True
            if not death and now - looked > _LOOK_EVERY and len(answers) < len(items):
                looked = now
                if worker.memory() > most_memory:
                    death = Answer("out of memory", "it kept taking memory, and was stopped")
            if death:
                self.kill()
                return [*answers, death]
        return answers

    def _ending(self, worker: Process, kind: str, content: object) -> Answer:
        if kind == "spoiled":
            return Answer("crash", f"it spoiled the process: {content}")
        ending = describe_exit(content) if isinstance(content, int) else str(content)
        if kind == "error" or ending.endswith(("SIGXFSZ", "SIGXCPU")):  # Those are ulimit's.
            raise UsageError(f"backend {self.backend.spec.text!r} cannot be judged: {ending}")
        return Answer("crash", ending + worker.last_words())


def _size(case: Case) -> tuple[int, int]:
    """Rough measures of the work that a case takes, and of its largest array."""
    cells = case.cells
    if (cells < 2000 and max(case.pads + case.output_size) < 20) or not geometry.has_axes(case):
        return cells, cells * 4
    outputs = math.prod(max(side, 1) for side in geometry.output_shape(case))
    return max(cells, outputs * geometry.window_taps(case)), max(cells, outputs)
