"""Writing what a run has found into a baseline, without losing a word that people wrote there."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomlkit
from filelock import SoftFileLock, Timeout
from tomlkit.container import Container
from tomlkit.items import AoT, Array, Comment, Table

from poolcheck.adapters.spec import Spec
from poolcheck.errors import UsageError
from poolcheck.findings.notation import printable
from poolcheck.runner.gate.baseline import Baseline, Record, lock_path, read_baseline
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.gate.lock import Lock
from poolcheck.runner.gate.lock_file import BASELINE_FORMAT, locks_text
from poolcheck.runner.gate.migrations import OUTDATED_KEYS
from poolcheck.runner.gate.names import name_of
from poolcheck.runner.tasks import brief
from poolcheck.storage.files import check_writable, located, toml_document, write_atomically

_HEADER = """\
# Known faults. `poolcheck run --baseline FILE` fails only on others; --update-baseline adds them.
# Give an entry a `reason` or a `link`, or add comments: an update keeps them.
"""
_OUR_COMMENT = "# Pins: what the backend did on each fixed case. --update-baseline writes them."
_WAIT_TO_WRITE, _WAIT_TO_START = 30, 5  # Seconds. Another update holds the file for less than one.


@dataclass
class Revision:
    """What a run would change in one backend's part."""

    spec: Spec
    lock: Lock
    added: list[Fault] = field(default_factory=list)
    kept: list[Fault] = field(default_factory=list)  # The known faults that are still there.
    # By id, the number of newly failing cases that each of those now stands for.
    widened: dict[str, int] = field(default_factory=dict)
    # By the id of each merged entry, the entry that inherits its reason and link.
    merged: dict[str, str] = field(default_factory=dict)
    fixed: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # What has moved among the pins, in words.

    def beside(self, old: Baseline) -> Revision:
        """For a second kind of CPU: what is gone here may still be there on the first."""
        first = old.record_for(self.spec).lock
        if not first.tasks and not first.cases:
            return self
        return replace(self, lock=self.lock.accepting_either(first), fixed=[])


def check_updatable(path: Path) -> None:
    """Both files are checked before the run, so that its results are not lost."""
    for each in path, lock_path(path):
        check_writable(each)
    with _held(path, _WAIT_TO_START):
        pass


def update_baseline(read: Baseline, revisions: Sequence[Revision]) -> None:
    """`read` is the baseline as the run saw it. Others' updates since then are kept."""
    path = read.path
    with _held(path, _WAIT_TO_WRITE):
        now = read_baseline(path, updating=True)
        locks = {name: record.lock for name, record in now.records.items() if record.is_locked}
        with located(path):
            file = _File(now.text.replace("\r\n", "\n"))
            for revision in revisions:
                if _part_for(revision.spec, now) != _part_for(revision.spec, read):
                    raise UsageError(
                        f"its part for {revision.spec.text} changed during this run, so it is "
                        "left as it is. Update it again"
                    )
                names, name = now.names_of(revision.spec), name_of(revision.spec, path.parent)
                locks = {key: lock for key, lock in locks.items() if key not in names}
                locks[name] = revision.lock
                file.revise(revision, names, name)
            toml_document(text := file.text())
        # The lock file goes first, as a baseline of format 2 has its only pins in the other file.
        write_atomically(lock_path(path), locks_text(locks))
        write_atomically(path, text.replace("\n", "\r\n") if "\r\n" in now.text else text)


def _part_for(spec: Spec, baseline: Baseline) -> list[Record]:
    return [baseline.records[name] for name in baseline.names_of(spec)]


