"""The whole model on each target that reads it: it must load, run and give the source's outputs."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from poolcheck.adapters.spec import Spec
from poolcheck.models import routes
from poolcheck.models.engines import Job, Ran
from poolcheck.models.readers import Model, Size
from poolcheck.models.runs import Agreement, Runs, Side
from poolcheck.report import Node

NAME = "the whole model"
_LACKS_AN_OP = re.compile("Could not find an implementation|not a registered function/op|custom op")


class WholeCheck:
    def __init__(self, model: Model, specs: Mapping[str, Spec], runs: Runs) -> None:
        """`specs` is by the name that a node's outcomes go by."""
        self.runs, file = runs, model.file
        jobs = {name: routes.target_job(spec, model) for name, spec in specs.items()}
        self.left_out = {name: why for name, why in jobs.items() if isinstance(why, str)}
        self.targets = {
            name: Side(job, routes.bits(job, file))
            for name, job in jobs.items()
            if isinstance(job, Job)
        }
        self.home, self.source = Side(routes.home_job(file), file.bits), None
        if model.source:
            self.source = Side(routes.home_job(model.source), model.source.bits, is_source=True)

    def beside_the_source(self, size: Size) -> tuple[Node, Agreement | None]:
        """With how the export agrees with its source, if both were run."""
        node, agreement = unrun(size), None
        if size.model.undefined:
            return node, None
        self.runs.at(size)
        node.status, node.reason, node.changed = "checked", "", ""
        if self.source and size.aligned and size.source and not size.source.undefined:
            agreement = self._against_the_source(node, self._own(), self.source)
        return node, agreement

    def _own(self) -> Side | None:
        """The file as it is written: on its own library, or else on a target that reads it."""
        readers = [s for s in self.targets.values() if s.job.library not in routes.CONVERTERS]
        return next((side for side in (self.home, *readers) if not self._stopped(side)), None)

    def at(self, size: Size) -> tuple[Node, Agreement | None]:
        """The same, with what each target does. No pool is looked at."""
        node, agreement = self.beside_the_source(size)
        if size.model.undefined:
            return node, None
        own, reference = self._own(), self.source if agreement else None
        if not self._stopped(self.home):
            reference = self.home
        for name, target in self.targets.items():
            node.outcomes[name], node.details[name] = self._on(target, reference, size)
        home = self.runs.ran(self.home)
        if not own and not node.changed:
            is_beside_the_point = home.stopped == "untold" or _LACKS_AN_OP.search(home.error)
            if self.targets or size.model.stops or not is_beside_the_point:
                node.status = "skipped"
            node.reason = _failure(self.home.job.library, home)
        return node, agreement

    def _stopped(self, side: Side) -> bool:
        return bool(self.runs.ran(side).stopped)

    def _against_the_source(self, node: Node, own: Side | None, source: Side) -> Agreement | None:
        theirs, home = self.runs.ran(source), self.runs.ran(self.home)
        if own and not theirs.stopped:
            agreement = self.runs.agreement(source, own)
            if agreement.holds:
                node.reason = f"against the source, {agreement.words}"
            else:
                node.changed = agreement.words
            return agreement
        if own and theirs.stopped == "run" and not _LACKS_AN_OP.search(theirs.error):
            node.changed = f"the export runs, but not the source: {theirs.error}"
        elif own:
            node.reason = f"the source is not run: {theirs.error}"
            node.status = "checked" if theirs.stopped == "untold" else "skipped"
        elif not theirs.stopped and home.stopped != "untold":
            node.changed = f"the source runs, but {_failure(self.home.job.library, home)}"
        return None

    def _on(self, target: Side, reference: Side | None, size: Size) -> tuple[str, str]:
        ran, home = self.runs.ran(target), self.runs.ran(self.home)
        if ran.stopped:
            outcome = "differs" if reference and ran.stopped != "untold" else "unsupported"
            return outcome, _failure("it", ran)
        if reference == target:
            return "pass", "it runs"
        if reference:
            agreement = self.runs.agreement(reference, target)
            return "pass" if agreement.holds else "differs", agreement.words
        if home.stopped == "run" and not _LACKS_AN_OP.search(home.error):
            return "differs", f"it runs, but {_failure(self.home.job.library, home)}"
        shapes = tuple(packed[0] for _, packed in ran.outputs)
        if size.model.outputs not in (None, shapes) and target.job.library not in routes.CONVERTERS:
            want = [list(shape) for shape in size.model.outputs or ()]
            return "differs", f"it gives the shapes {[list(shape) for shape in shapes]}, not {want}"
        return (
            "pass",
            f"it runs. No values are compared, as {_failure(self.home.job.library, home)}",
        )


def _failure(subject: str, ran: Ran) -> str:
    verbs = {"load": "does not load the model", "run": "does not run the model at this size"}
    return f"{subject} {verbs.get(ran.stopped, 'was not run')}: {ran.error}"


def unrun(size: Size) -> Node:
    """What the files alone say of a size."""
    node = Node(NAME, "", list(next(iter(size.inputs.values()), ())), sizes=size.sizes)
    ours, theirs = size.model, size.source if size.aligned else None
    if ours.undefined:
        node.status, node.reason = "skipped", ours.undefined
    elif theirs and not theirs.undefined and bool(ours.stops) != bool(theirs.stops):
        runs, stops = ("source", "export") if ours.stops else ("export", "source")
        node.changed = f"the {runs} runs, but not the {stops}: {ours.stops or theirs.stops}"
    elif ours.stops:
        node.status, node.reason = "skipped", f"it cannot run at this size: {ours.stops}"
    else:
        node.changed = other_shapes(size)
    return node


def other_shapes(size: Size) -> str:
    """How the outputs differ in size, by the files alone. Order and layout are the format's."""
    if not (size.aligned and size.source) or size.model.stops or size.source.stops:
        return ""
    got, want = size.model.outputs, size.source.outputs
    if got is None or want is None or Counter(map(math.prod, want)) <= Counter(map(math.prod, got)):
        return ""
    return f"it gives the shapes {list(map(list, got))}, not {list(map(list, want))}"


def explain(node: Node, pools: Sequence[Node]) -> None:
    """A difference that a pool accounts for is that pool's finding, which a baseline may have."""
    unexplained = "No pool explains it"
    for name, outcome in node.outcomes.items():
        at_fault = [pool.name for pool in pools if pool.outcomes.get(name) in ("fail", "differs")]
        if at_fault and outcome == "unsupported" and node.status == "skipped":
            node.outcomes[name], node.status, node.reason = "differs", "checked", ""
        if node.outcomes[name] == "differs":
            cause = f"See {at_fault[0]!r}" if at_fault else unexplained
            node.details[name] = f"{node.details[name].rstrip('.')}. {cause}"
            node.fails |= not at_fault
    if node.changed:
        changed = [pool.name for pool in pools if pool.changed]
        cause = f"See {changed[0]!r}" if changed else unexplained
        node.changed = f"{node.changed.rstrip('.')}. {cause}"
