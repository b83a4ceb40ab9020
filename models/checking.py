"""From a model's pools to a report in which each one is checked, or skipped with a reason."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from poolcheck import notation
from poolcheck.case import Case
from poolcheck.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.features import features
from poolcheck.models.against import Comparer
from poolcheck.models.asking import Asking, obstacle
from poolcheck.models.opinion import Opinion
from poolcheck.models.probes import Probe
from poolcheck.models.readers import Model, Size
from poolcheck.models.readers.pools import Pool
from poolcheck.models.runs import Runs
from poolcheck.models.sweep import Point, conclude, worth_running
from poolcheck.models.whole import WholeCheck
from poolcheck.report import OUTCOMES, Node, Report, ResultRow
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.baseline import Baseline
from poolcheck.runner.gate.decision import holding
from poolcheck.runner.runner import Runner

_TIMEOUTS_A_MODEL = 30  # To load and run a network, in the time allowed for one small case.
_FEWER = "Some nodes were run on fewer samples and channels than they have, for speed"
_UNRECORDED = ". The baseline has no record of this failure"


class ModelCheck:
    def __init__(
        self, runner: Runner, model: Model, meaning: Dialect, typed: Mapping[str, str]
    ) -> None:
        """`typed` has each spec as the user typed it, which is what a node's outcomes go by."""
        self.runner, self.model, self.meaning, self.typed = runner, model, meaning, typed
        self.asking = Asking(model.sizes, meaning)
        self._left_out: Mapping[str, str] = {}

    def report(
        self, baseline: Baseline | None, records: bool, shrinks: bool, strict: bool
    ) -> Report:
        """The gate and the findings come from replaying the witnesses by the model's meaning."""
        runner, points = self.runner, list[Point]()
        trouble: BaseException | None = None
        try:
            self.asking.ask(runner)
            points = self._points()
            self._run_whole(points)
        except (KeyboardInterrupt, UsageError) as error:
            trouble, points = error, points or self._points()
        conclude(points)
        runner.dialect = self.meaning
        runner.backends = [replace(each, dialect=self.meaning) for each in runner.backends]
        if trouble:
            report = runner.replay({spec: [] for spec in self.typed})
            report.complete, report.error = False, str(trouble)
        else:
            cases = {spec: self._witnesses(spec) for spec in self.typed}
            report = runner.replay(
                cases, baseline, records, only_these=True, shrinks=shrinks, strict=strict
            )
        self._fill(report, points)
        if baseline and not records:
            self._fail_unrecorded(baseline, points)
        return report

    def _fail_unrecorded(self, baseline: Baseline, points: list[Point]) -> None:
        """A node that passed has no pin, so a known fault's region would excuse any answer."""
        for backend in self.runner.backends:
            spec, gate = backend.spec.text, baseline.gate_for(backend.spec)
            for point in points:
                for pool, node in zip(point.size.model.pools, point.nodes, strict=False):
                    opinion = self._heard(pool).get(spec)
                    if not (opinion and opinion.kinds and opinion.witness):
                        continue
                    case = backend.asked(opinion.witness)
                    pin = gate.lock.cases.get(pins.digest_of([case]))
                    if holding(gate.faults, features(case)) and not (pin and pins.is_wrong(pin)):
                        node.fails = True
                        node.details[self.typed[spec]] += _UNRECORDED

    def _witnesses(self, spec: str) -> list[Case]:
        own = (each for (whose, _), each in self.asking.opinions.items() if whose == spec)
        return list(dict.fromkeys(each.witness for each in own if each.witness))

    def _heard(self, pool: Pool) -> dict[str, Opinion]:
        if not pool.case:
            return {}
        keys = ((spec, Probe(pool.case, pool.excerpt)) for spec in self.typed)
        return {key[0]: self.asking.opinions[key] for key in keys if key in self.asking.opinions}

    def _points(self) -> list[Point]:
        points = [
            Point(size, [self._node(pool, size) for pool in size.model.pools])
            for size in self.model.sizes
        ]
        comparer = Comparer(self.model) if self.model.source else None
        for point in points if comparer else ():
            nodes = dict(zip(map(id, point.size.model.pools), point.nodes, strict=True))
            for found in comparer.at(point.size) if comparer else ():
                if not (node := nodes.get(id(pool := found.pool))):
                    node = Node(f"{pool.name} (source)", pool.op_type, list(pool.input_shape))
                    node.sizes = point.size.sizes
                    point.nodes.append(node)
                point.comparisons.append((node, found))
        return points

    def _node(self, pool: Pool, size: Size) -> Node:
        node = Node(pool.name, pool.op_type, list(pool.input_shape), sizes=size.sizes)
        if why := obstacle(pool, self.meaning):
            node.status, node.reason = "skipped", why
            return node
        heard = {self.typed[spec]: each for spec, each in self._heard(pool).items()}
        node.outcomes = {spec: each.outcome for spec, each in heard.items()}
        node.details = {spec: each.detail for spec, each in heard.items() if each.detail}
        node.advice = list(dict.fromkeys(each.advice for each in heard.values() if each.advice))
        notes = dict.fromkeys([pool.reason, *(each.note for each in heard.values())])
        node.reason = "; ".join(filter(None, notes))
        if all(each.outcome == "unsupported" for each in heard.values()):
            why = "; ".join(f"on {spec}, {each.detail}" for spec, each in heard.items())
            node.status = "skipped"
            node.reason = f"no backend computes it: {why}" if why else "the run ended before it"
        return node

    def _run_whole(self, points: list[Point]) -> None:
        specs = {self.typed[each.spec.text]: each.spec for each in self.runner.backends}
        with Runs(self.model, _TIMEOUTS_A_MODEL * self.runner.timeout) as runs:
            check = WholeCheck(self.model, specs, runs)
            self._left_out = check.left_out
            chosen = worth_running(points)
            # Only at its own size can a static source be run, so that one is run in any case.
            if (anchor := self.model.anchor) and not any(point.size.aligned for point in points):
                points.append(extra := Point(anchor))
                extra.whole, extra.agreement = check.beside_the_source(anchor)
            for done, point in enumerate(chosen, 1):
                point.whole, point.agreement = check.at(point.size)
                self.runner.watcher.progress(done, len(chosen))

    def _fill(self, report: Report, points: list[Point]) -> None:
        replayed = {(row.backend, row.name): row.outcome for row in report.results or ()}
        report.command, report.results = "model", []
        report.nodes = [node for point in points for node in point.nodes]
        report.whole = [point.whole for point in points if point.whole]
        for backend in report.backends:
            backend.counts, backend.matrix = dict.fromkeys(OUTCOMES, 0), {}
            backend.unsupported, backend.coverage, backend.with_output = {}, {}, 0
            if backend.spec in self.asking.thinned:
                backend.notes.append(_FEWER)
            if why := self._left_out.get(self.typed[backend.spec]):
                backend.notes.append(f"It gets each pool, but not the whole model: {why}")
        first, last = self.model.sizes[0].sizes, self.model.sizes[-1].sizes
        for point in points:
            where = [f"{n}={size}" for n, size in point.size.sizes.items() if first[n] != last[n]]
            for pool, node in zip(point.size.model.pools, point.nodes, strict=False):
                for spec, opinion in self._heard(pool).items():
                    assert pool.case
                    _count(report, spec, " ".join([pool.name, *where]), pool.case, opinion)
                    # A wrong answer counts though it was seen only once.
                    again = opinion.witness and replayed.get((spec, opinion.witness.name))
                    if opinion.kinds and report.complete and again != "fail":
                        node.fails = True
                        node.details[self.typed[spec]] += ", but not when it was run again"


