"""Reading a baseline, and finding a backend's part of it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool, TypeAdapter

from poolcheck.adapters import registry
from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.cases.case import Case
from poolcheck.errors import UsageError, unknown
from poolcheck.features.region import Clause
from poolcheck.findings.report import KINDS
from poolcheck.oracles.rules import RULES
from poolcheck.runner.gate import migrations
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.gate.lock import Lock
from poolcheck.runner.gate.lock_file import BASELINE_FORMAT, parse_locks
from poolcheck.runner.gate.names import is_name_of
from poolcheck.storage.files import located, read_text, toml_document
from poolcheck.storage.schema_errors import Typed, as_list, check_format, one_of, validated

_LISTED = BeforeValidator(as_list)


def _as_clauses(given: Any) -> Any:
    """One clause may stand without its brackets."""
    listed: Any = as_list(given)
    return [listed] if listed and all(isinstance(term, str) for term in listed) else listed


class _Entry(migrations.Format1Fields):
    id: str
    backend: str
    name: str = ""
    kinds: Annotated[list[Annotated[str, one_of("kind", KINDS)]], _LISTED] = Field([])
    cause: str = ""
    rule: Annotated[str, one_of("rule", ["", *RULES])] = ""
    region: Annotated[list[list[str]], BeforeValidator(_as_clauses)] | None = None
    witness: dict[str, Any]
    earlier: Annotated[list[dict[str, Any]], _LISTED] = Field([])
    repeats: int = Field(1, ge=1, le=100_000)
    reason: str = ""
    link: str = ""
    flaky: StrictBool = False
    out_of_bounds: StrictBool = False


class _File(Typed):
    format: int = 1
    pinned: StrictBool = False  # Whether a lock file belongs beside it.
    known: Annotated[list[_Entry], _LISTED] = Field([])
    pins: Annotated[list[migrations.Format2Pins], _LISTED] = Field([])


_SCHEMA = TypeAdapter(_File)


@dataclass
class Record:
    """One backend's part of a baseline. The empty one lets no failure through."""

    faults: list[Fault] = field(default_factory=list)
    lock: Lock = field(default_factory=Lock)
    is_locked: bool = False  # Whether `lock` was recorded, even if it holds no case.


@dataclass
class Baseline:
    path: Path
    text: str = ""
    records: dict[str, Record] = field(default_factory=dict)  # By backend, as the file names it.
    default: Record = field(default_factory=Record)  # For a backend that it does not name.

    def names_of(self, spec: Spec) -> list[str]:
        """What the file calls this backend. An old file may have two spellings of one."""
        return [
            name
            for name, record in self.records.items()
            if is_name_of(name, spec, self.path.parent, is_old=record.lock.is_of_old_format)
        ]

    def record_for(self, spec: Spec) -> Record:
        own = [self.records[name] for name in self.names_of(spec)]
        if not own:
            return self.default
        fullest = max(own, key=lambda record: (record.is_locked, len(record.lock.tasks)))
        return replace(fullest, faults=[fault for record in own for fault in record.faults])


def lock_path(path: Path) -> Path:
    if path.suffix.lower() == ".lock":
        raise UsageError(f"{path} is a lock file: name the baseline beside it, which ends in .toml")
    return path.resolve().with_suffix(".lock") if path.is_symlink() else path.with_suffix(".lock")


def read_baseline(path: Path, updating: bool = False) -> Baseline:
    """An update makes what is missing."""
    baseline, lock, file = Baseline(path), lock_path(path), _parsed("")
    if path.exists():
        with located(path):
            baseline.text = read_text(path)
            file = _parsed(baseline.text)
            baseline.records = _records(file)
        if file.format == 1:
            baseline.default = Record([], migrations.format_1_lock(), is_locked=True)
    elif not updating:
        raise UsageError(f"{path}: there is no such baseline. To create it, add --update-baseline")
    if lock.exists():
        with located(lock):
            locks = parse_locks(read_text(lock))
        # Beside a file of an older format, a lock file can only be left over from another branch.
        if path.exists() and (file.pinned or file.format >= migrations.FIRST_WITH_LOCK_FILE):
            for name, own in locks.items():
                record = baseline.records.setdefault(name, Record())
                record.lock, record.is_locked = migrations.with_offers(own), True
    elif file.pinned and not updating:
        raise UsageError(
            f"{path} has its pins in {lock}, which is missing. Commit both files, or record the "
            "pins again with --update-baseline"
        )
    return baseline


def read_entries(path: Path) -> Baseline:
    """Without its pins."""
    with located(path):
        file = _parsed(read_text(path))
        file.pins = []
        return Baseline(path, records=_records(file))


def _parsed(text: str) -> _File:
    document = toml_document(text) or {"format": BASELINE_FORMAT}
    check_format(document, BASELINE_FORMAT)
    return validated(_SCHEMA, document)


def _records(file: _File) -> dict[str, Record]:
    records: dict[str, Record] = defaultdict(Record)
    ids: set[str] = set()
    for number, entry in enumerate(file.known):
        with located(f"known[{number}]"):
            if entry.id in ids:
                raise UsageError(f"id: {entry.id!r} is given twice")
            ids.add(entry.id)
            records[_checked_name(entry.backend)].faults.append(_fault(entry))
    for name, record in records.items():
        entries = [entry for entry in file.known if entry.backend == name]
        migrations.convert_entries(record.faults, entries)
        if any(entry.triggers is not None for entry in entries):
            record.lock, record.is_locked = migrations.format_1_lock(), True
    for number, table in enumerate(file.pins):
        with located(f"pins[{number}]"):
            record = records[_checked_name(table.backend)]
            record.lock, record.is_locked = migrations.format_2_lock(table, record.faults), True
    return dict(records)


def _checked_name(backend: str) -> str:
    spec = parse_spec(backend, must_exist=False)
    # It may be a plug-in that is not installed here, unless it is a slip away from one of ours.
    is_unknown = not spec.home and spec.target == f"{spec.name}:"
    if is_unknown and get_close_matches(spec.name.lower(), registry.BUILT_IN, 1, 0.75):
        raise UsageError(f"backend: {unknown('backend', spec.name, registry.BUILT_IN)}")
    return backend


def _fault(entry: _Entry) -> Fault:
    if entry.region is None and entry.triggers is None:
        raise UsageError(f"{'triggers' if entry.kind else 'region'}: this field is required")
    if not (kinds := entry.kinds or ([entry.kind] if entry.kind else [])):
        raise UsageError(f"{'kind' if entry.region is None else 'kinds'}: this field is required")
    with located("witness"):
        witness = Case.from_dict(entry.witness)
    with located("earlier"):
        earlier = list(map(Case.from_dict, entry.earlier))
    with located("region"):
        region = tuple(map(Clause.parse, entry.region or ()))
    return Fault(
        id=entry.id,
        name=entry.name or entry.rule or entry.id,
        region=region,
        witness=witness,
        kinds=kinds,
        cause=entry.cause,
        rule=entry.rule,
        earlier=earlier,
        repeats=entry.repeats,
        reason=entry.reason,
        link=entry.link,
        flaky=entry.flaky,
        out_of_bounds=entry.out_of_bounds,
    )
