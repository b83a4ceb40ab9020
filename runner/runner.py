"""The one runner behind the command line, the Python API and pytest."""

from __future__ import annotations

import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from poolcheck import __version__
from poolcheck.adapters.spec import Spec
from poolcheck.cases.case import Case
from poolcheck.compiling import on_first_compile
from poolcheck.dialects.dialect import Dialect, DialectLike, dialect_of
from poolcheck.errors import UsageError
from poolcheck.findings.report import SEVERITIES, Finding, Report
from poolcheck.oracles import expected
from poolcheck.runner.cluster import dask_jobs, described
from poolcheck.runner.conclusion import Conclusion
from poolcheck.runner.executors import local_jobs
from poolcheck.runner.gate.baseline import Baseline, Record
from poolcheck.runner.gate.conditions import check_conditions, check_is_recorded
from poolcheck.runner.gate.update import Revision
from poolcheck.runner.hazards import cross_check
from poolcheck.runner.plan import Plan
from poolcheck.runner.progress import Meter, Watcher
from poolcheck.runner.revision import revision_of
from poolcheck.runner.run import BackendRun
from poolcheck.runner.schedule import Replayed
from poolcheck.workers.backend import Backend, Loader

DEFAULT_TIMEOUT = 10.0
_LOOK_EVERY = 0.25  # In seconds. On Windows, Ctrl-C ends no wait that has no limit.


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
        self._job_count, self.scheduler, self.timeout = jobs, scheduler, timeout
        self.watcher = watcher or Watcher()
        self._started = time.time()
        self.revisions: list[Revision] = []  # What the last run would change in the baseline.

    def __enter__(self) -> Runner:
        with ExitStack() as stack:
            if self.scheduler:
                self.jobs = stack.enter_context(dask_jobs(self.scheduler))
                loaded = [described(self.jobs, spec, self.timeout) for spec in self.specs]
            else:
                loaders = []
                for spec in self.specs:
                    loaders.append(Loader(spec, self.timeout))
                    stack.callback(loaders[-1].stop)
                with on_first_compile(lambda: self.watcher.say("Compiling the oracles, once.")):
                    _compile_oracles()
                self.jobs = stack.enter_context(local_jobs(self._job_count))
                loaded = [loader.backend(self.watcher.say) for loader in loaders]
            for spec in self._further:
                loaded += self._if_loadable(spec, stack)
            self.backends = list(map(self._with_dialect, loaded))
            self._stack = stack.pop_all()
        return self

    def _if_loadable(self, spec: Spec, stack: ExitStack) -> list[Backend]:
        try:
            if self.scheduler:
                backend = described(self.jobs, spec, self.timeout)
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
        self,
        plan: Plan,
        baseline: Baseline | None = None,
        records: Mapping[str, Record] | None = None,
    ) -> Report:
        """If the run cannot be finished, the report says so.

        `records` is for a comparison. It names the only backends to run, each with what it is held
        against in place of the baseline.
        """
        report = self._run(Report(command="run"), plan, baseline, records, {})
        if report.complete and len(report.backends) > 1 and not plan.minutes and not report.error:
            with self._noting_trouble(report):
                cross_check(report, self.backends, self.jobs)
        return report

    def replay(
        self,
        cases: Mapping[str, Sequence[Replayed]],
        plan: Plan,
        baseline: Baseline | None = None,
        dialect: Dialect | None = None,
    ) -> Report:
        """`cases` is by spec. Unless they are a model's, the baseline's pinned cases run too.

        A `dialect` is imposed on every backend from here on.
        """
        if dialect:
            self.dialect = dialect
            self.backends = list(map(self._with_dialect, self.backends))
        plan = replace(plan, suites=(), profile="quick", runs_every_pin=not plan.of_a_model)
        return self._run(Report(command="replay", results=[]), plan, baseline, None, cases)

    def _run(
        self,
        report: Report,
        plan: Plan,
        baseline: Baseline | None,
        records: Mapping[str, Record] | None,
        replayed: Mapping[str, Sequence[Replayed]],
    ) -> Report:
        runs = []
        for backend in self.backends:
            if records is None:
                record = baseline.record_for(backend.spec) if baseline else Record()
            elif backend.spec.text in records:
                record = records[backend.spec.text]
            else:
                continue
            runs.append(
                BackendRun(backend, plan.after(record.lock), record, self.jobs, self._started)
            )
        self._describe(report, runs[0], baseline)
        self.revisions = []
        if baseline and records is None:
            try:
                for run in runs:
                    _check_record(baseline, run)
            except UsageError as error:
                return replace(report, error=str(error))
        with self._noting_trouble(report):
            self._run_side_by_side(runs, replayed)
        taken = {fault.id for run in runs for fault in run.record.faults}
        conclusions = [Conclusion(run, report, taken) for run in runs]
        if plan.is_update:
            self.revisions = list(map(revision_of, conclusions))
        report.findings.sort(key=importance)
        self._started = time.time()
        return report

    def _describe(self, report: Report, run: BackendRun, baseline: Baseline | None) -> None:
        plan = run.plan
        report.poolcheck, report.platform = __version__, f"{platform.system()} {platform.machine()}"
        report.dialect = self.dialect.name if self.dialect else ""
        report.baseline, report.strict = str(baseline.path) if baseline else "", plan.strict
        if report.command == "run":
            hunted = filter(run.schedule.hunts, plan.suite_names)
            recorded = (task.suite for task in run.schedule.recorded)
            report.suites = list(dict.fromkeys([*hunted, *recorded]))
            report.profile, report.seed = plan.profile, plan.seed or 0

    def _run_side_by_side(
        self, runs: list[BackendRun], replayed: Mapping[str, Sequence[Replayed]]
    ) -> None:
        """The threads only wait for the jobs, so the backends overlap on the cores."""
        meter = Meter(runs, self.jobs, self.watcher)
        with ThreadPoolExecutor(len(runs)) as threads:
            running = {
                threads.submit(run.run, replayed.get(run.backend.spec.text, ())) for run in runs
            }
            try:
                while running:
                    done, running = wait(running, _LOOK_EVERY)
                    meter.tell_new_failures()
                    for future in done:
                        future.result()
            except BaseException:
                self.jobs.stop()  # The other runs then end, and keep what they have found.
                raise

    @contextmanager
    def _noting_trouble(self, report: Report) -> Iterator[None]:
        """What has been judged is worth a report, whatever stops the run."""
        try:
            yield
        except KeyboardInterrupt:
            report.complete = False
        except UsageError as error:
            report.complete, report.error = False, str(error)


def _check_record(baseline: Baseline, run: BackendRun) -> None:
    plan, lock = run.plan, run.record.lock
    if not plan.is_update:
        check_is_recorded(baseline, run.backend.spec)
        check_conditions(lock, run.backend, "record it again with --update-baseline")
    elif plan.keeps_answers or plan.is_narrowed or len(run.schedule.recorded) < len(lock.tasks):
        # Some of the old pins would stay, beside new ones that mean something else.
        check_conditions(lock, run.backend, "update it whole, and without --keep-answers")


def importance(finding: Finding) -> tuple[object, ...]:
    severity = (*SEVERITIES, "").index(finding.severity)
    return finding.outcome != "fail", finding.known, severity, -finding.count


def _compile_oracles() -> None:
    """Here and once, not in every job."""
    expected(Case("avg", (1, 1, 1), kernel=(1,), gradient=True))
    expected(Case("global_max", (1, 1, 1), gradient=True))
    expected(Case("global_max", (1, 1, 1), dtype="int8"))
