"""Whether the outputs of two runs of a whole model agree.

Two right ports never agree exactly, so a gap is allowed that rounding can explain. For 8 bits that
is a quarter of the largest output. A broken port fits into so much, which is why `pool_gaps.py`
compares the pools' own outputs too.

Some networks make much of a small error. So where a gap is past the fixed allowance, the input is
nudged by what rounding would do to it, and the gap is allowed if the nudge has a like effect.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple

from poolcheck.errors import UsageError
from poolcheck.models import gap
from poolcheck.models.engines import Ran
from poolcheck.models.matching import Ends, matched
from poolcheck.models.readers.pools import Port
from poolcheck.models.routes import converts
from poolcheck.models.runs import Runs, Side
from poolcheck.result import Array
from poolcheck.workers.wire import unpack


class _Precision(NamedTuple):
    at_output: float  # The gap that rounding explains in a steady network, by `largest_gap`.
    at_pool: float  # The same by `typical_gap`, after one layer.
    cell_floor: float  # For `gap_by_cell`: rounding blurs a cell below this share of its channel.
    nudge: float  # What rounding does to the values on their way, as a change of the input.


BY_BITS = {
    32: _Precision(1e-3, 1e-3, 3e-4, 2**-19),
    16: _Precision(0.03, 0.01, 0.03, 2**-10),
    8: _Precision(0.25, 0.1, 0.25, 2**-8),
}
# A gap within this many times what a nudge does is the model's own unsteadiness.
NUDGE_MARGIN = 4
MOST_EXCUSED = 0.5  # By `typical_gap`. Past this, an unsteady network would excuse any change.
# An 8-bit softmax over a thousand classes holds few of them above 0, so its step is allowed too.
_SOFTMAX_STEP = 1 / 255


class Agreement(NamedTuple):
    """Of the outputs of two runs."""

    result: Literal["differs", "unproven", "same"]
    words: str
    # By `gap_by_cell`. It is infinite if the outputs are such that a change would not show in them.
    share: float = math.inf
    is_tight: bool = False  # Whether the gap is no more than a nudge makes, or float32 leaves.
    silent: frozenset[str] = frozenset()  # The outputs that hold nothing to compare.


class Comparer:
    """Of two sides, at the size at which `runs` is. `right` is taken for the truth."""

    def __init__(self, runs: Runs, right: Side, other: Side) -> None:
        self.runs, self.right, self.other = runs, right, other
        self.bits = min(right.bits, other.bits)
        self.precision = BY_BITS[self.bits]
        self.tolerance = runs.model.request.tolerance
        # A broken port must not excuse itself by being unsteady, unless it rounds more coarsely.
        self._unsteady = [right, other] if other.bits < right.bits else [right]

    def outputs(self, sample: int) -> Agreement:
        """Both sides have run on that sample."""
        runs = [self.runs.ran(side, sample) for side in (self.right, self.other)]
        want, got = map(_outputs, runs)
        try:
            pairs = self._pairs(want, got)
        except UsageError as error:
            return Agreement("unproven", str(error))
        if not want:
            return Agreement("unproven", "it has no output of numbers")
        found = []
        for name, right in want.items():
            if name not in pairs:
                return Agreement("differs", f"it gives nothing for {name!r}")
            forms = self._forms(got[pairs[name]], right.shape)
            if not forms and self._noise(sample, name, pairs[name], gap.largest_gap) < math.inf:
                shapes = list(got[pairs[name]].shape), list(right.shape)
                return Agreement(
                    "differs", f"it gives shape {shapes[0]} for {name!r}, not {shapes[1]}"
                )
            found.append(self._output(sample, name, pairs[name], right, forms))
        if not all(each.has_weights for each in runs):
            if not self.right.is_source:  # The file has no weights on any library.
                return Agreement("same", "the shapes agree. It has no weights to run with")
            return Agreement("unproven", "without its weights, only the shapes are compared")
        worst = combined(found)._replace(
            silent=frozenset(n for n in want if gap.is_silent(want[n]))
        )
        return worst if gap.is_telling(want) else worst._replace(share=math.inf)

    def _forms(self, y: Array, shape: tuple[int, ...]) -> list[Array]:
        """An output may have another layout if its shape shows that, or if an input has one."""
        as_it_is, is_source = gap.forms(y, shape, any_layout=False), self.right.is_source
        if not is_source and not converts(self.other.job.spec):
            return as_it_is
        is_moved = is_source and any(link.moves_axes for link in self.runs.model.links)
        return as_it_is if as_it_is and not is_moved else gap.forms(y, shape)

    def _pairs(self, want: Mapping[str, Array], got: Mapping[str, Array]) -> dict[str, str]:
        def ends(side: Side, outputs: Mapping[str, Array]) -> Ends:
            ports = {name: side.file.outputs.get(name, Port()) for name in outputs}
            return Ends(ports, side.file.keeps_order or converts(side.job.spec))

        def fits(ours: str, theirs: str) -> bool:
            same_kind = (got[ours].dtype.kind == "f") == (want[theirs].dtype.kind == "f")
            return same_kind and bool(gap.forms(got[ours], want[theirs].shape))

        return matched("outputs", ends(self.other, got), ends(self.right, want), fits)

    def _output(
        self, sample: int, name: str, ours: str, want: Array, forms: list[Array]
    ) -> Agreement:
        if not forms:
            return Agreement("unproven", f"the shape of {name!r} changes with any rounding")
        got = min(forms, key=lambda form: gap.largest_gap(want, form))
        largest = gap.largest_gap(want, got)
        words = _in_words(largest, name)
        agreement = partial(Agreement, share=gap.gap_by_cell(want, got, self.precision.cell_floor))
        if self.tolerance is not None:
            return agreement(
                "same" if largest <= self.tolerance else "differs", words, is_tight=True
            )
        if gap.largest_gap(want, got, gap.NEGLIGIBLE) <= BY_BITS[32].at_output:
            return agreement("same", words, is_tight=True)
        # One label that a nudge flips must not excuse all the others, so both measures count.
        is_tight = all(
            measure(want, got) <= NUDGE_MARGIN * self._noise(sample, name, ours, measure) < math.inf
            for measure in (gap.largest_gap, gap.typical_gap)
        )
        ports = self.right.file.outputs.get(name), self.other.file.outputs.get(ours)
        step = max((port.span.step for port in ports if port and port.span), default=0)
        ignored = min(step, _SOFTMAX_STEP) + gap.NEGLIGIBLE
        if gap.largest_gap(want, got, ignored) <= self.precision.at_output:
            within = ", which is within a step of it" if largest > self.precision.at_output else ""
            return agreement("same", words + within, is_tight=is_tight)
        if is_tight:
            result: Literal["same", "unproven"] = (
                "same" if gap.typical_gap(want, got) <= MOST_EXCUSED else "unproven"
            )
            return agreement(result, f"{words}, but rounding moves it as much", is_tight=True)
        return agreement("differs", words)

    def _noise(
        self, sample: int, theirs: str, ours: str, measure: Callable[[Array, Array], float]
    ) -> float:
        """What a nudge does to an output. It is infinite if that changes the output's shape."""
        shares = [0.0]
        for side, plain, nudged in self.nudged(sample):
            a, b = (
                _outputs(each).get(theirs if side is self.right else ours)
                for each in (plain, nudged)
            )
            if a is not None and b is not None:
                shares.append(measure(a, b) if a.shape == b.shape else math.inf)
        return max(shares)

    def nudged(self, sample: int) -> Iterator[tuple[Side, Ran, Ran]]:
        """Each side whose unsteadiness counts, with its plain run and its nudged one."""
        for side in self._unsteady:
            if not (nudged := self.runs.ran(side, sample, self.precision.nudge)).stopped:
                yield side, self.runs.ran(side, sample), nudged


def combined(agreements: list[Agreement]) -> Agreement:
    """The worst. Its share is the largest of those in which a change would show."""
    order = ("same", "unproven", "differs")
    telling = [each for each in agreements if each.share < math.inf] or agreements
    worst = max(
        [*telling, *agreements], key=lambda a: (order.index(a.result), a in telling, a.share)
    )
    return worst._replace(is_tight=all(each.is_tight for each in agreements))


def _in_words(share: float, name: str) -> str:
    if share == math.inf:
        return f"{name!r} has NaN or infinity in other places"
    if not share:
        return "the outputs are equal"
    return f"the outputs differ by {share:.2g} of the largest value of {name!r}"


def _outputs(ran: Ran) -> dict[str, Array]:
    return {name: unpack(y) for name, y in ran.outputs.items()}
