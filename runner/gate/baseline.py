"""Reading a baseline, and finding a backend's part of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool, TypeAdapter

from poolcheck.adapters import registry
from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.case import Case
from poolcheck.errors import UsageError, unknown
from poolcheck.files import located, read_text, toml_document
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause
from poolcheck.report import KINDS
from poolcheck.runner.gate import migrations
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.gate.lock import BASELINE_FORMAT, Lock, parse_locks
from poolcheck.validation import Typed, as_list, check_format, one_of, validated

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


class _File(Typed):
    format: int = 1
    pinned: StrictBool = False  # Whether a lock file belongs beside it.
    known: Annotated[list[_Entry], _LISTED] = Field([])
    pins: Annotated[list[migrations.Format2Pins], _LISTED] = Field([])


_SCHEMA = TypeAdapter(_File)


@dataclass
class Gate:
    """One backend's part of a baseline. The empty one lets no failure through."""

    faults: list[Fault] = field(default_factory=list)
    lock: Lock = field(default_factory=Lock)

    @property
    def has_pins(self) -> bool:
        return bool(self.lock.tasks or self.lock.cases)

    @property
    def is_recorded(self) -> bool:
        return self.has_pins or bool(self.faults)


@dataclass
class Baseline:
    path: Path
    text: str = ""
    gates: dict[str, Gate] = field(default_factory=dict)  # By backend, as the file names it.

    def names_of(self, spec: Spec) -> list[str]:
        """What the file calls this backend. A file that has moved is known by its name."""
        own, exact, moved = _path_of(spec), [], []
        for name in self.gates:
            other = parse_spec(name, must_exist=False)
            if other.identity != spec.identity:
                continue
            if spec.target.startswith("exec:"):
                if other.target == spec.target:
                    exact.append(name)
            elif file := self._file_of(name):
                parts = file.with_suffix("").parts
                if parts == own or (not spec.file and parts[-len(own) :] == own):
                    exact.append(name)
                elif not file.exists():
                    moved.append(name)
            elif not spec.target or own[-len(parts := _path_of(other)) :] == parts:
                exact.append(name)
        return exact or moved

    def gate_for(self, spec: Spec) -> Gate:
        gates = [self.gates[name] for name in self.names_of(spec)]
        locks = sorted(gates, key=lambda gate: not gate.has_pins)
        faults = [fault for gate in gates for fault in gate.faults]
        return Gate(faults, locks[0].lock) if gates else Gate()

    def check_names(self, specs: Iterable[Spec]) -> None:
        """A file that was renamed must not pass for a new backend, which has no gate."""
        names = {spec: self.names_of(spec) for spec in specs}
        strangers = [s for s, own in names.items() if not any(self.gates[n].has_pins for n in own)]
        for name in self.gates.keys() - {name for own in names.values() for name in own}:
            if strangers and (file := self._file_of(name)) and not file.exists():
                new = strangers[0].name_from(self.path.parent)
                raise UsageError(
                    f"{self.path} has no pins for {strangers[0].text}, and has a record of {name}, "
                    f"whose file is gone. If you renamed it, replace {name} by {new} in "
                    f"{self.path} and {lock_path(self.path)}. If it is another backend, record it "
                    "with --update-baseline"
                )

    def _file_of(self, name: str) -> Path | None:
        """A baseline gives a path from its own folder."""
        if not (file := parse_spec(name, must_exist=False).file):
            return None
        if not Path(name).is_absolute() and file.is_relative_to(Path.cwd()):
            file = self.path.parent / file.relative_to(Path.cwd())
        return file.resolve()


def _path_of(spec: Spec) -> tuple[str, ...]:
    """The parts of its file's path, or of its module's name."""
    if spec.file:
        return spec.file.resolve().with_suffix("").parts
    return tuple(spec.target.rpartition(":")[0].split("."))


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
            baseline.gates = _gates(file)
    elif not updating:
        raise UsageError(f"{path}: there is no such baseline. To create it, add --update-baseline")
    if lock.exists():
        with located(lock):
            locks = parse_locks(read_text(lock))
        is_current = path.exists() and (file.pinned or file.format == BASELINE_FORMAT)
        for name in locks if is_current else ():
            baseline.gates.setdefault(name, Gate()).lock = locks[name]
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
        return Baseline(path, gates=_gates(file))


def _parsed(text: str) -> _File:
    document = toml_document(text) or {"format": BASELINE_FORMAT}
    check_format(document, BASELINE_FORMAT)
    return validated(_SCHEMA, document)


def _gates(file: _File) -> dict[str, Gate]:
    gates: dict[str, Gate] = defaultdict(Gate)
    ids: set[str] = set()
    for number, entry in enumerate(file.known):
        with located(f"known[{number}]"):
            if entry.id in ids:
                raise UsageError(f"id: {entry.id!r} is given twice")
            ids.add(entry.id)
            gates[_checked_name(entry.backend)].faults.append(_fault(entry))
    for name, gate in gates.items():
        migrations.convert_entries(gate.faults, [e for e in file.known if e.backend == name])
        if any(fault.also_needs for fault in gate.faults):
            gate.lock = migrations.format_1_lock()
    for number, table in enumerate(file.pins):
        with located(f"pins[{number}]"):
            gate = gates[_checked_name(table.backend)]
            gate.lock = migrations.format_2_lock(table, gate.faults)
    return dict(gates)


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
        *(entry.id, entry.name or entry.rule or entry.id, region, witness, kinds, entry.cause),
        *(entry.rule, earlier, entry.repeats, entry.reason, entry.link, entry.flaky),
    )
