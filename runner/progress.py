"""How a run is going, for whoever watches. Nothing here changes which cases run."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from poolcheck import notation
from poolcheck.runner.executors import Pool
from poolcheck.runner.run import BackendRun
from poolcheck.workers.host import runs_users_code

_SECONDS_TO_TELL = 10  # Before that, starting up is too much of the time.
_FAR_SLOWER, _NOTICED_MILLISECONDS = 5, 10


class Standing(NamedTuple):
    done: int = 0
    planned: int = 0
    unit: str = "cases"
    failures: int = 0
    seconds_left: float | None = None
    advice: str = ""


class Watcher:
    """Hears how a run is going. This one ignores it all."""

    def say(self, text: str) -> None: ...

    def follow(self, standing: Callable[[], Standing]) -> None:
        """`standing` may be called at any time, from another thread."""

    def progress(self, done: int, planned: int) -> None:
        self.follow(lambda: Standing(done, planned, "steps"))


class Meter:
    def __init__(self, runs: Sequence[BackendRun], pool: Pool, watcher: Watcher) -> None:
        self.runs, self.pool, self.watcher = runs, pool, watcher
        self._started, self._before = time.time(), pool.pulse.answers
        self._hung = pool.pulse.seconds_hung  # A few hangs do not make the other calls slow.
        self._told: set[tuple[BackendRun, str]] = set()
        watcher.follow(self.standing)

    def tell_new_failures(self, run: BackendRun) -> None:
        """The first of each kind, as it is found. Triage says more when it is done."""
        for result, *_ in run.tally.failures:
            if (run, result.kind) not in self._told:
                self._told.add((run, result.kind))
                case = f"{notation.op_and_rank(result.case)}  {notation.call(result.case)}"
                text = f"Found on {run.backend.spec.text}: {result.kind}, {case}"
                self.watcher.say(notation.clipped(text, 160))

    def standing(self) -> Standing:
        seconds = time.time() - self._started
        counted = sum(sum(list(run.tally.outcomes.values())) for run in self.runs)
        tasks = (task for run in self.runs for task in list(run.tasks))
        planned = max(sum(part.block.size for task in tasks for part in task.parts), counted)
        done = min(max(self.pool.pulse.answers - self._before, counted), planned)
        failures = sum(run.tally.counts[key] for run in self.runs for key in ("broke", "moved"))
        is_sweeping = done and not all(run.has_swept for run in self.runs)
        left = seconds * (planned - done) / done if is_sweeping else None
        if deadline := self.runs[0].triage.deadline:
            left = max(deadline - time.time(), 0)
        return Standing(done, planned, "cases", failures, left, self._advice(seconds))

    def _advice(self, seconds: float) -> str:
        backend, answers = self.runs[0].backend, self.pool.pulse.answers - self._before
        is_alone = len(self.runs) == 1 and runs_users_code(backend.spec)
        if not is_alone or not answers or seconds < _SECONDS_TO_TELL or self.runs[0].has_swept:
            return ""
        busy = seconds * max(self.pool.width - 1, 1) - self.pool.pulse.seconds_hung + self._hung
        each = 1000 * busy / answers
        if each < max(_FAR_SLOWER * backend.milliseconds, _NOTICED_MILLISECONDS):
            return ""
        rounded = float(f"{each:.1g}")
        return (
            f"{backend.spec.text} takes far longer than the {backend.milliseconds:g} ms a case "
            f"that was planned. For a shorter run, give it: milliseconds = {rounded:g}"
        )
