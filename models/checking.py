"""From a model's pools to a report in which each one is checked, or skipped with a reason."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from poolcheck import notation
from poolcheck.case import Case
from poolcheck.dialect import dialect_of
from poolcheck.errors import UsageError
from poolcheck.models.against import compared
from poolcheck.models.opinion import Opinion, opinions
from poolcheck.models.probes import Probe, thinned
from poolcheck.models.readers import Model, Size
from poolcheck.models.readers.pools import MOST_CELLS, Pool
from poolcheck.report import OUTCOMES, Hazard, Node, Report, ResultRow
from poolcheck.runner.executors import Step
from poolcheck.runner.gate.baseline import Baseline
from poolcheck.runner.runner import Runner
from poolcheck.validity import invalidity
from poolcheck.workers.backend import Backend

# In cells: of all that a backend gets at their real shapes, and of one case past that.
_MOST_IN_ALL, _THIN = 2**25, 2**19
_MOST_IN_A_TASK, _MOST_NODES_A_TASK = 2**21, 48
# It computes each window in Python, and has no vector path that a channel count could choose.
_BY_THE_WINDOW = {"onnx-reference": 2**11}


class ModelCheck:
    def __init__(self, runner: Runner, model: Model) -> None:
        self.runner, self.model, self.meaning = runner, model, dialect_of(model.dialect)
        self.opinions: dict[tuple[str, Probe], Opinion] = {}
        self._thinned: set[str] = set()

    def report(self, baseline: Baseline | None, records: bool) -> Report:
        """The gate, the shrinking and the findings are those of a replay of the witnesses."""
        trouble: BaseException | None = None
        try:
            self._ask()
        except (KeyboardInterrupt, UsageError) as error:
            trouble = error
        cases = {backend.spec.text: self._witnesses(backend) for backend in self.runner.backends}
        if trouble:
            report = self.runner.replay({spec: [] for spec in cases})
            report.complete, report.error = False, str(trouble)
        else:
            report = self.runner.replay(cases, baseline, records, only_these=True)
        report.command, report.results, report.nodes = "model", [], []
        for backend in report.backends:
            backend.counts, backend.matrix = dict.fromkeys(OUTCOMES, 0), {}
            backend.unsupported, backend.coverage, backend.with_output = {}, {}, 0
            fewer = "Some nodes were run on fewer samples and channels than they have, for speed"
            backend.notes += [fewer] * (backend.spec in self._thinned)
        for size in self.model.sizes:
            self._add(size, report)
        return report

    def _nodes(self, sizes: Sequence[Size]) -> dict[Probe, None]:
        pools = (pool for size in sizes for pool in size.model.pools)
        return {Probe(p.case, p.excerpt): None for p in pools if p.case and not self._obstacle(p)}

    def _obstacle(self, pool: Pool) -> str:
        if not pool.case or not pool.input_shape:
            return pool.reason
        reason = invalidity(pool.case, self.meaning)
        return f"it has no defined answer: {reason}" * bool(reason)

    def _ask(self) -> None:
        tasks = [task for backend in self.runner.backends for task in self._tasks(backend)]
        for done, ((spec, nodes), found) in enumerate(self.runner.pool.completed(iter(tasks)), 1):
            self.opinions |= {(spec, node): one for node, one in zip(nodes, found, strict=True)}
            self.runner.watcher.progress(done, len(tasks))

    def _tasks(self, backend: Backend) -> Iterator[Step]:
        """The ends of a sweep keep their real shapes, and so do the other sizes of a short one."""
        sizes, spec = self.model.sizes, backend.spec
        nodes, ends = self._nodes(sizes), self._nodes([sizes[0], sizes[-1]])
        is_long = sum(node.case.cells for node in nodes) > _MOST_IN_ALL
        batch: dict[Probe, Probe] = {}
        for number, node in enumerate(nodes, 1):
            most = _THIN if is_long and node not in ends else MOST_CELLS
            case = thinned(node.case, _BY_THE_WINDOW.get(spec.name, most))
            self._thinned |= {spec.text} if case != node.case else set()
            batch[node] = node._replace(case=case)
            is_full = sum(each.case.cells for each in batch.values()) > _MOST_IN_A_TASK
            if is_full or len(batch) == _MOST_NODES_A_TASK or number == len(nodes):
                work = partial(opinions, list(batch.values()), self.meaning)
                yield Step((spec.text, list(batch)), work, backend)
                batch = {}

    def _witnesses(self, backend: Backend) -> list[Case]:
        own = (each for (spec, _), each in self.opinions.items() if spec == backend.spec.text)
        return list(dict.fromkeys(each.witness for each in own if each.witness))

    def _add(self, size: Size, report: Report) -> None:
        assert report.nodes is not None
        nodes = {id(pool): self._node(pool, size, report) for pool in size.model.pools}
        report.nodes += nodes.values()
        if not size.source:
            return
        for pool, changed, advice, doubt in compared(
            size, self.meaning, dialect_of(self.model.source_dialect)
        ):
            if not (node := nodes.get(id(pool))):
                node = Node(f"{pool.name} (source)", pool.op_type, list(pool.input_shape))
                node.sizes = size.sizes
                report.nodes.append(node)
            node.changed = changed
            node.advice += [advice] * bool(advice)
            if doubt and node.status == "checked":
                node.status, node.reason = "skipped", f"it cannot be compared: {doubt}"

    def _node(self, pool: Pool, size: Size, report: Report) -> Node:
        node = Node(pool.name, pool.op_type, list(pool.input_shape), sizes=size.sizes)
        if not pool.case or self._obstacle(pool):
            node.status, node.reason = "skipped", self._obstacle(pool)
            return node
        keys = {each.spec: (each.spec, Probe(pool.case, pool.excerpt)) for each in report.backends}
        heard = {spec: self.opinions[key] for spec, key in keys.items() if key in self.opinions}
        node.outcomes = {spec: each.outcome for spec, each in heard.items()}
        node.details = {spec: each.detail for spec, each in heard.items() if each.detail}
        node.advice = list(dict.fromkeys(each.advice for each in heard.values() if each.advice))
        notes = dict.fromkeys([pool.reason, *(each.note for each in heard.values())])
        node.reason = "; ".join(filter(None, notes))
        if not any(each.has_answer for each in heard.values()):
            why = "; ".join(f"on {spec}, {each.detail}" for spec, each in heard.items())
            node.status = "skipped"
            node.reason = f"no backend computes it: {why}" if why else "the run ended before it"
        swept = (
            n for n in size.sizes if self.model.sizes[0].sizes[n] != self.model.sizes[-1].sizes[n]
        )
        name = " ".join([pool.name, *(f"{n}={size.sizes[n]}" for n in swept)])
        _count(report, pool.case.replace(label=name), heard)
        return node


def _count(report: Report, case: Case, heard: Mapping[str, Opinion]) -> None:
    assert report.results is not None
    for spec, opinion in heard.items():
        # The backend keeps its own dialect, and that is what an outcome says.
        kept = "unspecified" if opinion.witness else "pass"
        outcome, summary = opinion.outcome.replace("differs", kept), report.backend(spec)
        detail = "differs from the model: " * (opinion.outcome == "differs") + opinion.detail
        report.results.append(ResultRow(case.name, spec, outcome, list(opinion.kinds), detail))
        summary.counts[outcome] += 1
        summary.with_output += opinion.has_answer
        row = f"{case.op} {case.rank}D"
        summary.matrix.setdefault(row, dict.fromkeys(OUTCOMES, 0))[outcome] += 1
        if outcome == "unsupported":
            summary.unsupported[opinion.detail] = summary.unsupported.get(opinion.detail, 0) + 1
    differing = [f"on {spec}, {o.detail}" for spec, o in heard.items() if o.outcome == "differs"]
    if differing:
        answers = {
            s: o.answer for s, o in heard.items() if o.outcome not in ("fail", "unsupported")
        }
        shown = thinned(case, MOST_CELLS).replace(label=case.label)
        report.hazards.append(Hazard(f"{case.name}: {'; '.join(differing)}.", shown, answers))


def why_no_verdict(report: Report, strict: bool, all_are_targets: bool) -> str:
    """Why the run cannot be an all-clear, or "" if it can."""
    nodes = report.nodes or []
    skipped = [node for node in nodes if node.status == "skipped"]
    first = f"{skipped[0].name!r}: {skipped[0].reason}" if skipped else ""
    if skipped and strict:
        count = notation.counted(len({node.name for node in skipped}), "pooling node")
        return f"--strict: {count} skipped, such as {first}"
    if report.failed:
        return ""
    if len(skipped) == len(nodes):
        return f"no pooling node could be checked. {first}"
    for backend in report.backends:
        if all_are_targets and not backend.judged:
            return f"nothing was judged on {backend.spec}: {', '.join(backend.unsupported)}"
        shown = any(f.backend == backend.spec and f.outcome == "fail" for f in report.findings)
        if backend.counts["fail"] and not shown:
            return f"a node failed on {backend.spec}, but not when it was run again"
    return ""
