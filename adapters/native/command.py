"""`exec:COMMAND`: a kernel in any language, behind JSON Lines. docs/exec.md has the protocol."""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from poolcheck.adapters.base import Rejected, WrongType
from poolcheck.adapters.native.child import Child, Ended
from poolcheck.adapters.native.described import Described
from poolcheck.adapters.program import Program
from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.errors import InvalidPool, Unsupported, UsageError
from poolcheck.result import Array

Message = TypeVar("Message")

_REPLY_KEYS = ("shape", "values", "error", "unsupported")
_SPECIAL = ("nan", "inf", "-inf", "infinity", "-infinity")
# After a line that is no reply: the seconds in which the reply must follow, and more for each cell.
_PATIENCE, _PATIENCE_A_CELL = 1.5, 1e-4
_PATIENCE_AT_START, _PATIENCE_AT_END = 5, 0.5
_TELLING = re.compile(r"error|exception|panic|assert|fatal", re.I)


class Command(Described):
    def __init__(self, words: Sequence[str]) -> None:
        super().__init__({})
        self.words = words
        self._child: Child | None = None

    def load(self, say: Callable[[str], None]) -> str:
        child = Child(self.words)
        try:
            text = _receive(child, _description, _PATIENCE_AT_START)
        except Ended as ended:
            raise UsageError(str(_crash(child, ended))) from None
        finally:
            child.stop(_PATIENCE_AT_END)  # Each worker starts its own.
        version = self.describe(text, self._folder(), ["backward"])
        self.has_backward = self.interface["backward"]
        self.names["command"] = self
        return version

    def _folder(self) -> Path:
        """The folder of its script, as in `node kernels/pool.js`, or else of its program."""
        program, *arguments = self.words
        script = next((word for word in arguments if os.path.isfile(word)), program)  # noqa: PTH113
        return Path(script).parent

    def finish(self) -> None:
        """A leak check, or damage to the heap, may show only as the command exits."""
        child, self._child = self._child, None
        if child:
            child.end_input()
            ended = child.wait()
            child.stop()
            if ended.status:
                raise _crash(child, ended)

    def program(self, case: Case) -> Program:
        where = ", where" if case.definition.inverts else ""
        call = f"y, indices, gradient = command.ask($case, x{where})"
        return Program(call=call, values={"case": case})

    def request(self, case: Case, x: Array, where: Array | None = None) -> str:
        fields = case.to_dict()
        fields.pop("fill", None)
        if where is None:
            fields["input"] = self._flat(x)
        else:
            fields.pop("input", None)
            fields["pooled_shape"] = x.shape
            fields |= {"pooled_values": self._flat(x), "pooled_indices": self._flat(where)}
        with suppress(InvalidPool):
            bound = case.under(self.judged_by)
            fields |= {"output_shape": bound.output_shape, "resolved_pads": bound.resolved_pads}
            if case.gradient:
                fields["grad_output"] = self._flat(inputs.upstream_gradient(bound.output_shape))
        return json.dumps(fields, allow_nan=False)

    def _flat(self, array: Array) -> list[float | str]:
        numbers: list[Any] = inputs.widened(self.stored(array)).ravel().tolist()
        return numbers if array.dtype.kind in "iu" else list(map(inputs.json_number, numbers))

    def ask(self, case: Case, x: Array, where: Array | None = None) -> tuple[Array | None, ...]:
        reply = self._reply_to(self.request(case, x, where), case.cells)
        if reply.get("unsupported") is not None:
            raise Unsupported(str(reply["unsupported"])[:200])
        if reply.get("error") is not None:
            raise Rejected(str(reply["error"])[:1500])
        shape = reply.get("shape")
        is_shape = isinstance(shape, list) and all(type(n) is int and n >= 0 for n in shape)
        if not shape or not is_shape or len(shape) != len(case.input_shape):
            raise WrongType(f"shape must list N, C and a size for each axis, got {shape!r:.60}")
        values, indices, gradient = self._array(reply, "values", shape, case.dtype), None, None
        if case.return_indices:
            indices = self._array(reply, "indices", shape, "int64")
        if case.gradient:
            gradient = self._array(reply, "gradient", case.input_shape, case.dtype)
        return values, indices, gradient

    def _reply_to(self, request: str, cells: int) -> dict[str, Any]:
        is_new = self._child is None
        child = self._child = self._child or Child(self.words)
        try:
            if is_new:
                _receive(child, _description, _PATIENCE_AT_START)
            child.exchange(0)
            while (line := _next_line(child)) is not None:
                if _reply(line):
                    raise UsageError("it printed two replies to one request")
            child.send(request.encode() + b"\n")
            patience = _PATIENCE + cells * _PATIENCE_A_CELL + self.milliseconds / 100
            return _receive(child, _reply, patience)
        except Ended as ended:
            raise _crash(child, ended) from None

    def _array(self, reply: dict[str, Any], key: str, shape: Sequence[int], dtype: str) -> Array:
        listed, cells = reply.get(key), math.prod(shape)
        if not isinstance(listed, list) or len(listed) != cells:
            got = f"{len(listed)}" if isinstance(listed, list) else f"{listed!r:.40}"
            raise WrongType(f"{key} must be a flat list of {cells} numbers, got {got}")
        numbers = _wholes if dtype in inputs.INTEGER_DTYPES else _reals
        try:
            flat = inputs.cast(numbers(listed, dtype), dtype)
            return self.channels_first(flat.reshape(self.stored_shape(shape)))
        except (ValueError, OverflowError) as error:
            raise WrongType(f"{key}: {error}") from None


