"""Pytest items for a run: one for each backend, op and rank, and one for each known fault."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.errors import UsageError
from poolcheck.findings.notation import describe, why
from poolcheck.findings.report import Report
from poolcheck.ops import DEFAULT_OPS, OPS, VARIANTS
from poolcheck.runner.gate.baseline import Record, read_baseline
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner

_ROOT = "poolcheck"
_Test = Callable[[Report], None]


class Collection:
    """Each backend has one whole run, as on the command line. Its items read the report."""

    def __init__(self, config: pytest.Config) -> None:
        options, file = config.option, config.option.poolcheck_baseline
        self.plan = Plan(
            profile=options.poolcheck_profile,
            seed=options.poolcheck_seed,
            strict=options.poolcheck_strict,
        )
        try:
            self.specs = [parse_spec(text) for text in dict.fromkeys(options.poolcheck_backend)]
            self.known = read_baseline(Path(file)) if file else None
            self.plan.check()
        except UsageError as error:
            raise pytest.UsageError(f"poolcheck: {error}") from None
        self._reports: dict[Spec, Report | UsageError] = {}
        # pytest would look for a file of that name.
        self._chosen = [text for text in config.args if text.partition("::")[:2] == (_ROOT, "::")]
        config.args[:] = [text for text in config.args if text not in self._chosen]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(collector, pytest.Session):
            own = _Collector.from_parent(collector, name=_ROOT, nodeid=_ROOT, collection=self)
            report.result.append(own)
        return report

    def chosen(self, tests: dict[str, Any]) -> list[str]:
        names = [text.partition("::")[2] for text in self._chosen]
        if missing := [name for name in names if name not in tests]:
            raise pytest.Collector.CollectError(f"there is no test {_ROOT}::{missing[0]}")
        return names or list(tests)

    def tests(self, spec: Spec) -> Iterator[tuple[str, _Test]]:
        record = self.known.record_for(spec) if self.known else Record()
        for op in self._ops(spec, record):
            for rank in 1, 2, 3:
                yield f"{spec.text}-{op}-{rank}d", partial(_test_op, op, rank)
        for fault in record.faults:
            yield fault.id, partial(_test_known_fault, fault.id)

    def _ops(self, spec: Spec, record: Record) -> list[str]:
        """All in which a case can fail: those that are offered now, and those that were."""
        ops = {*DEFAULT_OPS, *(fault.witness.op for fault in record.faults)}
        for block, *_ in (part for task in record.lock.tasks for part in task.parts):
            ops |= {block.variant.op} if block.variant else {case.op for case in block.listed}
        with suppress(UsageError):  # Each of its tests will say so.
            if spec.runs_users_code:  # What that offers is known only once it is loaded.
                with Runner([spec]) as runner:
                    space = runner.backends[0].space
            else:
                space = spec.adapter().offer()
            ops |= {variant.op for variant in space.variants}
        return [op for op in OPS if op in ops]

    def report(self, spec: Spec, item: pytest.Item) -> Report:
        if spec not in self._reports:
            try:
                with Runner([spec]) as runner:
                    self._reports[spec] = first = runner.run(self.plan, self.known)
                if first.backends and first.backends[0].gating:
                    item.warn(pytest.PytestWarning(". ".join(first.backends[0].notes)))
            except UsageError as error:
                self._reports[spec] = error
        report = self._reports[spec]
        if isinstance(report, UsageError) or report.trouble:
            pytest.fail(str(getattr(report, "trouble", report)), pytrace=False)
        if not report.complete:
            raise KeyboardInterrupt
        return report


def _test_op(op: str, rank: int, report: Report) -> None:
    (backend,) = report.backends
    places = {f"{name} {rank}D" for name, variant in VARIANTS.items() if variant.op == op}
    new = [f for f in report.findings if f.fails_gate and places.intersection(f.seen_in)]
    if new:
        pytest.fail("\n\n".join(describe(f, backend.title) for f in new), pytrace=False)
    counts = [backend.matrix[place] for place in places if place in backend.matrix]
    if not any(sum(each.values()) > each["unsupported"] for each in counts):
        pytest.skip(f"unsupported: {next(iter(backend.unsupported), 'no cases')}")


def _test_known_fault(id_: str, report: Report) -> None:
    finding = next(f for f in (*report.findings, *report.fixed, *report.untested) if f.id == id_)
    is_fixed = finding in report.fixed
    if report.strict and (is_fixed or finding.mended):
        pytest.fail(f"{id_} now passes, wholly or in part: update the baseline", pytrace=False)
    if not is_fixed:
        pytest.xfail(f"known: {finding.reason or why(finding)}")
    warnings.warn(
        pytest.PytestWarning(f"{id_} is fixed: take it out of the baseline"), stacklevel=1
    )


class _Collector(pytest.Collector):
    def __init__(self, *, collection: Collection, **node: Any) -> None:
        super().__init__(**node)
        self.collection = collection

    def collect(self) -> Iterator[pytest.Item]:
        own = self.collection
        tests = {name: (spec, test) for spec in own.specs for name, test in own.tests(spec)}
        for name in own.chosen(tests):
            yield _Item.from_parent(self, name=name, collection=own, subject=tests[name])


class _Item(pytest.Item):
    def __init__(self, *, collection: Collection, subject: tuple[Spec, _Test], **node: Any) -> None:
        super().__init__(**node)
        self.collection, self.subject = collection, subject

    def runtest(self) -> None:
        spec, test = self.subject
        test(self.collection.report(spec, self))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"poolcheck {self.name}"
