"""The runs of the whole model at one size, as evidence. Nothing here decides a verdict."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from poolcheck.adapters.spec import Spec
from poolcheck.models import routes
from poolcheck.models.against import Comparison
from poolcheck.models.agreement import Agreement, Comparer, combined
from poolcheck.models.engines import Ran
from poolcheck.models.engines.engine import Job
from poolcheck.models.pool_gaps import PoolGap, pool_gap
from poolcheck.models.readers.pools import PoolNode, Snapshot
from poolcheck.models.reading import File, Model, Size
from poolcheck.models.runs import Runs, Side
from poolcheck.models.samples import has_flags
from poolcheck.workers.wire import unpack

_LACKS_AN_OP = re.compile("Could not find an implementation|not a registered function/op|custom op")


class RunEvidence(NamedTuple):
    cannot_run: str = ""  # Why the model itself does not run at this size.
    targets: Mapping[str, Agreement] = {}  # Of each that reads the file, with the plainest run.
    reference: str = ""  # What the targets were compared with.
    outputs: Agreement | None = None  # The export's with the source's. None without a source.
    source_refuses: bool = False  # Whether the source was given this size, and did not run.
    both_ran: bool = False
    pools: Mapping[Comparison, PoolGap] = {}  # Where the runs give the outputs of both pools.
    unreached: frozenset[Comparison] = frozenset()


class WholeRuns:
    def __init__(self, model: Model, specs: Mapping[str, Spec], runs: Runs) -> None:
        """`specs` is by the name that a node's outcomes go by."""
        self.runs, file = runs, model.file
        self.targets = {
            name: Side(Job(spec, file.path), file, routes.bits(spec, file))
            for name, spec in specs.items()
            if not routes.why_only_pools(spec, model)
        }
        # Each list has the ways to run one file, the most informative first.
        self.own, self.source = _ways(file, ()), list[Side]()
        if model.source:
            sizes = [*model.sizes, *filter(None, [model.source_size])]
            self.own = _ways(file, (size.model for size in sizes))
            is_static = not all(size.source_fits for size in sizes)
            ways = _ways(model.source, (size.source for size in sizes), is_static)
            self.source = [side._replace(is_source=True) for side in ways]

    def at(self, size: Size, comparisons: Sequence[Comparison], with_targets: bool) -> RunEvidence:
        if size.model.undefined:
            return RunEvidence(size.model.undefined)
        self.runs.go_to(size)
        home = self._running(self.own)
        readers = [side for side in self.targets.values() if not routes.converts(side.job.spec)]
        own = home or self._running(readers)
        stopped = None if home else self.runs.ran(self.own[-1])
        found, source = RunEvidence(), None
        if not own and stopped and (size.model.stops or not _says_nothing(stopped)):
            found = found._replace(cannot_run=_failure(self.own[-1].job.spec.name, stopped))
        if self.source and size.source and not size.refusal and not size.source.undefined:
            source = self._running(self.source)
            found = self._beside_the_source(found, source, own, comparisons)
        elif self.source:
            why = size.refusal or (size.source.undefined if size.source else "")
            found = found._replace(outputs=Agreement("unproven", f"in the source, {why}"))
        reference = home or (source if size.source_fits else None)
        targets = self.targets.items() if with_targets else ()
        return found._replace(
            targets={name: self._on(target, reference) for name, target in targets},
            reference=_described(reference) if reference else "",
        )

    def _running(self, ways: Iterable[Side]) -> Side | None:
        return next((side for side in ways if not self.runs.ran(side).stopped), None)

    def _beside_the_source(
        self, found: RunEvidence, source: Side | None, own: Side | None, pairs: Sequence[Comparison]
    ) -> RunEvidence:
        if not source or not own:
            sides = source or self.source[-1], own or self.own[-1]
            said = self._one_sided(*sides, 0) or Agreement("unproven", "neither model runs")
            refuses = not source and not _says_nothing(self.runs.ran(sides[0]))
            return found._replace(outputs=said, source_refuses=refuses and bool(own))
        comparer = Comparer(self.runs, source, own)
        agreement, samples = self._compared(comparer, range(len(self.runs.samples)))
        gaps, unreached = {}, set()
        for pair in pairs:
            reaching = [n for n in samples if self._reached(own, pair.pool, n)]
            if not any(self._reached(source, pair.source, n) for n in reaching):
                unreached.add(pair)
            elif pair.pool and pair.source:
                gaps[pair] = pool_gap(comparer, samples, pair.pool, pair.source)
        seen = {pair: gap for pair, gap in gaps.items() if gap}
        return found._replace(
            outputs=agreement, both_ran=True, pools=seen, unreached=frozenset(unreached)
        )

    def _reached(self, side: Side, pool: PoolNode | None, sample: int) -> bool:
        if not pool or not pool.is_conditional:
            return True
        tapped = self.runs.ran(side, sample).tapped.get(pool.tensors[1]) if pool.tensors else None
        # Of a tensor in a subgraph, an engine may give only the number of its cells.
        return tapped is not None and bool(tapped[0] or unpack(tapped))

    def _compared(self, comparer: Comparer, samples: Iterable[int]) -> tuple[Agreement, list[int]]:
        """With the samples on which both sides ran. They both run on the first."""
        found, both_ran = [], []
        for sample in samples:
            if not any(
                self.runs.ran(side, sample).stopped for side in (comparer.right, comparer.other)
            ):
                found.append(comparer.outputs(sample))
                both_ran.append(sample)
            elif said := self._one_sided(comparer.right, comparer.other, sample):
                found.append(said)
            elif not self.runs.is_noise:  # A model may rightly refuse some noise.
                found.append(Agreement("unproven", "neither runs on one of the inputs"))
        silent = frozenset.intersection(*(each.silent for each in found))
        if silent and comparer.right.is_source:
            why = f"the output {min(silent)!r} is empty, 0 or NaN on every input. Give an --input"
            return combined([*found, Agreement("unproven", why)]), both_ran
        if self.runs.takes_the_best and len(both_ran) == len(found):
            found = [min(found, key=lambda each: (each.result != "same", each.share))]
        return combined(found), both_ran

    def _one_sided(self, right: Side, other: Side, sample: int) -> Agreement | None:
        """What it shows that a side has not run. None if both refuse."""
        want, got = self.runs.ran(right, sample), self.runs.ran(other, sample)
        if want.stopped and (_says_nothing(want) or want.stopped == "load"):
            return Agreement("unproven", f"{_described(right)} is not run: {want.error}")
        if got.stopped and _says_nothing(got):
            return Agreement("unproven", _failure(other.job.spec.name, got))
        if not want.stopped:
            return Agreement(
                "differs", f"{_described(right)} runs, but {_failure(other.job.spec.name, got)}"
            )
        if not got.stopped:
            return Agreement("differs", f"it runs, but not {_described(right)}: {want.error}")
        return None

    def _on(self, target: Side, reference: Side | None) -> Agreement:
        if (ran := self.runs.ran(target)).stopped:
            is_at_fault = reference and ran.stopped != "untold"
            return Agreement("differs" if is_at_fault else "unproven", _failure("it", ran))
        if not reference:
            return self._one_sided(self.own[-1], target, 0) or Agreement("unproven", "")
        is_same_library = reference.job.spec.identity == target.job.spec.identity
        if is_same_library and not reference.is_source and not reference.job.taps:
            return Agreement("same", "it runs, and is the library whose own format this is")
        needs_all = self.runs.size.given or has_flags(target.file.ports)
        samples = range(len(self.runs.samples)) if needs_all else [0]
        return self._compared(Comparer(self.runs, reference, target), samples)[0]


def _ways(
    file: File, snapshots: Iterable[Snapshot | None], at_any_size: bool = False
) -> list[Side]:
    """With the pools' tensors tapped, and else as it is, so that our tapping is never blamed."""
    pools = (pool for each in snapshots if each for pool in each.pools)
    taps = tuple(dict.fromkeys(name for pool in pools for name in pool.tensors))
    plain = Job(routes.home_spec(file), file.path)
    jobs = dict.fromkeys([plain._replace(taps=taps, at_any_size=at_any_size), plain])
    return [Side(job, file, file.bits) for job in jobs]


def _says_nothing(stopped: Ran) -> bool:
    """Whether the library or poolcheck lacks something, so that the model is not at fault."""
    return stopped.stopped == "untold" or bool(_LACKS_AN_OP.search(stopped.error))


def _described(side: Side) -> str:
    return "the source" if side.is_source else f"the file on {side.job.spec.text}"


def _failure(subject: str, ran: Ran) -> str:
    verbs = {"load": "does not load the model", "run": "does not run the model at this size"}
    return f"{subject} {verbs.get(ran.stopped, 'was not run')}: {ran.error}"