def _count(report: Report, spec: str, name: str, case: Case, opinion: Opinion) -> None:
    assert report.results is not None
    outcome, summary = opinion.outcome.replace("differs", "fail"), report.backend(spec)
    report.results.append(ResultRow(name, spec, outcome, list(opinion.kinds), opinion.detail))
    summary.counts[outcome] += 1
    summary.matrix.setdefault(notation.op_and_rank(case), dict.fromkeys(OUTCOMES, 0))[outcome] += 1
    if outcome == "unsupported":
        summary.unsupported[opinion.detail] = summary.unsupported.get(opinion.detail, 0) + 1
    else:
        summary.with_output += 1


def why_no_verdict(report: Report, allow_skipped: bool, all_are_targets: bool) -> str:
    """Why a run that found no difference is no all-clear, or "" if it is one."""
    nodes = report.nodes or []
    gaps = []
    for node in (*nodes, *(report.whole or ())):
        where = "".join(f" {name}={size}" for name, size in node.sizes.items())
        what = f"{node.name!r}{' at' if where else ''}{where}"
        if node.status == "skipped":
            gaps.append((node, f"{what}: {node.reason}"))
        elif all_are_targets:
            lacking = (spec for spec, said in node.outcomes.items() if said == "unsupported")
            gaps += [(node, f"{what} on {spec}: {node.details[spec]}") for spec in lacking]
    if all(node.status == "skipped" for node in nodes):
        return f"no pooling node could be checked. {gaps[0][1] if gaps else ''}"
    for backend in report.backends if all_are_targets else ():
        if backend.unsupported and not backend.judged:
            return f"nothing was judged on {backend.spec}: {', '.join(backend.unsupported)}"
    if not gaps or allow_skipped:
        return ""
    others = len({node.name for node, _ in gaps}) - 1
    more = f" So with {others} more." if others else ""
    return f"could not check {gaps[0][1].rstrip('.')}.{more} --allow-skipped accepts that"
