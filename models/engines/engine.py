"""What the engines have in common. An engine runs a whole model file on one library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poolcheck.adapters.spec import Spec
from poolcheck.result import Array


class CannotTell(Exception):
    """poolcheck cannot put the question to the library, so the library is not to blame."""


class Job(NamedTuple):
    spec: Spec
    path: Path
    taps: tuple[str, ...] = ()  # The inner tensors to give back, as `PoolNode.tensors` names them.
    at_any_size: bool = False  # Whether to disregard the input shapes that the file fixes.


class Engine(ABC):
    """Making one loads the file. The library's settings are those of the backend's adapter."""

    has_weights = True  # Otherwise they are 0, and only its shapes mean anything.

    def __init__(self, job: Job) -> None:
        self.job, self.tapped = job, dict[str, Array]()
        self.adapter: Any = job.spec.adapter()
        self.load()

    def executed(self, source: str, **given: object) -> dict[str, Any]:
        """The variables after some of the adapter's source has run on these."""
        exec(f"{self.adapter.setup}\n{source}", given)
        return given

    @abstractmethod
    def load(self) -> None: ...

    @abstractmethod
    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs. It also fills `tapped` with those of the taps that the run reaches.

        `feeds` is in the file's order. A quantised tensor is given and returned as real numbers.
        """


def tensors(name: str, value: object) -> dict[str, Array]:
    """An output as arrays of numbers. It may be a sequence, and text is left out."""
    if isinstance(value, list | tuple):
        parts = (tensors(f"{name}[{n}]", item) for n, item in enumerate(value))
        return {key: array for part in parts for key, array in part.items()}
    array = np.array(value)
    return {} if array.dtype.kind in "OSU" else {name: array}


def first_line(error: object) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
