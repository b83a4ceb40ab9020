"""`exec:COMMAND`: a kernel in any language, behind JSON Lines. docs/exec.md has the protocol."""

from __future__ import annotations

import atexit
import json
import math
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from poolcheck import inputs
from poolcheck.adapters.base import Rejected, WrongType
from poolcheck.adapters.native import sanitizers
from poolcheck.adapters.native.child import Child, Ended
from poolcheck.adapters.native.described import Described
from poolcheck.adapters.program import Program
from poolcheck.case import Case
from poolcheck.errors import InvalidPool, Unsupported, UsageError
from poolcheck.result import Array

_REPLY_KEYS = ("shape", "values", "error", "unsupported")
_SPECIAL = ("nan", "inf", "-inf", "infinity", "-infinity")
# After a line that is no reply: the seconds in which the reply must follow, and more for each cell.
_PATIENCE, _PATIENCE_A_CELL = 1.5, 1e-4
_PATIENCE_AT_START = 5
_TELLING = re.compile(r"error|exception|panic|assert|fatal", re.I)


class Command(Described):
    def __init__(self, words: Sequence[str]) -> None:
        super().__init__({})
        self.words = words
        self._child: Child | None = None

    def load(self, say: Callable[[str], None]) -> str:
        if sys.platform == "win32":
            raise UsageError("exec: needs Linux or macOS")
        child = Child(self.words)
        try:
            text = child.receive(_description, _PATIENCE_AT_START)
        except Ended as ended:
            _end_alike(ended.status)
        finally:
            child.stop()  # Each worker starts its own.
        version = self.describe(text, Path(), ["backward"])
        self.has_backward = self.interface["backward"]
        self.names["command"] = self
        return version

    def last_words(self, stderr: str) -> str:
        """Runtimes end with a stack trace or their version, and say what happened before that."""
        if words := sanitizers.last_words(stderr):
            return words
        lines = [line.strip() for line in stderr.splitlines()[-30:] if line[:1].strip()]
        return next((line[:200] for line in reversed(lines) if _TELLING.search(line)), "")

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
        try:
            if not self._child:
                self._child = Child(self.words)
                atexit.register(self._child.stop)
                self._child.receive(_description, _PATIENCE_AT_START)
            if any(map(_reply, self._child.unasked())):
                raise UsageError("it printed two replies to one request")
            self._child.send(request.encode())
            patience = _PATIENCE + cells * _PATIENCE_A_CELL + self.milliseconds / 100
            return self._child.receive(_reply, patience)
        except Ended as ended:
            _end_alike(ended.status)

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


def _end_alike(status: int) -> NoReturn:
    """The worker ends as its child did, and so that is judged as any other backend's death."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