@contextmanager
def _held(path: Path, seconds: float) -> Iterator[None]:
    marker = path.resolve().with_name(f".{path.name}.lock")
    try:
        with SoftFileLock(marker, timeout=seconds):
            yield
    except Timeout:
        raise UsageError(
            f"{path}: another update holds {marker}. If none runs, delete that"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


class _File:
    """The comments at its top, and its entries.

    tomlkit stores a comment above an entry as the last item of the entry before.
    """

    def __init__(self, text: str) -> None:
        self.top, self.entries = tomlkit.document(), list[Table]()
        for key, item in tomlkit.parse(text if text.strip() else _HEADER).body:
            name = key.key.strip().lower() if key else ""
            if name == "known":
                self._take_entries(item)
            elif name or isinstance(item, Comment):
                self._keep_comments(item, len(self.entries))
            else:
                self.top.add(tomlkit.nl())
            if name == "format":  # Here, so that a comment above the first entry stays with that.
                self.top.update(format=BASELINE_FORMAT, pinned=True)

    def _take_entries(self, item: Any) -> None:
        if isinstance(item, AoT):
            self.entries += item.body
            return
        self._keep_comments(item, len(self.entries))  # They were written in some other way.
        self.entries += map(_table, item.unwrap() if isinstance(item, Array) else [item.unwrap()])

    def _keep_comments(self, item: Any, position: int) -> None:
        """Of an item that goes, which stood before the entry at `position`."""
        before = self.entries[position - 1].value if position else self.top
        for text in _comments(item):
            if text != _OUR_COMMENT:
                before.add(tomlkit.comment(text.removeprefix("#").strip()))

    def revise(self, revision: Revision, names: Sequence[str], name: str) -> None:
        own = {_get(e, "id"): e for e in self.entries if _get(e, "backend") in names}
        for entry in own.values():
            _set(entry, "backend", name)
        for fault in revision.kept:
            is_outdated = any(key.strip().lower() in OUTDATED_KEYS for key in own[fault.id])
            if fault.region and (is_outdated or fault.id in revision.widened):
                self._widen(own[fault.id], fault)
        for id_, into in revision.merged.items():
            _hand_on(own[id_], own[into])
        for id_ in *revision.fixed, *revision.merged:
            position = next(n for n, entry in enumerate(self.entries) if entry is own[id_])
            self._keep_comments(self.entries.pop(position), position)
        for fault in revision.added:
            taken = {_get(entry, "id") for entry in self.entries}
            ids = itertools.chain([fault.id], (f"{fault.id}-{n}" for n in itertools.count(2)))
            fault = replace(fault, id=next(id_ for id_ in ids if id_ not in taken))
            self.entries.append(_table(_fields(fault, name)))

    def _widen(self, entry: Table, fault: Fault) -> None:
        for key in [key for key in entry if key.strip().lower() in OUTDATED_KEYS]:
            self._keep_comments(entry.value.item(key), self.entries.index(entry))
            del entry[key]
        fields = _fields(fault, "")
        for key in "kinds", "region":
            if _get(entry, key) != fields[key]:
                if isinstance(old := _get(entry, key), Array):
                    for text in _comments_within(old):
                        entry.add(tomlkit.comment(text.removeprefix("#").strip()))
                _set(entry, key, fields[key])

    def text(self) -> str:
        self.top.update(format=BASELINE_FORMAT, pinned=True)
        texts = [tomlkit.dumps(self.top)]
        for entry in self.entries:
            entry.display_name = None  # Tables of one array must be spelt alike.
            texts.append(tomlkit.dumps({"known": AoT([entry], parsed=True)}))
        # A comment that ends one text belongs to the next entry, so nothing comes between them.
        ends = ("\n" if _ends_in_comment(text) else "\n\n" for text in texts)
        whole = "".join(text.strip("\n") + end for text, end in zip(texts, ends, strict=True))
        return whole.rstrip("\n") + "\n"


def _ends_in_comment(text: str) -> bool:
    return text.strip().rpartition("\n")[2].lstrip().startswith("#")


def _comments(item: Any) -> Iterator[str]:
    if isinstance(item, AoT):
        yield from (text for table in item.body for text in _comments(table))
        return
    if isinstance(item, Array):
        yield from _comments_within(item)
    if (trivia := vars(item).get("_trivia")) and trivia.comment:
        yield trivia.comment
    if isinstance(body := getattr(item, "value", None), Container):
        yield from (text for _, each in body.body for text in _comments(each))


def _comments_within(array: Array) -> Iterator[str]:
    for each in array._iter_items():  # tomlkit has no public way to an array's comments.
        yield from _comments(each)


def _get(entry: Table, name: str) -> Any:
    return next((entry[key] for key in entry if key.strip().lower() == name), None)


def _set(entry: Table, name: str, value: Any) -> None:
    if _get(entry, name) != value:
        entry[next((key for key in entry if key.strip().lower() == name), name)] = value


def _hand_on(entry: Table, into: Table) -> None:
    words = [_get(into, "reason"), _get(entry, "reason")]
    if (link := _get(entry, "link")) and not _get(into, "link"):
        _set(into, "link", str(link))
    elif link and link != _get(into, "link"):
        words.append(f"see also {link}")
    if reason := "; ".join(dict.fromkeys(map(str, filter(None, words)))):
        _set(into, "reason", reason)


def _fields(fault: Fault, backend: str) -> dict[str, Any]:
    fields = {
        "id": fault.id,
        "name": fault.name,
        "backend": backend,
        "kinds": fault.kinds,
        "cause": printable(fault.cause),
        "rule": fault.rule,
        "region": [list(clause.terms) for clause in fault.region],
        "witness": brief(fault.witness),
        "earlier": list(map(brief, fault.earlier)),
        "repeats": fault.repeats if fault.repeats > 1 else None,
        "reason": fault.reason,
        "link": fault.link,
    }
    return {key: value for key, value in fields.items() if value}


def _table(fields: dict[str, Any]) -> Table:
    table = tomlkit.table()
    table.update({key: _inline(value) for key, value in fields.items()})
    return table


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list) and any(isinstance(each, dict) for each in value):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value
