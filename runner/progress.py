"""How a run is going, for whoever watches. Nothing here changes which cases run."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from poolcheck.findings import notation
from poolcheck.runner.executors import Jobs
from poolcheck.runner.run import BackendRun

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
    def __init__(self, runs: Sequence[BackendRun], jobs: Jobs, watcher: Watcher) -> None:
        self.runs, self.pulse, self.watcher = runs, jobs.pulse, watcher
        self._started = time.time()
        self.pulse.answers = self.pulse.later_answers = self.pulse.later_seconds = 0
        self._told: set[tuple[BackendRun, str]] = set()
        watcher.follow(self.standing)

    def tell_new_failures(self) -> None:
        """The first of each kind, as it is found. Triage says more when it is done."""
        for run in self.runs:
            for kind, case in list(run.first_failures.items()):
                if (run, kind) not in self._told:
                    self._told.add((run, kind))
                    shown = f"{notation.op_and_rank(case)}  {notation.call(case)}"
                    text = f"Found on {run.backend.spec.name}: {kind}, {shown}"
                    self.watcher.say(notation.clipped(text, 160))

    def standing(self) -> Standing:
        seconds = time.time() - self._started
        counted = sum(sum(list(run.tally.outcomes.values())) for run in self.runs)
        planned = max(sum(task.size for run in self.runs for task in list(run.tasks)), counted)
        done = min(max(self.pulse.answers, counted), planned)
        failures = sum(run.tally.counts.broke + run.tally.counts.moved for run in self.runs)
        is_sweeping = done and not all(run.has_swept for run in self.runs)
        left = seconds * (planned - done) / done if is_sweeping else None
        if deadline := self.runs[0].triage.deadline:
            left = max(deadline - time.time(), 0)
        return Standing(done, planned, "cases", failures, left, self._advice(seconds))

    def _advice(self, seconds: float) -> str:
        """For a user's backend that is far slower than it says."""
        run, *others = self.runs
        backend, answers = run.backend, self.pulse.later_answers
        if others or not backend.spec.runs_users_code or run.has_swept:
            return ""
        if not answers or seconds < _SECONDS_TO_TELL:
            return ""
        each = 1000 * self.pulse.later_seconds / answers
        if each < max(_FAR_SLOWER * backend.milliseconds, _NOTICED_MILLISECONDS):
            return ""
        rounded = float(f"{each:.1g}")
        return (
            f"{backend.spec.name} takes far longer than the {backend.milliseconds:g} ms a case "
            f"that was planned. For a shorter run, give it: milliseconds = {rounded:g}"
        )
