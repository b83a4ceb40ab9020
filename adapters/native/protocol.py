"""Talking to the server in server/main.c, which calls a native kernel and guards its memory.

The server greets us with what the kernel exports. After that, each request gets one reply:

    request   function, placement, overread, scratch step, most blocks, 3 x buffer, pool, contents
    reply     magic, kind, status, number of marks, size, the marks, content

Every number is in the target's byte order, which the greeting's magic shows. A reply is found by
its magic, so a boot banner or a bare-metal kernel's printf between replies does no harm.
"""

from __future__ import annotations

import math
import os
import struct
import sys
import time
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from poolcheck.adapters.base import Crashed
from poolcheck.adapters.native import abi
from poolcheck.adapters.native.child import Child, Ended
from poolcheck.result import Array

FUNCTIONS = ("describe", "forward", "scratch", "backward", "prepare")  # In the greeting's order.
_REQUESTS = ("quit", "prepare", "forward", "backward")
_GUARDS = ("canaries", "pages", "sanitizer", "mpu")
_MAGIC = 0xF0706F6F6C6368F1
_MAGICS = {order: struct.pack(f"{order}Q", _MAGIC) for order in "<>"}
_HEAD_SIZE, _MARK_SIZE = 40, 16
_OUR_ORDER = "<" if sys.byteorder == "little" else ">"
_SCRATCH_ALIGNMENT = 16


class Kind(IntEnum):
    """What a reply says of the call."""

    GREETING = 0
    RETURNED = 1
    CHANGED_INPUT = 2  # It returned, and has written to x.
    NO_ROOM = 3
    TOO_MUCH_SCRATCH = 4
    CRASHED = 5
    OUT_OF_BLOCKS = 6
    COUNTS = 7


class Buffer(NamedTuple):
    """Its bytes are `zeros` zeros, then `content`, and then poison up to its size."""

    is_output: bool
    size: int
    itemsize: int
    content: bytes | bytearray = b""
    zeros: int = 0


class Settings(NamedTuple):
    """How the server places the buffers. The terms are those of core/arrays/guards.py."""

    placement: int
    alignment: int
    overread: int


class Reply(NamedTuple):
    kind: int
    status: int  # What the kernel's function returned.
    content: memoryview


