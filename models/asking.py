"""Each distinct pool of a model, put to each backend. The failures then go through the gate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import Dialect
from poolcheck.findings.report import Report
from poolcheck.models.opinion import Opinion, opinions
from poolcheck.models.probes import Probe, thinned
from poolcheck.models.readers.pools import MOST_CELLS, PoolNode
from poolcheck.models.reading import Size
from poolcheck.runner.gate.baseline import Baseline
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner
from poolcheck.runner.schedule import Replayed
from poolcheck.workers.backend import Backend

# In cells: of all that a backend gets at their real shapes, and of one case past that.
_MOST_IN_ALL, _THIN = 2**25, 2**17
_MOST_IN_A_TASK, _MOST_NODES_A_TASK = 2**22, 96
# It computes each window in Python, and has no vector path that a channel count could choose.
_BY_THE_WINDOW = {"onnx-reference": 2**11}


def obstacle(pool: PoolNode, meaning: Dialect) -> str:
    """Why no backend can be asked about it."""
    if not pool.case or not pool.input_shape:
        return pool.reason
    if reason := invalidity(pool.case, meaning):
        return f"it has no defined answer: {reason}"
    if min(geometry.output_shape(pool.case, meaning)) < 1:
        return "its output is empty"
    return ""


def _probe(pool: PoolNode) -> Probe:
    assert pool.case
    return Probe(pool.case, pool.excerpt, drops_unit_axes=pool.drops_unit_axes)


class Asking:
    def __init__(self, runner: Runner, sizes: Sequence[Size], meaning: Dialect) -> None:
        self.runner, self.sizes, self.meaning = runner, sizes, meaning
        self._specs = [backend.spec.text for backend in runner.backends]
        self.opinions: dict[tuple[str, Probe], Opinion] = {}  # By spec and node.
        self.thinned: set[str] = set()  # The specs that got some node on fewer planes.

    def heard(self, pool: PoolNode) -> dict[str, Opinion]:
        """By spec."""
        keys = ((spec, _probe(pool)) for spec in self._specs if pool.case)
        return {key[0]: self.opinions[key] for key in keys if key in self.opinions}

    def ask(self) -> None:
        for backend in self.runner.backends:
            batches = list(self._batches(backend))
            works = [partial(opinions, list(batch.values()), self.meaning) for batch in batches]
            for done, (number, found) in enumerate(self.runner.jobs.each(works, backend), 1):
                said = zip(batches[number], found, strict=True)
                self.opinions |= {(backend.spec.text, node): opinion for node, opinion in said}
                self.runner.watcher.progress(done, len(batches))

    def gated(self, plan: Plan, baseline: Baseline | None) -> Report:
        """The findings, from replaying each witness by the model's meaning."""
        witnesses = {spec: dict[Case, None]() for spec in self._specs}
        for (spec, _), opinion in self.opinions.items():
            witnesses[spec] |= {opinion.witness: None} if opinion.witness else {}
        cases = {spec: list(map(Replayed, own)) for spec, own in witnesses.items()}
        report = self.runner.replay(cases, plan, baseline, self.meaning)
        failed = {(row.backend, row.name) for row in report.results or () if row.outcome == "fail"}
        for (spec, node), opinion in (
            self.opinions.items() if report.complete and not report.error else ()
        ):
            if opinion.kinds and opinion.witness and (spec, opinion.witness.name) not in failed:
                # A wrong answer counts though it was seen only once, and no finding stands for it.
                detail = f"{opinion.detail}, but not when it was run again"
                self.opinions[spec, node] = opinion._replace(detail=detail, is_unrepeated=True)
        return report

    def ungated(self) -> Report:
        """For a run that was cut short: the backends, and no finding."""
        nothing: dict[str, list[Replayed]] = {spec: [] for spec in self._specs}
        return self.runner.replay(nothing, Plan(of_a_model=True), None, self.meaning)

    def _nodes(self, sizes: Sequence[Size]) -> dict[Probe, None]:
        pools = (pool for size in sizes for pool in size.model.pools)
        return {_probe(p): None for p in pools if not obstacle(p, self.meaning)}

    def _batches(self, backend: Backend) -> Iterator[dict[Probe, Probe]]:
        """The ends of a sweep keep their real shapes, and so do the other sizes of a short one."""
        sizes, spec = self.sizes, backend.spec
        nodes, ends = self._nodes(sizes), self._nodes([sizes[0], sizes[-1]])
        is_long = sum(node.case.cells for node in nodes) > _MOST_IN_ALL
        batch: dict[Probe, Probe] = {}
        for number, node in enumerate(nodes, 1):
            most = _THIN if is_long and node not in ends else MOST_CELLS
            case = thinned(node.case, _BY_THE_WINDOW.get(spec.name, most))
            if case != node.case:
                self.thinned.add(spec.text)
            batch[node] = node._replace(case=case)
            is_full = sum(each.case.cells for each in batch.values()) > _MOST_IN_A_TASK
            if is_full or len(batch) == _MOST_NODES_A_TASK or number == len(nodes):
                yield batch
                batch = {}
