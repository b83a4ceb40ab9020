"""The one place where `poolcheck model` decides. Everything before it only collects evidence.

At each size there are three questions:

- Does each target compute each pool as the oracle does? `Evidence.opinions` says so.
- Is each pool of the export the source's? `rulings.py` answers that.
- Do the outputs of the whole model agree, between the source, the export and each target?

Each answer is unproven until there is evidence for it. Suppose the source cannot be run, because it
has a custom op. Then no pool of the export passes, however alike the two are written. Their rows
say "skipped", the size is "unchecked", and `checking.why_no_verdict` makes the exit status 2.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from poolcheck.findings.model_report import (
    POOLS_AGREE,
    SAFE,
    UNCHECKED,
    UNSAFE,
    WHOLE_MODEL,
    Node,
    SizeVerdict,
)
from poolcheck.models.against import DYNAMIC_SOURCE, Comparison
from poolcheck.models.readers.pools import PoolNode
from poolcheck.models.reading import Size
from poolcheck.models.rulings import Evidence, Ruling, rulings, why_unproven

_REAL_INPUTS = "if it is calibrated for data that is unlike noise, check it on such data: --input"
_WORST_FIRST = ("changed", "unproven", "same")
_WRONG = ("fail", "differs")


class Decided(NamedTuple):
    nodes: list[Node]
    whole: Node
    verdicts: list[SizeVerdict]
    is_like_source: bool  # Whether every pool and the outputs were shown to be the source's.


def decide(
    evidence: Evidence, targets: Sequence[str], at_source_size: Decided | None = None
) -> Decided:
    """For a source with fixed shapes, `at_source_size` is what was decided at those shapes."""
    without_source = _can_do_without_the_source(evidence, at_source_size)
    ruled = rulings(evidence, without_source)
    nodes = [_node(pool, evidence, ruled) for pool in evidence.size.model.pools]
    lost = ((pair.source, ruling) for pair, ruling in ruled.items() if not pair.pool)
    nodes += [_lost_node(pool, evidence.size, ruling) for pool, ruling in lost if pool]
    whole = _whole(evidence, nodes, without_source)
    verdicts = [_on_target(target, nodes, whole, without_source) for target in targets]
    pools_agree = all(ruling.result == "same" for ruling in ruled.values())
    outputs_agree = not whole.changed and whole.status == "checked"
    return Decided(nodes, whole, verdicts, pools_agree and outputs_agree)


def _can_do_without_the_source(evidence: Evidence, at_source_size: Decided | None) -> bool:
    """Whether a source with fixed shapes cannot take this size, but agrees in full at its own."""
    if not at_source_size or evidence.size.source_fits or evidence.size.refusal:
        return False
    has_fixed_pad = any(pair.has_fixed_pad for pair in evidence.comparisons)
    return (evidence.runs.source_refuses or has_fixed_pad) and at_source_size.is_like_source


def _node(pool: PoolNode, evidence: Evidence, ruled: Mapping[Comparison, Ruling]) -> Node:
    heard = evidence.opinions.get(pool, {})
    judges = [target for target, opinion in heard.items() if opinion.outcome != "unsupported"]
    skipped = evidence.obstacles.get(pool, "")
    if not skipped and not judges:
        lacking = "; ".join(f"on {target}, {opinion.detail}" for target, opinion in heard.items())
        skipped = f"no backend computes it: {lacking}" if heard else "the run ended before it"
    compared = [f"{', '.join(judges)} with the oracle"] if judges else []
    advice, changed, shown = [opinion.advice for opinion in heard.values()], "", list[str]()
    # One pool of the export may stand for several of the source. The worst ruling counts.
    if pairs := [pair for pair in ruled if pair.pool == pool]:
        pair = min(pairs, key=lambda pair: _WORST_FIRST.index(ruled[pair].result))
        result, why, how = ruled[pair]
        compared += [f"with the source {how}"] if how else []
        changed = why if result == "changed" else ""
        if result == "unproven" and not skipped:
            skipped = f"it cannot be compared: {why}"
        if result != "same":
            advice, shown = [*advice, pair.advice], list(pair.shown)
    notes = dict.fromkeys([pool.reason, *(opinion.note for opinion in heard.values())])
    return Node(
        pool.name,
        pool.op_type,
        list(pool.input_shape),
        status="skipped" if skipped else "checked",
        reason=skipped or "; ".join(filter(None, notes)),
        sizes=evidence.size.sizes,
        outcomes={target: opinion.outcome for target, opinion in heard.items()},
        details={target: opinion.detail for target, opinion in heard.items() if opinion.detail},
        changed=changed,
        advice=list(filter(None, dict.fromkeys(advice))),
        shown=shown,
        fails=any(opinion.is_unrepeated for opinion in heard.values()),
        compared=compared,
    )


def _lost_node(pool: PoolNode, size: Size, ruling: Ruling) -> Node:
    """For a pool that only the source has."""
    is_unproven = ruling.result == "unproven"
    return Node(
        f"{pool.name} (source)",
        pool.op_type,
        list(pool.input_shape),
        status="skipped" if is_unproven else "checked",
        reason=f"it cannot be compared: {ruling.why}" if is_unproven else "",
        sizes=size.sizes,
        changed=ruling.why if ruling.result == "changed" else "",
        compared=[f"with the export {ruling.how}"] if ruling.how else [],
    )


def _whole(evidence: Evidence, nodes: Sequence[Node], without_source: bool) -> Node:
    runs, outputs = evidence.runs, evidence.runs.outputs
    changed, skipped, note = "", runs.cannot_run, ""
    first_changed = next((node.name for node in nodes if node.changed), None)
    if outputs and outputs.result == "differs" and (evidence.size.source_fits or first_changed):
        changed, skipped = _with_cause(outputs.words, first_changed), ""
    elif first_changed:
        changed = f"{first_changed!r} is changed"
    elif without_source:
        note = "the source is run only at its own size, where the two agree"
    elif outputs and outputs.result == "same":
        note = f"against the source, {outputs.words}"
    elif outputs:
        skipped = skipped or why_unproven(outputs)

    outcomes, details, is_unexplained = {}, {}, False
    for target, agreement in runs.targets.items():
        # A difference that a pool accounts for is that pool's finding, which may be known.
        at_fault = next((node.name for node in nodes if node.outcomes.get(target) in _WRONG), None)
        is_stopped_by_a_pool = at_fault and runs.cannot_run
        if agreement.result == "same":
            outcomes[target], details[target] = "pass", agreement.words
        elif agreement.result == "differs" or is_stopped_by_a_pool:
            outcomes[target], details[target] = "differs", _with_cause(agreement.words, at_fault)
            is_unexplained = is_unexplained or not at_fault
            skipped = "" if is_stopped_by_a_pool else skipped
        else:
            outcomes[target], details[target] = "unsupported", agreement.words

    compared = ["with the source"] if runs.both_ran and not without_source else []
    ran = [target for target, outcome in outcomes.items() if outcome != "unsupported"]
    compared += [f"{', '.join(ran)} with {runs.reference}"] if ran and runs.reference else []
    return Node(
        WHOLE_MODEL,
        "",
        list(max(evidence.size.inputs.values(), key=math.prod, default=())),
        status="skipped" if skipped else "checked",
        reason=skipped or note,
        sizes=evidence.size.sizes,
        outcomes=outcomes,
        details=details,
        changed=changed,
        advice=list(_advice(evidence, bool(changed), bool(skipped))),
        fails=is_unexplained,
        compared=compared,
    )


def _advice(evidence: Evidence, is_changed: bool, is_skipped: bool) -> Iterator[str]:
    runs, size = evidence.runs, evidence.size
    if is_skipped and runs.outputs and not size.source_fits and not runs.cannot_run:
        yield DYNAMIC_SOURCE
    diverges = is_changed or any(not gap.agrees for gap in runs.pools.values())
    is_certain = any(pair.is_certain for pair in evidence.comparisons)
    if diverges and evidence.bits == 8 and not size.given and not is_certain:
        yield _REAL_INPUTS


def _with_cause(words: str, node: str | None) -> str:
    return f"{words.rstrip('.')}. {f'See {node!r}' if node else 'No pool explains it'}"


def _on_target(
    target: str, nodes: Sequence[Node], whole: Node, without_source: bool
) -> SizeVerdict:
    def reasons() -> Iterator[tuple[str, str]]:
        """The worst first."""
        for node in *nodes, whole:
            if node.changed:
                yield UNSAFE, f"the export changes {_named(node)}"
            elif node.outcomes.get(target) in _WRONG:
                yield UNSAFE, f"it computes {_named(node)} in another way"
        for node in *nodes, whole:
            if node.status == "skipped" or node.outcomes.get(target) == "unsupported":
                yield UNCHECKED, f"{_named(node)} could not be checked"
        if target not in whole.outcomes:
            yield POOLS_AGREE, "it has not run the whole model"
        if without_source:
            yield POOLS_AGREE, "the source was not made for this size"
        yield SAFE, ""

    return SizeVerdict(target, whole.sizes, *next(reasons()))


def _named(node: Node) -> str:
    return repr(node.name) if node.op_type else node.name
