"""A folder that `repro` or `export` writes to, with a record of which files are still ours."""

from __future__ import annotations

import filecmp
import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from poolcheck.errors import UsageError
from poolcheck.storage.files import check_not_read, check_writable, located, write_atomically

BACKUPS = ".poolcheck-replaced"
_PLAIN_NAME = re.compile(r"[\w-]+\.\w+")


class Folder:
    def __init__(self, path: Path, command: str, inputs: Sequence[Path] = ()) -> None:
        self.path, self._inputs = path, inputs
        self._record = path / f".poolcheck-{command}.json"
        self.digests: dict[str, str] = {}  # By name, of each file as we wrote it.
        # Files that look like ours but are in no record. They may hold edits, so copies are kept.
        self.unrecorded: set[str] = set()
        self._backups: list[Path] = []
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            listed = json.loads(self._record.read_bytes())
            self.digests = {n: digest for n, digest in listed.items() if _PLAIN_NAME.fullmatch(n)}

    def adopt(self, name: str, form: bytes) -> None:
        """Takes a file for that of a release that kept no record, if it starts as `form` says."""
        path = self.path / name
        if name not in self.digests and _PLAIN_NAME.fullmatch(name) and path.is_file():
            with located(path):
                if re.match(form, path.read_bytes(), re.S):
                    self.unrecorded.add(name)

    def is_edited(self, name: str) -> bool:
        path = self.path / name
        return name in self.digests and path.is_file() and _digest(path) != self.digests[name]

    def check(self, name: str) -> None:
        check_not_read(path := self.path / name, self._inputs)
        if not os.path.lexists(path):
            return
        check_writable(path)
        if path.is_file() and not path.stat().st_size:
            return
        advice = "Choose another --out, or delete it first"
        if self.is_edited(name):
            raise UsageError(f"cannot write {path}: it has been edited since we wrote it. {advice}")
        if name not in self.digests and name not in self.unrecorded:
            raise UsageError(f"cannot write {path}: poolcheck did not write that file. {advice}")

    @contextmanager
    def replacing(self, names: Collection[str], stale: Collection[str] = ()) -> Iterator[None]:
        """The block makes the folder and writes `names`, and `stale` go. All are checked first."""
        stale = [name for name in stale if (self.path / name).is_file()]
        for name in *names, *stale:
            self.check(name)
        with located(f"cannot write to {self.path}"):
            copies = {name: self._copy(name) for name in self.unrecorded & {*names, *stale}}
        try:
            yield
            for name in stale:
                (self.path / name).unlink()
        finally:  # So that the next run also knows the files of one that was interrupted.
            self._drop_needless(copies)
            self.digests |= {n: _digest(self.path / n) for n in names if (self.path / n).is_file()}
            present = {n: digest for n, digest in self.digests.items() if (self.path / n).exists()}
            if present or self._record.exists():
                write_atomically(self._record, json.dumps(present, indent=1) + "\n")

    def remarks(self) -> list[str]:
        if not self._backups:
            return []
        return [
            "The folder had no record of its files, so any edits to them could not be told. "
            f"Copies of those that were replaced are in {self.path / BACKUPS}"
        ]

    def _copy(self, name: str) -> Path:
        shutil.copy2(self.path / name, copy := backup_path(self.path, name))
        return copy

    def _drop_needless(self, copies: dict[str, Path]) -> None:
        for name, copy in copies.items():
            if (self.path / name).exists() and filecmp.cmp(self.path / name, copy, shallow=False):
                copy.unlink()
            else:
                self._backups.append(copy)
        with suppress(OSError):  # It is absent, or holds copies.
            (self.path / BACKUPS).rmdir()


def backup_path(folder: Path, name: str) -> Path:
    """A free one, with an ending that no reader of case files takes up."""
    (folder / BACKUPS).mkdir(exist_ok=True)
    paths = (folder / BACKUPS / f"{name}.{number}.bak" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def _digest(path: Path) -> str:
    """The same after a checkout that has changed the line endings."""
    digest = hashlib.sha256()
    with located(path), path.open("rb") as file:
        for text in file:
            digest.update(text.replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]
