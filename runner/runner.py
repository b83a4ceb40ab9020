"""The one runner behind the command line, the Python API and pytest."""

from __future__ import annotations

import platform
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from poolcheck import __version__
from poolcheck.adapters.spec import Spec
from poolcheck.case import Case
from poolcheck.compiling import on_first_compile
from poolcheck.dialect import DialectLike, dialect_of
from poolcheck.errors import UsageError
from poolcheck.oracles import expected
from poolcheck.report import SEVERITIES, Finding, Report
from poolcheck.runner import evidence, hazards
from poolcheck.runner.baseline.read import Baseline
from poolcheck.runner.baseline.update import Revision
from poolcheck.runner.check import Check, Step
from poolcheck.runner.cluster import dask_pool, described
from poolcheck.runner.conclusion import Conclusion
from poolcheck.runner.executors import Task, local_pool
from poolcheck.runner.gate import Gate
from poolcheck.runner.plan import Plan
from poolcheck.workers.backend import Backend, Loader

__all__ = ["DEFAULT_TIMEOUT", "Plan", "Runner", "Watcher"]

DEFAULT_TIMEOUT = 10.0


class Watcher:
    """Hears how a run is going. This one ignores it all."""

    def say(self, text: str) -> None: ...

    def progress(self, done: int, planned: int) -> None: ...


class Runner:
    """Holds the backends loaded for as long as its `with` block lasts."""

    def __init__(
        self,
        specs: Sequence[Spec],
        *,
        dialect: DialectLike | None = None,
        jobs: int = 1,
        scheduler: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        watcher: Watcher | None = None,
    ) -> None:
        self.specs = list({spec.text: spec for spec in specs}.values())
        self.dialect = dialect_of(dialect) if dialect else None
        self.jobs, self.scheduler, self.timeout = jobs, scheduler, timeout
        self.watcher = watcher or Watcher()
        self.revisions: list[Revision] = []  # What the last run would change in the baseline.

    def __enter__(self) -> Runner:
        with ExitStack() as stack:
            if self.scheduler:
                self.pool = stack.enter_context(dask_pool(self.scheduler))
                loaded = [described(self.pool, spec, self.timeout) for spec in self.specs]
            else:
                loaders = []
                for spec in self.specs:
                    loaders.append(Loader(spec, self.timeout))
                    stack.callback(loaders[-1].stop)
                with on_first_compile(lambda: self.watcher.say("Compiling the oracles, once.")):
                    _compile_oracles()
                self.pool = stack.enter_context(local_pool(self.jobs))
                loaded = [loader.backend(self.watcher.say) for loader in loaders]
            self.backends = list(map(self._with_dialect, loaded))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _with_dialect(self, backend: Backend) -> Backend:
        imposed = self.dialect or backend.spec.option("dialect")
        return replace(backend, dialect=dialect_of(imposed)) if imposed else backend

    def run(
        self, plan: Plan, baseline: Baseline | None = None, gates: Mapping[str, Gate] | None = None
    ) -> Report:
        """If it cannot be finished, the report says so. `gates` names the only backends to run."""
        report = self._report("run", baseline)
        report.suites, report.profile, report.seed = list(plan.suites), plan.profile, plan.seed
        gates = gates or self._gates(baseline)
        checks = [
            Check(each, plan, gates[each.spec.text])
            for each in self.backends
            if each.spec.text in gates
        ]
        deadline = time.monotonic() + 60 * plan.minutes if plan.minutes else None
        with _noting_trouble(report):
            self._drive({check: check.rounds(deadline) for check in checks}, deadline)
        self._conclude(checks, report)
        if report.complete and len(checks) > 1:
            with _noting_trouble(report):
                self._cross_check(report)
        return report

    def replay(
        self,
        cases: Mapping[str, Sequence[Case]],
        baseline: Baseline | None = None,
        records: bool = False,
        earlier: Mapping[str, Sequence[Case]] | None = None,
    ) -> Report:
        """`cases` is by spec. `earlier` has, by label, the calls that a case needs first."""
        report, gates = self._report("replay", baseline), self._gates(baseline)
        report.results = []
        plan = Plan((), "quick", records=records)
        checks = [Check(backend, plan, gates[backend.spec.text]) for backend in self.backends]
        with _noting_trouble(report):
            self._drive({c: c.replay(cases[c.backend.spec.text], earlier or {}) for c in checks})
        self._conclude(checks, report)
        return report

    def _gates(self, baseline: Baseline | None) -> dict[str, Gate]:
        return {spec.text: baseline.gate_for(spec) if baseline else Gate() for spec in self.specs}

    def _report(self, command: str, baseline: Baseline | None) -> Report:
        return Report(
            poolcheck=__version__,
            platform=f"{platform.system()} {platform.machine()}",
            command=command,
            dialect=self.dialect.name if self.dialect else "",
            baseline=str(baseline.path) if baseline else "",
        )

    def _drive(
        self, rounds: dict[Check, Iterator[list[Step]]], deadline: float | None = None
    ) -> None:
        queue = _Queue(rounds, deadline)
        for done, ((check, step), result) in enumerate(self.pool.completed(queue), 1):
            step.take(result)
            queue.running[check] -= 1
            self.watcher.progress(done, queue.planned)

    def _conclude(self, checks: list[Check], report: Report) -> None:
        taken = {fault.id for check in checks for fault in check.gate.faults}
        self.revisions = [Conclusion(check, report, taken).revision for check in checks]
        report.findings.sort(key=importance)

    def _cross_check(self, report: Report) -> None:
        # A converter has the dialect of its source, so it can add no hazard of its own.
        quick = [backend for backend in self.backends if not backend.is_slow]
        failing = [f for f in report.findings if f.outcome == "fail" and f.case.cells < 4096]
        work = [
            Task(
                each.spec.text,
                partial(_opinions, [f.case for f in failing if f.backend != each.spec.text]),
                each,
            )
            for each in quick * (len(quick) > 1)
        ]
        found = dict(self.pool.completed(iter(work)))
        report.hazards = hazards.hazards({task.label: found[task.label][0] for task in work})
        for spec in (task.label for task in work):
            asked = [finding for finding in failing if finding.backend != spec]
            for finding, answer in zip(asked, found[spec][1], strict=True):
                finding.others |= {spec: answer} if answer else {}


