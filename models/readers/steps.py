"""The neighbours of a pool, for formats whose nodes need no more than a role to say it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from poolcheck.models.readers.pools import Padding, Pool, depths


class Pad(NamedTuple):
    """Along the last axes of its tensor."""

    begins: Sequence[int]
    ends: Sequence[int]
    mode: str = "constant"
    value: float = 0.0


class Step(NamedTuple):
    """One node. What it works on comes first in `reads`."""

    reads: Sequence[str]
    writes: Sequence[str]
    # "copy" changes no value and at most adds or drops axes of length 1; "reshape"; "relu".
    role: str = ""
    pool: Pool | None = None
    channels_last: bool = False  # Of the pool's input.
    pad: Pad | None = None
    factor: float | None = None


def among_neighbours(steps: Sequence[Step], outputs: Collection[str]) -> list[Pool]:
    """The pools, each with its depth, the Pad before it and the factor after it."""
    producer = {name: step for step in steps for name in step.writes}
    readers: defaultdict[str, list[Step]] = defaultdict(list)
    for step in steps:
        for name in step.reads:
            readers[name].append(step)
    counted = [(s.reads, s.writes, bool(s.pool and not s.pool.is_reduction)) for s in steps]
    pools = []
    for step, depth in zip(steps, depths(counted), strict=True):
        if not (pool := step.pool):
            continue
        before, padding = _before(step, producer), None
        if before and before.pad and pool.case:
            padding = _padding(before.pad, pool.case.rank, step.channels_last)
            before = _before(before, producer) if padding else before
        factor = pool.factor if pool.factor is not None else 1.0
        for _ in steps:
            name = step.writes[0] if step.writes else ""
            if name in outputs or len(readers[name]) != 1:
                break
            step = readers[name][0]
            if step.factor is not None:
                factor *= step.factor
            elif step.role not in ("copy", "reshape"):
                break
        pool = replace(pool, depth=depth, padding=padding, factor=None if factor == 1 else factor)
        pools.append(replace(pool, never_negative=bool(before and before.role == "relu")))
    return pools


def _before(step: Step, producer: Mapping[str, Step]) -> Step | None:
    for _ in producer:  # A damaged file may have a cycle.
        found = producer.get(step.reads[0]) if step.reads else None
        if not found or found.role != "copy":
            return found
        step = found
    return None


def _padding(pad: Pad, rank: int, channels_last: bool) -> Padding | None:
    """None unless it pads only the pool's spatial axes."""
    end = -1 if channels_last else None
    sides = [[*[0] * rank, *side][:end][-rank:] for side in (pad.begins, pad.ends)]
    pads = (*sides[0], *sides[1])
    if sum(map(abs, pads)) != sum(map(abs, [*pad.begins, *pad.ends])):
        return None
    return Padding(pads, pad.mode, pad.value if pad.mode == "constant" else 0.0)