class Server:
    """One running server. A call raises `Crashed` if it dies, and it cannot be used after that."""

    def __init__(self, words: Sequence[str], leads_group: bool = False) -> None:
        self.child = Child(words, leads_group)
        self._order = ""
        # With a number of basic blocks here, calls are traced, and stopped after so many.
        self.most_blocks = 0
        self.marks: list[Array] = []  # For each traced call, rows of a kind and a value.
        self.deadline = math.inf  # On `time.monotonic`. Past it, a call raises `TimeoutError`.

    def await_greeting(self) -> None:
        content = self._receive().content
        facts = struct.Struct(f"{self._order}{2 + len(FUNCTIONS)}q")
        guards, memory, *exported = facts.unpack_from(content)
        self.guards: str = _GUARDS[guards]
        self.memory: int = memory  # The bytes that there are for one call's buffers.
        self.functions = [name for name, found in zip(FUNCTIONS, exported, strict=True) if found]
        self.description = bytes(content[facts.size :]).decode(errors="replace")

    def prepare(self, pool: abi.Fields, settings: Settings) -> tuple[Reply, abi.Fields]:
        """The reply of `poolcheck_prepare`, and the pool as that has left it."""
        reply = self._ask("prepare", pool, (None, None, None), settings)
        return reply, abi.unpacked(reply.content, self._order)

    def call(
        self, function: str, pool: abi.Fields, buffers: Sequence[Buffer | None], settings: Settings
    ) -> tuple[Reply, list[memoryview | None]]:
        """The reply, and the bytes of each buffer that is an output, or an x that was changed."""
        reply = self._ask(function, pool, buffers, settings)
        rest, returned = reply.content, list[memoryview | None]()
        for number, buffer in enumerate(buffers):
            is_changed = number == 0 and reply.kind == Kind.CHANGED_INPUT
            if buffer and (buffer.is_output or is_changed):
                returned.append(memoryview(self._swapped(rest[: buffer.size], buffer.itemsize)))
                rest = rest[buffer.size :]
            else:
                returned.append(None)
        return reply, returned

    def finish(self) -> dict[str, bytes]:
        """Let it exit, and raise `Crashed` unless it does so cleanly.

        It returns the files of coverage counts that a bare-metal target could not write, by name.
        """
        counts = {}
        self.child.send(self._head("quit", (None, None, None), Settings(0, 0, 0)))
        self.child.end_input()
        try:
            while True:
                name, _, content = bytes(self._next_reply().content).partition(b"\0")
                counts[os.fsdecode(name)] = content
        except Ended as ended:
            if ended.status:
                raise self.child.crash(str(ended)) from None
            return counts
        finally:
            self.child.stop()

    def _ask(
        self, function: str, pool: abi.Fields, buffers: Sequence[Buffer | None], settings: Settings
    ) -> Reply:
        parts = [self._head(function, buffers, settings), abi.packed(pool, self._order)]
        contents = [self._swapped(each.content, each.itemsize) for each in buffers if each]
        self.child.send(b"".join([*parts, *contents]))
        return self._receive()

    def _head(self, function: str, buffers: Sequence[Buffer | None], settings: Settings) -> bytes:
        placement, alignment, overread = settings
        scratch_step = max(alignment, _SCRATCH_ALIGNMENT)
        numbers = [_REQUESTS.index(function), placement, overread, scratch_step, self.most_blocks]
        for buffer in buffers:
            if buffer is None:
                numbers += (0, 0, 0, 0, 0)
            else:
                role, step = 1 + buffer.is_output, max(alignment, buffer.itemsize)
                numbers += (role, buffer.size, step, buffer.zeros, len(buffer.content))
        return struct.pack(f"{self._order}20q", *numbers)

    def _swapped(
        self, data: bytes | bytearray | memoryview, itemsize: int
    ) -> bytes | bytearray | memoryview:
        """From our byte order to the target's, or back."""
        if self._order == _OUR_ORDER:
            return data
        return np.frombuffer(data, f"u{itemsize}").byteswap().tobytes()

    def _receive(self) -> Reply:
        try:
            return self._next_reply()
        except Ended as ended:
            self.child.log(self.child.received)
            raise self.child.crash(str(ended)) from None

    def _next_reply(self) -> Reply:
        received = self.child.received
        while not self._starts_with_magic(received):
            self._wait()
        while len(received) < _HEAD_SIZE:
            self._wait()
        kind, status, marks, size = struct.unpack_from(f"{self._order}8x4q", received)
        start = _HEAD_SIZE + marks * _MARK_SIZE
        while len(received) < start + size:
            self._wait()
        data = received[: start + size]
        del received[: start + size]
        if marks:
            numbers = np.frombuffer(data, f"{self._order}i8", 2 * marks, _HEAD_SIZE)
            self.marks.append(numbers.reshape(marks, 2))
        content = memoryview(data)[start:]
        if kind == Kind.CRASHED:
            raise self._crash(bytes(content).decode(errors="replace"))
        return Reply(kind, status, content)

    def _starts_with_magic(self, received: bytearray) -> bool:
        """It moves all that comes before a reply to the log."""
        if not received:
            return False
        for order in self._order or "<>":
            if (start := received.find(_MAGICS[order])) >= 0:
                self._order = order
                if start:
                    self.child.log(received[:start])
                    del received[:start]
                return True
        might_be_magic = len(_MAGICS["<"]) - 1
        self.child.log(received[:-might_be_magic])
        del received[:-might_be_magic]
        return False

    def _wait(self) -> None:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        self.child.exchange()

    def _crash(self, words: str) -> Exception:
        """A bare signal says little, so what the kernel printed last is added to it."""
        self.child.wait()
        is_bare_signal = words.startswith("killed by") and ":" not in words
        return self.child.crash(words) if is_bare_signal else Crashed(words)