class _Queue:
    """The backends take turns. It runs dry whenever all of them wait for steps that are running."""

    def __init__(self, rounds: dict[Check, Iterator[list[Step]]], deadline: float | None) -> None:
        self.rounds, self.deadline, self.planned = rounds, deadline, 0
        self.running = dict.fromkeys(rounds, 0)
        self._waiting = {check: deque[Step]() for check in rounds}
        self._turns = deque(rounds)

    def __iter__(self) -> _Queue:
        return self

    def __next__(self) -> Task:
        for _ in range(len(self._turns)):
            self._turns.rotate(-1)
            if step := self._next_of(check := self._turns[-1]):
                self.running[check] += 1
                return Task((check, step), step.run, check.backend)
        raise StopIteration

    def _next_of(self, check: Check) -> Step | None:
        waiting = self._waiting[check]
        while True:
            while not waiting:
                if self.running[check] or (steps := next(self.rounds[check], None)) is None:
                    return None
                waiting += steps
                self.planned += len(steps)
            step = waiting.popleft()
            if not (step.may_be_cut and self.deadline and time.monotonic() > self.deadline):
                return step
            check.steps_cut += 1


@contextmanager
def _noting_trouble(report: Report) -> Iterator[None]:
    """What has been judged is worth a report, whatever stops the run."""
    try:
        yield
    except KeyboardInterrupt:
        report.complete = False
    except UsageError as error:
        report.complete, report.error = False, str(error)


def importance(finding: Finding) -> tuple[object, ...]:
    severity = (*SEVERITIES, "").index(finding.severity)
    return finding.outcome != "fail", finding.known, severity, -finding.count


def _opinions(cases: list[Case], backend: Backend) -> tuple[Any, list[str]]:
    return hazards.probe(backend), evidence.answers_in_brief(backend, cases)


def _compile_oracles() -> None:
    """Here and once, not in every job."""
    expected(Case("avg", (1, 1, 1), kernel=(1,), gradient=True))
    expected(Case("global_max", (1, 1, 1), gradient=True))
    expected(Case("global_max", (1, 1, 1), dtype="int8"))
