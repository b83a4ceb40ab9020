"""Whether each pool of an export is the source's. This is the first half of `verdict.decide`.

A pool is unproven unless there is evidence of one of two kinds:

- The two pools are written alike, and give like values when both models run.
- They are not alike, but later nodes undo the difference. Suppose the export halves a pool's output
  and doubles the next layer's weights. The pool differs by 50%, but the models' outputs differ only
  by rounding. So the change is harmless.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from poolcheck.models.against import Comparison
from poolcheck.models.agreement import Agreement
from poolcheck.models.opinion import Opinion
from poolcheck.models.pool_gaps import PoolGap
from poolcheck.models.readers.pools import PoolNode
from poolcheck.models.reading import Size
from poolcheck.models.whole import RunEvidence

# Later nodes dilute a change, so only a gap that is so many times smaller shows that there is none.
_WELL_BELOW = 10
_WRITTEN, _BOTH, _BY_OUTPUTS = "as written", "as written and as run", "by the outputs"


class Evidence(NamedTuple):
    """All that was found at one size."""

    size: Size
    obstacles: Mapping[PoolNode, str]  # Why no target can be asked about a pool.
    opinions: Mapping[PoolNode, Mapping[str, Opinion]]  # By target.
    comparisons: Sequence[Comparison]  # With the source's pools, as they are written.
    runs: RunEvidence
    bits: int  # Of the narrowest numbers in the export or its source.


def why_unproven(outputs: Agreement) -> str:
    """Why the models' outputs neither clear the export nor convict it."""
    if outputs.result == "same":
        return f"the outputs cannot settle that: {outputs.words}"
    if outputs.result == "unproven":
        return outputs.words
    return f"{outputs.words}, but the source may hold numbers that suit only its own size"


class Ruling(NamedTuple):
    result: Literal["same", "unproven", "changed"]
    why: str = ""  # Unless it is the same.
    how: str = ""  # How the two were compared.


def rulings(evidence: Evidence, without_source: bool) -> dict[Comparison, Ruling]:
    """With `without_source`, the source cannot run at this size, but it agrees at its own."""
    found = {pair: _ruling(pair, evidence, without_source) for pair in evidence.comparisons}
    changed = [pair for pair, ruling in found.items() if ruling.result == "changed"]
    if not changed:
        return found
    # Once one pool is changed, all behind it get other values, which is no change of theirs.
    first = min(map(_order_of_blame, changed))
    for pair, ruling in found.items():
        if pair.is_certain or _order_of_blame(pair) <= first or pair in evidence.runs.unreached:
            continue
        if not pair.difference and not pair.doubt and ruling.result != "same":
            found[pair] = Ruling("same", how=_WRITTEN)
        elif ruling.result == "changed":
            why = f"{ruling.why}, but an earlier change may explain the runs"
            found[pair] = Ruling("unproven", why, _WRITTEN)
    return found


def _order_of_blame(pair: Comparison) -> tuple[int, int]:
    """The pool nearest to the input comes first. Of pools that are equally near, a certain change
    comes first, then one that is written differently, and then one that is written alike.
    """
    depth = min(pool.depth for pool in (pair.pool, pair.source) if pool)
    return depth, 0 if pair.is_certain else 1 if pair.difference else 2


def _ruling(pair: Comparison, evidence: Evidence, without_source: bool) -> Ruling:
    runs, suspicion = evidence.runs, pair.difference or pair.doubt
    gap = runs.pools.get(pair)
    if gap and gap.agrees and gap.source_departs:
        # The source's library departs from what is written, and the export rightly follows it.
        return Ruling("same", how=_BOTH)
    # A 9x9 maximum may be written as a 5x5 one of a 5x5 one, so that the second reads other values.
    is_rewritten = gap and gap.agrees and gap.reads_other_values and evidence.bits > 8
    # If no run can clear a difference, the written comparison is final. The exception is a pair of
    # pools that read different inputs and still give the same output, as in that rewrite.
    is_settled_as_written = not pair.can_be_cleared_by and not (pair.is_certain and is_rewritten)
    if suspicion and is_settled_as_written:
        result: Literal["changed", "unproven"] = "changed" if pair.is_certain else "unproven"
        return Ruling(result, suspicion, _BOTH if gap else _WRITTEN)
    if without_source:
        if not suspicion or pair.can_be_cleared_by == "a run at any size":
            return Ruling("same", how=_WRITTEN)
        return Ruling("unproven", f"{suspicion}; the source is not run at this size")
    if not runs.outputs or not runs.both_ran:
        why = runs.outputs.words if runs.outputs else "the models are not run at this size"
        return Ruling("unproven", f"{suspicion}; {why}" if suspicion else why)
    if pair in runs.unreached:
        return Ruling("unproven", "no run reached it. Give an --input that takes its branch")
    if gap and gap.is_blank:
        why = "it got only NaN, or planes of one value. Give an --input that varies"
        return Ruling("unproven", why)
    if gap and not gap.agrees:
        return _with_other_values(pair, gap, runs.outputs, evidence)
    if gap and not suspicion:
        return Ruling("same", how=_BOTH)
    return _by_the_outputs(pair, suspicion, runs.outputs, evidence)


def _with_other_values(
    pair: Comparison, gap: PoolGap, outputs: Agreement, evidence: Evidence
) -> Ruling:
    """For a pool whose output is not the source's. In 8 bits the outputs cannot clear it."""
    is_coarse = evidence.bits == 8
    if not is_coarse and _rules_out(outputs, min(gap.share, pair.effect)):
        return Ruling("same", how=f"{_BY_OUTPUTS}, where later nodes undo a difference")
    assert pair.source
    theirs = f"the source's {pair.source.name!r}"
    why = f"in a run, its output differs from that of {theirs} by {gap.share:.2g}"
    if gap.source_departs:
        why += ": the source's own library does not compute that pool as its dialect says"
    elif not pair.difference:
        why += ". The two are written alike, so look at the nodes just before them"
    does_harm = outputs.result == "differs" or (is_coarse and not gap.is_rescaled)
    if does_harm and evidence.size.source_fits:
        return Ruling("changed", pair.difference or why, _BOTH)
    return Ruling("unproven", f"{why}, and {why_unproven(outputs)}")


def _by_the_outputs(
    pair: Comparison, suspicion: str, outputs: Agreement, evidence: Evidence
) -> Ruling:
    """For a pool that is under suspicion, or whose own output the runs do not give."""
    if _rules_out(outputs, pair.effect) and (suspicion or evidence.bits > 8):
        return Ruling("same", how=_BY_OUTPUTS)
    if outputs.result == "differs" and evidence.size.source_fits and pair.difference:
        return Ruling("changed", pair.difference, _BY_OUTPUTS)
    doubt = suspicion or "the runs do not give its own output"
    if outputs.result == "differs" and evidence.size.source_fits:
        return Ruling("unproven", f"{doubt}, and {outputs.words}")
    return Ruling("unproven", f"{doubt}, and {why_unproven(outputs)}")


def _rules_out(outputs: Agreement, effect: float) -> bool:
    """Whether the outputs agree so closely that a change of this size cannot have reached them."""
    return outputs.result == "same" and outputs.is_tight and outputs.share * _WELL_BELOW <= effect
