"""Reading users' files within limits, and writing ours atomically."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from poolcheck.errors import UsageError

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 32
_CONFLICT = re.compile(r"^(<{7}|>{7})( |\r?$)", re.M)
_BLANK = re.compile(r"\s*")
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[{])|([\]}])')
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_TOO_DEEP = f"brackets are nested past the limit of {MAX_NESTING}"


@contextmanager
def located(place: object) -> Iterator[None]:
    """Turn whatever is wrong with a file into a `UsageError` that says where."""
    try:
        yield
    except RecursionError:
        raise UsageError(f"{place}: {_TOO_DEEP}") from None
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{place}: not UTF-8 text (byte {error.start}). Save it as UTF-8"
        ) from None
    except OSError as error:
        raise UsageError(f"{place}: {error.strerror or error}") from None
    except ValueError as error:
        raise UsageError(f"{place}: {error}") from None


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"the file is past the size limit of {MAX_FILE_BYTES // 2**20} MiB")
    return data.decode(json.detect_encoding(data))


def read_toml(path: Path) -> dict[str, Any]:
    return toml_document(read_text(path))


def toml_document(text: str) -> dict[str, Any]:
    import tomllib  # A worker's interpreter may be too old to have it.

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        _check_merged(text)
        raise


def _check_merged(text: str) -> None:
    if marker := _CONFLICT.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise UsageError(f"line {line}: a merge conflict marker. Resolve the conflict first")


def json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line number: one for JSON, many for JSON Lines."""
    _check_nesting(text)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, counted, position = 1, 0, 0
    while (position := _BLANK.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            _check_merged(text)
            found = text[error.pos : error.pos + 20].partition("\n")[0]
            raise UsageError(
                f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}, "
                f"found {repr(found) if found else 'the end'}"
            ) from None
        except UsageError as error:
            raise UsageError(f"line {line}: {error}") from None
        yield line, value


def _check_nesting(text: str) -> None:
    """The decoder would overflow the C stack in a host that has raised the recursion limit."""
    steps = (bool(token[1]) - bool(token[2]) for token in _STRING_OR_BRACKET.finditer(text))
    if any(depth > MAX_NESTING for depth in itertools.accumulate(steps)):
        raise UsageError(_TOO_DEEP)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise UsageError(f"{key}: this field is given twice")
        fields[key] = value
    return fields


def check_writable(path: Path) -> None:
    """Refuse a path before the work starts, not after it."""
    with located(f"cannot write {path}"):
        if path.is_dir():
            raise UsageError("it is a folder")
        if (descriptor := _descriptor(path)) is not None:
            os.write(descriptor, b"")
        elif path.exists() and not os.access(path, os.W_OK):
            raise UsageError("it is read-only")
        elif not is_stream(path):
            tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()


def check_not_read(path: Path, inputs: Iterable[Path]) -> None:
    if any(is_same_file(path, each) for each in inputs):
        raise UsageError(f"cannot write {path}: this command reads that file. Choose another path")


def is_same_file(one: Path, other: Path) -> bool:
    """Through links of both kinds, and whether or not it is there yet. A device is no file."""
    with suppress(OSError):
        return one.samefile(other) and one.is_file()
    return os.path.realpath(one) == os.path.realpath(other)


def make_folder(path: Path) -> None:
    with located(f"cannot write to {path}"):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """What is written replaces `path` only if the block ends well. A stream is appended to."""
    with located(f"cannot write {path}"):
        if is_stream(path):
            with _appending(path) as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".poolcheck-{uuid.uuid4().hex}")
        try:
            with draft.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def is_stream(path: Path) -> bool:
    """Whether others write to it too: a device, a pipe, a redirected output or a job summary."""
    is_device = path.exists() and not path.is_file()
    return is_device or _descriptor(path) is not None or _is_job_summary(path)


def _is_job_summary(path: Path) -> bool:
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return summary is not None and is_same_file(path, Path(summary))


def _descriptor(path: Path) -> int | None:
    """The one by which this process has it open already, as after `>> log`."""
    if named := _DESCRIPTOR.fullmatch(path.as_posix()):
        return int(named[1])
    for descriptor in 1, 2:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _appending(path: Path) -> BinaryIO:
    if (descriptor := _descriptor(path)) is not None:
        # Opened anew it would have a position of its own, and later output would overwrite ours.
        sys.stdout.flush()
        return open(descriptor, "ab", closefd=False)
    file = path.open("ab")
    if path.is_file() and file.tell():
        file.write(b"\n\n")  # Ends the Markdown block that came before.
    return file
