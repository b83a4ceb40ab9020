"""What the engines have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.result import Array


class CannotTell(Exception):
    """poolcheck cannot put the question to the library, so the library is not to blame."""


class Engine(ABC):
    """Making one loads the file."""

    has_weights = True  # Otherwise they are 0, and only its shapes mean anything.
    input_kinds = ""

    @abstractmethod
    def __init__(self, path: Path, options: Mapping[str, str]) -> None: ...

    @abstractmethod
    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """`feeds` has real numbers from -1 to 1, by input and in the file's order."""

    def cast(self, x: Array, dtype: Any) -> Array:
        """Bytes are pixels. A wider integer may be an index or a length, for which 1 is safest."""
        dtype = np.dtype(dtype)
        self.input_kinds += "i" if dtype.kind in "iub" else "f"
        if dtype.kind in "OSU":
            raise CannotTell("poolcheck cannot make up an input of text")
        if dtype.kind in "iu" and dtype.itemsize == 1:
            x = np.abs(x) * 255 + np.iinfo(dtype).min
        elif dtype.kind in "iub":
            x = np.ones_like(x)
        return np.array(x, dtype, order="C")


def tensors(name: str, value: object) -> dict[str, Array]:
    """An output as arrays of numbers. It may be a sequence, and text is left out."""
    if isinstance(value, list | tuple):
        parts = (tensors(f"{name}[{n}]", item) for n, item in enumerate(value))
        return {key: array for part in parts for key, array in part.items()}
    array = np.array(value)
    return {} if array.dtype.kind in "OSU" else {name: array}


def first_line(error: object) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
