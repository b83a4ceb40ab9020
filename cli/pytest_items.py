"""One pytest item for each backend, op and rank."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.errors import UsageError, choose
from poolcheck.notation import describe
from poolcheck.ops import DEFAULT_OPS, OPS
from poolcheck.report import Report
from poolcheck.runner.baseline.read import read_baseline
from poolcheck.runner.runner import Plan, Runner
from poolcheck.suites.profiles import PROFILES


class Gate:
    """Runs an op of a backend when its first item asks, with one backend loaded at a time."""

    def __init__(self, config: pytest.Config) -> None:
        options = config.option
        try:
            self.specs = [parse_spec(text) for text in dict.fromkeys(options.poolcheck_backend)]
            self.profile = choose("profile", options.poolcheck_profile, PROFILES)
            self.known = (
                read_baseline(Path(options.poolcheck_baseline))
                if options.poolcheck_baseline
                else None
            )
        except UsageError as error:
            raise pytest.UsageError(f"poolcheck: {error}") from None
        self.seed = options.poolcheck_seed
        self._reports: dict[tuple[Spec, str], Report] = {}
        self._runner: Runner | None = None
        self._stack = ExitStack()
        config.add_cleanup(self._stack.close)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result.append(
                Conformance.from_parent(collector, name="poolcheck", nodeid="poolcheck", gate=self)
            )
        return report

    def _loaded(self, spec: Spec) -> Runner:
        if self._runner is None or self._runner.specs != [spec]:
            self._stack.close()
            self._runner = None
            self._runner = self._stack.enter_context(Runner([spec]))
        return self._runner

    def ops(self, spec: Spec) -> list[str]:
        """What a user's backend opts in to is known only once it is loaded."""
        try:
            is_known = spec.home and not spec.option("ops")
            space = spec.adapter().offer() if is_known else self._loaded(spec).backends[0].space
        except UsageError:  # Each of its tests will say so.
            return list(DEFAULT_OPS)
        offered = {variant.op for variant in space.variants}
        return [op for op in OPS if op in DEFAULT_OPS or op in offered]

    def report(self, spec: Spec, op: str) -> Report:
        if (spec, op) not in self._reports:
            report = self._loaded(spec).run(
                Plan(profile=self.profile, seed=self.seed, only_ops=[op]), self.known
            )
            if not report.complete:
                raise UsageError(report.error) if report.error else KeyboardInterrupt
            self._reports[spec, op] = report
        return self._reports[spec, op]


class Conformance(pytest.Collector):
    def __init__(self, *, gate: Gate, **node: Any) -> None:
        super().__init__(**node)
        self.gate = gate

    def collect(self) -> Iterator[pytest.Item]:
        for spec in self.gate.specs:
            for op in self.gate.ops(spec):
                for rank in 1, 2, 3:
                    name = f"{spec.text}-{op}-{rank}d"
                    yield Check.from_parent(
                        self, name=name, gate=self.gate, subject=(spec, op, rank)
                    )


class Check(pytest.Item):
    def __init__(self, *, gate: Gate, subject: tuple[Spec, str, int], **node: Any) -> None:
        super().__init__(**node)
        self.gate, self.subject = gate, subject

    def runtest(self) -> None:
        spec, op, rank = self.subject
        try:
            report = self.gate.report(spec, op)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        backend, place = report.backends[0], f"{op} {rank}D"
        for finding in report.fixed if rank == 1 else ():
            self.warn(pytest.PytestWarning(f"{finding.id} is fixed: take it out of the baseline"))
        failing = [f for f in report.findings if f.outcome == "fail" and place in f.seen_in]
        if new := [describe(finding, backend.title) for finding in failing if not finding.known]:
            pytest.fail("\n\n".join(new), pytrace=False)
        if failing:
            pytest.xfail("known: " + ", ".join(finding.reason or finding.id for finding in failing))
        if not any(
            count for name, count in backend.matrix.get(place, {}).items() if name != "unsupported"
        ):
            pytest.skip(f"unsupported: {next(iter(backend.unsupported), 'no cases')}")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"poolcheck {self.name}"
