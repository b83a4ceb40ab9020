"""An ONNX file less its weights. Protobuf parses only a whole file, at several times its size."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from poolcheck.errors import UsageError

_LARGE = 2**14
_MOST_NESTING = 90
_MOST_FIELDS = 2**24
_TENSOR_HEAD = ("dims", "data_type", "name")
_FIXED_WIDTHS = {1: 8, 5: 4}
_VARINT, _DELIMITED = 0, 2


def load_without_weights(path: Path) -> Any:
    """A tensor of more than a few kilobytes keeps only its name, type and shape."""
    with path.open("rb") as file:
        try:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                light = _lightened(data, 0, len(data), onnx.ModelProto.DESCRIPTOR, 0)
            model = onnx.load_model_from_string(light)
        except Exception:  # Protobuf has an error type of its own.
            raise UsageError("not an ONNX model, or one that is damaged or cut short") from None
    if not model.HasField("graph"):
        raise UsageError("not an ONNX model: it has no graph")
    return model


def _lightened(data: mmap.mmap, start: int, end: int, message: Any, depth: int) -> bytes:
    if depth > _MOST_NESTING:
        raise ValueError("nested too deeply")
    parts = []
    for number, head, body, stop in _fields(data, start, end):
        field = message.fields_by_number.get(number)
        if not field or (message.name == "TensorProto" and field.name not in _TENSOR_HEAD):
            continue
        if field.message_type and stop - body > _LARGE:
            inner = _lightened(data, body, stop, field.message_type, depth + 1)
            parts += [_encoded(number << 3 | _DELIMITED), _encoded(len(inner)), inner]
        else:
            parts.append(data[head:stop])
    return b"".join(parts)


def _fields(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where its tag starts, its content starts, and it ends."""
    for _ in range(_MOST_FIELDS):
        if at == end:
            return
        tag, body = _varint(data, at)
        if tag & 7 == _DELIMITED:
            length, body = _varint(data, body)
            stop = body + length
        else:
            stop = _varint(data, body)[1] if tag & 7 == _VARINT else body + _FIXED_WIDTHS[tag & 7]
        if stop > end or tag < 8:
            break
        yield tag >> 3, at, body, stop
        at = stop
    raise ValueError("not a message")


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[at + count] & 127) << 7 * count
        if data[at + count] < 128:
            return value, at + count + 1
    raise ValueError("not a varint")


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encoded(value >> 7)
