"""Each distinct pool of a model, put to each backend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from poolcheck import geometry
from poolcheck.dialect import Dialect
from poolcheck.models.opinion import Opinion, opinions
from poolcheck.models.probes import Probe, thinned
from poolcheck.models.readers import Size
from poolcheck.models.readers.pools import MOST_CELLS, Pool
from poolcheck.runner.executors import Step
from poolcheck.runner.runner import Runner
from poolcheck.validity import invalidity
from poolcheck.workers.backend import Backend

# In cells: of all that a backend gets at their real shapes, and of one case past that.
_MOST_IN_ALL, _THIN = 2**25, 2**17
_MOST_IN_A_TASK, _MOST_NODES_A_TASK = 2**22, 96
# It computes each window in Python, and has no vector path that a channel count could choose.
_BY_THE_WINDOW = {"onnx-reference": 2**11}


def obstacle(pool: Pool, meaning: Dialect) -> str:
    """Why no backend can be asked about it."""
    if not pool.case or not pool.input_shape:
        return pool.reason
    if reason := invalidity(pool.case, meaning):
        return f"it has no defined answer: {reason}"
    if min(geometry.output_shape(pool.case, meaning)) < 1:
        return "its output is empty"
    return ""


class Asking:
    def __init__(self, sizes: Sequence[Size], meaning: Dialect) -> None:
        self.sizes, self.meaning = sizes, meaning
        self.opinions: dict[tuple[str, Probe], Opinion] = {}  # By spec and node.
        self.thinned: set[str] = set()  # The specs that got some node on fewer planes.

    def ask(self, runner: Runner) -> None:
        tasks = [task for backend in runner.backends for task in self._tasks(backend)]
        for done, ((spec, nodes), found) in enumerate(runner.pool.completed(iter(tasks)), 1):
            self.opinions |= {(spec, node): one for node, one in zip(nodes, found, strict=True)}
            runner.watcher.progress(done, len(tasks))

    def _nodes(self, sizes: Sequence[Size]) -> dict[Probe, None]:
        pools = (pool for size in sizes for pool in size.model.pools)
        return {
            Probe(p.case, p.excerpt): None
            for p in pools
            if p.case and not obstacle(p, self.meaning)
        }

    def _tasks(self, backend: Backend) -> Iterator[Step]:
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
                work = partial(opinions, list(batch.values()), self.meaning)
                yield Step((spec.text, list(batch)), work, backend)
                batch = {}