def _wholes(listed: list[Any], dtype: str) -> list[Any]:
    lowest, highest = inputs.RANGES[dtype][:2]
    for value in listed:
        if type(value) not in (int, float) or not lowest <= value <= highest or value % 1:
            raise ValueError(f"{json.dumps(value):.40} is not a value of {dtype}")
    return listed


def _reals(listed: list[Any], dtype: str) -> list[Any]:
    for value in listed:
        if type(value) not in (int, float) and str(value).lower() not in _SPECIAL:
            raise ValueError(f'{json.dumps(value):.40} is not a number, "nan", "inf" or "-inf"')
    return list(map(float, listed))


def _description(line: str) -> str | None:
    return line if line.startswith("{") else None


def _reply(line: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if line.startswith("{") and not (reply := json.loads(line)).keys().isdisjoint(_REPLY_KEYS):
            return dict(reply)
    return None


def _next_line(child: Child, searched: int = 0) -> str | None:
    """A whole line that has come, if any. The first `searched` bytes hold no end of a line."""
    if (end := child.received.find(b"\n", searched)) < 0:
        return None
    line = child.received[:end].decode("utf-8-sig", "replace").strip()
    del child.received[: end + 1]
    return line


def _receive(child: Child, parse: Callable[[str], Message | None], patience: float) -> Message:
    """The next line that parses. Others are its log, if one that parses follows so soon."""
    stray, deadline, searched = "", math.inf, 0
    while time.monotonic() < deadline:
        line = _next_line(child, searched)
        searched = len(child.received) if line is None else 0
        if line is None:
            child.exchange()
        elif (message := parse(line)) is not None:
            return message
        elif line:
            stray, deadline = line[:200], min(deadline, time.monotonic() + patience)
            child.log(f"{stray}\n".encode())
    raise UsageError(
        f"it printed {stray!r}, which is not what the protocol calls for. "
        "Print one JSON object a line, and logs to standard error"
    )


def _crash(child: Child, ended: Ended) -> Exception:
    """Runtimes end with a stack trace or their version, and say what happened before that."""
    lines = [line.strip() for line in child.printed().splitlines()[-30:] if line[:1].strip()]
    cause = next((line[:200] for line in reversed(lines) if _TELLING.search(line)), "")
    return child.crash(str(ended), cause)
