"""Runs of whole models, each library in a process of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from poolcheck.models import samples
from poolcheck.models.engines import Ran, attempt
from poolcheck.models.engines.engine import Job
from poolcheck.models.isolation import MOST_MEMORY, Child, OverLimit
from poolcheck.models.reading import File, Model, Size
from poolcheck.models.samples import MOST_INPUT_CELLS, Sample
from poolcheck.workers.wire import pack

_COPIES_OF_WEIGHTS = 4  # A library may hold the file, its graph, packed weights and folded ones.


class Side(NamedTuple):
    """One file on one library."""

    job: Job
    file: File
    bits: int  # Of the narrowest numbers that it then computes in.
    is_source: bool = False


class Runs(ExitStack):
    """Call `go_to` for each size. Each run at that size is made once, when it is first needed."""

    def __init__(self, model: Model, seconds: float) -> None:
        super().__init__()
        self.model, self.seconds = model, seconds
        self._children: dict[tuple[str, str], Child] = {}
        self._not_loaded: dict[Job, Ran] = {}
        files = [model.file, *filter(None, [model.source])]
        self._bits = min(file.bits for file in files)
        beside = ((file, each) for file in files for each in file.path.parent.iterdir())
        stored = [each for file, each in beside if each.stem.startswith(file.path.stem)]
        weights = sum(each.stat().st_size for each in stored if each.is_file())
        self._memory = MOST_MEMORY + _COPIES_OF_WEIGHTS * weights

    def go_to(self, size: Size) -> None:
        self.size, self._done = size, dict[tuple[Job, bool, int, float], Ran]()
        self.samples: Sequence[Sample] = []
        self.is_noise = not any(x.dtype.kind == "f" for each in size.given for x in each.values())
        if sum(map(math.prod, size.inputs.values())) <= MOST_INPUT_CELLS:
            noise = samples.noise(self.model.file.ports, size.inputs, self._bits)
            # A file may leave inputs out. If it gives only integers, each noise goes with it.
            fillers = noise if self.is_noise else noise[:1]
            self.samples = [{**rest, **own} for own in size.given or [{}] for rest in fillers]

    @property
    def takes_the_best(self) -> bool:
        """Whether one sample that agrees is enough, as the other may not suit the calibration."""
        return self._bits == 8 and not (self.size.given or samples.has_flags(self.model.file.ports))

    def ran(self, side: Side, sample: int = 0, nudge: float = 0.0) -> Ran:
        if (key := (side.job, side.is_source, sample, nudge)) not in self._done:
            self._done[key] = self._not_loaded.get(side.job) or self._run(side, sample, nudge)
            if self._done[key].stopped == "load":
                self._not_loaded[side.job] = self._done[key]
        return self._done[key]

    def _run(self, side: Side, sample: int, nudge: float) -> Ran:
        if not self.samples:
            return Ran("untold", f"its input is past the limit of {MOST_INPUT_CELLS:,} cells")
        feeds = samples.nudged(self.samples[sample], nudge) if nudge else self.samples[sample]
        if side.is_source:
            if isinstance(theirs := self._for_the_source(side.file, feeds), str):
                return Ran("untold", theirs)
            feeds = theirs
        key = side.job.spec.name, side.job.spec.option("python")
        if key not in self._children:
            self._children[key] = Child(key[1], most_memory=self._memory)
            self.callback(self._children[key].close)
        work = partial(attempt, side.job, {name: pack(x) for name, x in feeds.items()})
        try:
            return self._children[key].call(work, self.seconds)
        except OverLimit as error:
            return Ran("untold", str(error))
        except ChildProcessError as error:
            return Ran("run", str(error))

    def _for_the_source(self, source: File, feeds: Sample) -> Sample | str:
        """The same values in the source's order and layout, or why it cannot have them."""
        links, found = {link.theirs: link for link in self.model.links}, {}
        paired = {link.ours for link in self.model.links}
        for name, port in self.model.file.ports.items():
            if port.is_read and name not in paired:
                return f"it has no input for {name!r}"
        for name, port in source.ports.items():
            if link := links.get(name):
                if samples.is_real(port) != samples.is_real(self.model.file.ports[link.ours]):
                    return f"only one of the two takes real numbers for {name!r}"
                x = feeds[link.ours]
                if x.size != math.prod(link.their_shape(x.shape)):
                    return f"its input {name!r} has another shape"
                found[name] = link.to_theirs(x)
            elif not port.is_read and name in self.size.source_inputs:
                found[name] = np.ones(self.size.source_inputs[name], np.float32)
            else:
                return f"the export has no input for {name!r}"
        return found
