"""A backend's call for one case, as Python source that is both run and printed."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from poolcheck.cases.case import Case
from poolcheck.dialects.dialect import BUILT_IN, Dialect, dialect_of

_PLACEHOLDER = re.compile(r"\$(\w+)")
FILE_NAME = "<poolcheck program>"


class Program(NamedTuple):
    """Six stages, in the order in which they run. Any may be empty.

    An exception in `build`, `call` or `backward` is the backend's rejection of the case. One in
    the other stages is a fault in the adapter. The last four run again for each further call.

    The stages see the names that `Adapter.setup` made, `np`, and:

    - `x`, the input. It is float32 where the case is bfloat16, unless the adapter has
      `native_bfloat16`. For `max_unpool` it holds the pooled values, and `where` their indices.
    - `upstream(shape)`, the upstream gradient, as float64.

    `read` leaves numpy arrays, channels first and with the batch axis, in `y` and, if the case asks
    for them, `indices` and `gradient`. It may set `declared` to the shape that a graph promises.

    `$name` stands for `values[name]`, so that cases which differ only in numbers share one
    compilation.
    """

    describe: str = ""
    build: str = ""
    prepare: str = ""
    call: str = ""
    backward: str = ""
    read: str = ""
    values: Mapping[str, Any] = {}

    def printed(self, *stages: str) -> list[str]:
        """The lines of these stages, or of all, with the values written in."""
        text = "\n".join(filter(None, (getattr(self, name) for name in stages or STAGES)))
        return _PLACEHOLDER.sub(lambda name: literal(self.values[name[1]]), text).splitlines()

    def bind(self, names: dict[str, Any]) -> None:
        for name, value in self.values.items():
            names["_" + name] = value

    def run(self, stage: str, names: dict[str, Any]) -> None:
        if source := getattr(self, stage):
            exec(compiled(source), names)


STAGES = Program._fields[:-1]
# The first run once for a case, and the others each time that the case is called.
SETUP_STAGES, CALL_STAGES = STAGES[:2], STAGES[2:]
THEIRS = ("build", "call", "backward")


@lru_cache(maxsize=4096)
def compiled(source: str) -> CodeType:
    return compile(_PLACEHOLDER.sub(r"_\1", source), FILE_NAME, "exec")


def literal(value: object) -> str:
    if isinstance(value, Case):
        return f"Case.from_dict({value.to_dict()!r})"
    if isinstance(value, Dialect) and value.name in BUILT_IN and value == dialect_of(value.name):
        return repr(value.name)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if type(value) is tuple and len(value) > 1:
        return f"({', '.join(map(literal, value))})"
    return repr(value)


def lines(*parts: object) -> str:
    """Source from its lines, leaving out those that are empty or False."""
    return "\n".join([part for part in parts if part and isinstance(part, str)])


def keywords(arguments: Mapping[str, Any]) -> list[str]:
    return [f"{name}=${name}" for name in arguments]


def without_border(pad: Sequence[int]) -> str:
    """Source for the inner cells of `x`, which are all that a model with a Pad is fed."""
    begins, ends = pad[: len(pad) // 2], pad[len(pad) // 2 :]
    inside = [f"{begin}:{-end or ''}" for begin, end in zip(begins, ends, strict=True)]
    return f"x[:, :, {', '.join(inside)}].copy()"
