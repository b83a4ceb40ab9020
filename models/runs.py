"""Runs of whole models, each library in a process of its own, and whether two of them agree."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from poolcheck.models.engines import Job, Ran, attempt
from poolcheck.models.gap import FLOAT32_SHARE, Gap, gap, is_telling
from poolcheck.models.isolation import MOST_MEMORY, Child, OverLimit
from poolcheck.models.readers import Model, Size
from poolcheck.models.readers.pools import MOST_CELLS
from poolcheck.models.routes import CONVERTERS
from poolcheck.result import Array
from poolcheck.workers.wire import pack, unpack


class _Precision(NamedTuple):
    bound: float  # On the gap that rounding explains in a steady network.
    nudge: float  # What rounding does to the values on their way, as a change of the input.


_BY_BITS = {
    32: _Precision(FLOAT32_SHARE, 2**-18),
    16: _Precision(0.03, 2**-9),
    8: _Precision(0.25, 2**-7),
}
_NUDGES = 4  # A gap within this many times what a nudge does is the model's own unsteadiness.
_COPIES_OF_WEIGHTS = 4  # A library may hold the file, its graph, packed weights and folded ones.


class Side(NamedTuple):
    job: Job
    bits: int
    is_source: bool = False


class Agreement(NamedTuple):
    holds: bool
    words: str
    by_values: bool = False  # Whether values were compared in which a change would show.
    share: float = 0.0  # The gap between those.


class Runs(ExitStack):
    def __init__(self, model: Model, seconds: float) -> None:
        super().__init__()
        self.model, self.seconds = model, seconds
        self._children: dict[tuple[str, str], Child] = {}
        self._size: Size | None = None
        self._done: dict[tuple[Side, float, bool], Ran] = {}
        files = [model.file, *filter(None, [model.source])]
        self._is_coarse = min(file.bits for file in files) == 8
        stored = (
            each
            for file in files
            for each in file.path.parent.iterdir()
            if each.stem.startswith(file.path.stem)
        )
        self._memory = MOST_MEMORY + _COPIES_OF_WEIGHTS * sum(
            each.stat().st_size for each in stored if each.is_file()
        )

    def at(self, size: Size) -> None:
        self._size, self._done = size, {}

    def ran(self, side: Side, nudge: float = 0.0, positive: bool = False) -> Ran:
        if (key := (side, nudge, positive)) not in self._done:
            self._done[key] = self._run(*key)
        return self._done[key]

    def _run(self, side: Side, nudge: float, positive: bool) -> Ran:
        assert self._size
        if sum(map(math.prod, self._size.inputs.values())) > 4 * MOST_CELLS:
            return Ran("untold", f"its input is past the limit of {4 * MOST_CELLS:,} cells")
        feeds = self._feeds(nudge, positive)
        if side.is_source and not (feeds := self._for_the_source(feeds)):
            return Ran("untold", "its inputs are not the export's")
        key = side.job.library, side.job.python
        if key not in self._children:
            child = Child(side.job.python, most_memory=self._memory)
            self._children[key] = self.enter_context(child)
        work = partial(attempt, side.job, {name: pack(x) for name, x in feeds.items()})
        try:
            return self._children[key].call(work, self.seconds)
        except OverLimit as error:
            return Ran("untold", str(error))
        except ChildProcessError as error:
            return Ran("run", str(error))

    def _feeds(self, nudge: float, positive: bool) -> dict[str, Array]:
        assert self._size
        # Any calibration of a quantised model covers 0 to 1, and not every one covers more.
        chance, low = np.random.default_rng(0), 0 if positive or self._is_coarse else -1
        return {
            name: np.float32(chance.uniform(low, 1, shape) + nudge * chance.uniform(-1, 1, shape))
            .clip(low, 1)
            .reshape(shape)
            for name, shape in self._size.inputs.items()
        }

    def _for_the_source(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        assert self._size
        found, shapes = {}, self._size.source_inputs or {}
        for link in self.model.links:
            x, shape = feeds[link.ours], shapes.get(link.theirs)
            if shape is None or x.size != math.prod(shape):
                return {}
            kept = [axis for axis in link.axes if axis is not None]
            x = x.transpose(*(axis for axis in range(x.ndim) if axis not in kept), *kept)
            found[link.theirs] = x.reshape(shape)
        return found

    def agreement(self, right: Side, other: Side) -> Agreement:
        """Of two sides that have run."""
        signed = self._agreement(right, other, False)
        if not signed.holds or not right.is_source or self._is_coarse:
            return signed
        # A large average of signed noise is about 0, and so is any multiple of it.
        if any(self.ran(side, positive=True).stopped for side in (right, other)):
            return signed._replace(by_values=False)
        both = signed, self._agreement(right, other, True)
        return max(both, key=lambda each: (not each.holds, each.by_values, each.share))

    def _agreement(self, right: Side, other: Side, positive: bool) -> Agreement:
        ran = partial(self.ran, positive=positive)
        want, got = ran(right), ran(other)
        found = _gap(want, got, right.is_source == other.is_source and not _converts(other))
        if not found.shapes and not (want.has_weights and got.has_weights):
            return Agreement(True, "the shapes agree. Without its weights, no values are compared")
        if not found.shapes and want.input_kinds != got.input_kinds:
            return Agreement(
                True,
                "the shapes agree. Its inputs have other types, so no values are compared",
            )
        words = found.shapes or _in_words(found)
        precision = _BY_BITS[min(right.bits, other.bits)]
        if found.share <= precision.bound:
            return Agreement(True, words, is_telling(_outputs(want)), found.share)
        # An argmax, a threshold or a random op makes much of little. Only a side that rounds
        # coarsely is asked besides: a broken port must not excuse itself by being unsteady.
        for side in [right, other] if other.bits < right.bits else [right]:
            if not (nudged := ran(side, precision.nudge)).stopped:
                noise = _gap(ran(side), nudged, True)
                if (
                    noise.shapes
                    if found.shapes
                    else found.share <= _NUDGES * noise.share < math.inf
                ):
                    return Agreement(True, f"{words}, but rounding moves the model's own as much")
        return Agreement(False, words, True, found.share)


def _converts(side: Side) -> bool:
    return side.job.library in CONVERTERS


def _outputs(ran: Ran) -> dict[str, Array]:
    return {name: unpack(y) for name, y in ran.outputs}


def _gap(want: Ran, got: Ran, same_file: bool) -> Gap:
    return gap(_outputs(want), _outputs(got), same_file)


def _in_words(found: Gap) -> str:
    if not found.share:
        return "the outputs are equal"
    if found.share == math.inf:
        return f"{found.output!r} has NaN or infinity in other places"
    return f"the outputs part by {found.share:.2g} of the largest value of {found.output!r}"
