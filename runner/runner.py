"""The one runner behind the command line, the Python API and pytest."""

from __future__ import annotations

import platform
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from poolcheck import __version__
from poolcheck.adapters.spec import Spec
from poolcheck.case import Case
from poolcheck.compiling import on_first_compile
from poolcheck.dialect import DialectLike, dialect_of
from poolcheck.errors import UsageError
from poolcheck.oracles import expected
from poolcheck.report import SEVERITIES, Finding, Report
from poolcheck.runner.cluster import dask_pool, described
from poolcheck.runner.conclusion import Conclusion
from poolcheck.runner.executors import Step, local_pool
from poolcheck.runner.gate.baseline import Baseline, Gate
from poolcheck.runner.gate.update import Revision
from poolcheck.runner.hazards import cross_check
from poolcheck.runner.plan import Plan
from poolcheck.runner.progress import Meter, Watcher
from poolcheck.runner.revision import revision_of
from poolcheck.runner.run import BackendRun
from poolcheck.workers.backend import Backend, Loader

DEFAULT_TIMEOUT = 10.0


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
        further: Sequence[Spec] = (),
    ) -> None:
        """`further` backends run too, unless this machine cannot load them."""
        self._further = further
        self.specs = list({spec.text: spec for spec in specs}.values())
        self.dialect = dialect_of(dialect) if dialect else None
        self.jobs, self.scheduler, self.timeout = jobs, scheduler, timeout
        self.watcher = watcher or Watcher()
        self._started = time.time()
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
            for spec in self._further:
                loaded += self._if_loadable(spec, stack)
            self.backends = list(map(self._with_dialect, loaded))
            self._stack = stack.pop_all()
        return self

    def _if_loadable(self, spec: Spec, stack: ExitStack) -> list[Backend]:
        try:
            if self.scheduler:
                backend = described(self.pool, spec, self.timeout)
            else:
                stack.callback((loader := Loader(spec, self.timeout)).stop)
                backend = loader.backend(self.watcher.say)
        except UsageError as error:
            self.watcher.say(f"Left out: {error}")
            return []
        self.specs.append(spec)
        return [backend]

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _with_dialect(self, backend: Backend) -> Backend:
        imposed = self.dialect or backend.spec.option("dialect")
        return replace(backend, dialect=dialect_of(imposed)) if imposed else backend

    def run(
        self, plan: Plan, baseline: Baseline | None = None, gates: Mapping[str, Gate] | None = None
    ) -> Report:
        """If it cannot be finished, the report says so. `gates` names the only backends to run."""
        report = self._run(Report(command="run"), plan, baseline, gates, {})
        if report.complete and len(report.backends) > 1 and not plan.minutes:
            with _noting_trouble(report):
                cross_check(report, self.backends, self.pool)
        return report

    def replay(
        self,
        cases: Mapping[str, Sequence[Case]],
        baseline: Baseline | None = None,
        records: bool = False,
        earlier: Mapping[str, Sequence[Case]] | None = None,
        *,
        only_these: bool = False,
        shrinks: bool = True,
        strict: bool = False,
    ) -> Report:
        """`cases` is by spec. `earlier` has, by label, the calls that a finding needs first.

        The baseline's pinned cases run too, so that the status is that of `run`.
        """
        plan = Plan((), "quick", records=records, shrinks=shrinks, strict=strict)
        plan = replace(plan, runs_every_pin=not only_these)
        replayed = {
            spec: [(case, (earlier or {}).get(case.label)) for case in own]
            for spec, own in cases.items()
        }
        return self._run(Report(command="replay", results=[]), plan, baseline, None, replayed)

    def _run(
        self,
        report: Report,
        plan: Plan,
        baseline: Baseline | None,
        gates: Mapping[str, Gate] | None,
        replayed: Mapping[str, Sequence[tuple[Case, Sequence[Case] | None]]],
    ) -> Report:
        if baseline and not plan.records and not gates:
            baseline.check_names(self.specs)
        runs = []
        for backend in self.backends:
            gate = baseline.gate_for(backend.spec) if baseline else Gate()
            if gates is None or backend.spec.text in gates:
                gate = gates[backend.spec.text] if gates else gate
                own = replace(plan, profile=plan.profile or gate.lock.profile or "default")
                runs.append(BackendRun(backend, own, gate, self._started))
        self._describe(report, runs[0].plan, baseline)
        with _noting_trouble(report):
            self._drive({run: run.rounds(replayed.get(run.backend.spec.text, ())) for run in runs})
        taken = {fault.id for run in runs for fault in run.gate.faults}
        conclusions = [Conclusion(run, report, taken) for run in runs]
        self.revisions = [revision_of(each) for each in conclusions if plan.records]
        report.findings.sort(key=importance)
        self._started = time.time()
        return report

    def _describe(self, report: Report, plan: Plan, baseline: Baseline | None) -> None:
        report.poolcheck, report.platform = __version__, f"{platform.system()} {platform.machine()}"
        report.dialect = self.dialect.name if self.dialect else ""
        report.baseline, report.strict = str(baseline.path) if baseline else "", plan.strict
        if report.command == "run":
            report.suites, report.profile, report.seed = plan.suite_names, plan.profile, plan.seed

    def _drive(self, rounds: dict[BackendRun, Iterator[list[Step]]]) -> None:
        queue, meter = _Queue(rounds), Meter(list(rounds), self.pool, self.watcher)
        for (run, take), result in self.pool.completed(queue):
            take(result)
            queue.running[run] -= 1
            meter.tell_new_failures(run)
            if run.tally.is_interrupted:
                raise KeyboardInterrupt


class _Queue:
    """The backends take turns. It runs dry whenever all of them wait for steps that are running."""

    def __init__(self, rounds: dict[BackendRun, Iterator[list[Step]]]) -> None:
        self.rounds = rounds
        self.running = dict.fromkeys(rounds, 0)
        self._waiting = {run: deque[Step]() for run in rounds}
        self._turns = deque(rounds)

    def __iter__(self) -> _Queue:
        return self

    def __next__(self) -> Step:
        for _ in range(len(self._turns)):
            self._turns.rotate(-1)
            run = self._turns[-1]
            if not self._waiting[run] and not self.running[run]:
                self._waiting[run] += next(self.rounds[run], ())
            if self._waiting[run]:
                self.running[run] += 1
                step = self._waiting[run].popleft()
                return step._replace(label=(run, step.label))
        raise StopIteration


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


def _compile_oracles() -> None:
    """Here and once, not in every job."""
    expected(Case("avg", (1, 1, 1), kernel=(1,), gradient=True))
    expected(Case("global_max", (1, 1, 1), gradient=True))
    expected(Case("global_max", (1, 1, 1), dtype="int8"))
