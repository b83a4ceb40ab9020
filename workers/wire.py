"""What crosses between the runner and a worker: plain data and raw bytes, never numpy's pickles."""

from __future__ import annotations

import pickle
from typing import IO, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from poolcheck.arrays.inputs import numpy_dtype
from poolcheck.cases.case import Case
from poolcheck.result import Array, Result

PROTOCOL = 5
# Shape, dtype and bytes. An array far larger than any right answer comes without its bytes.
Packed: TypeAlias = tuple[tuple[int, ...], str, bytes | None]
Status: TypeAlias = Literal[
    "returned",
    "unchanged",  # An optimiser left the model's answer as it was.
    "unsupported",
    "rejected",
    "gave up",  # On a huge argument, as it may: it refused, or ran out of time or memory.
    "wrong type",
    "crash",
    "out of memory",
    "timeout",
    "cut short",  # It gave no answer in a brief wait, which proves nothing.
]
DEATHS = ("crash", "out of memory", "timeout")


class Item(NamedTuple):
    """One case, as a worker is sent it."""

    case: Case
    arrays: dict[str, Packed]
    # How often to call the backend. The first call gives the answer, and the second must give the
    # same. Each further one places the buffers otherwise, and must only stay inside them: a sum
    # may round otherwise when it is not aligned.
    calls: int
    most_cells: int  # A larger array than this is not worth sending back.
    is_shared: bool  # Whether a converter may put it in one model with the others of its request.
    refusal: str = ""  # Why there is nothing to call the backend with.


class Answer(NamedTuple):
    """What a backend did with a case, before any judgement."""

    status: Status
    message: str = ""
    stage: str = ""  # Of the program, if it raised.
    # Values, indices within the plane, gradient, and indices as the backend numbers them.
    parts: tuple[Packed | None, ...] = ()
    declared_shape: tuple[int, ...] | None = None
    repeats: bool = True
    kept_input: bool = True

    @property
    def result(self) -> Result | None:
        if not self.parts:
            return None
        values, indices, gradient, _ = self.parts
        assert values
        return Result(
            unpack(values),
            indices and unpack(indices),
            gradient and unpack(gradient),
            self.declared_shape,
        )

    @property
    def own_indices(self) -> Array | None:
        packed = self.parts and (self.parts[3] or self.parts[1])
        return unpack(packed) if packed else None


def send(stream: IO[bytes], message: object) -> None:
    data = pickle.dumps(message, PROTOCOL)
    stream.write(len(data).to_bytes(8, "little"))
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Raises `EOFError` if the other end has gone."""
    size = int.from_bytes(stream.read(8), "little")
    if len(data := stream.read(size)) < max(size, 1):
        raise EOFError
    return pickle.loads(data)


def pack(array: Array, most_cells: float = float("inf")) -> Packed:
    code = array.dtype.str
    data = array.tobytes() if array.size <= most_cells else None
    return array.shape, array.dtype.name if code[1] == "V" else code, data


def unpack(packed: Packed) -> Array:
    shape, code, data = packed
    if data is None:
        return np.broadcast_to(np.zeros((), numpy_dtype(code)), shape)
    return np.frombuffer(data, numpy_dtype(code)).reshape(shape)
