"""Reading a baseline, and finding a backend's part of it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter

from poolcheck.adapters import registry
from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.case import Case
from poolcheck.errors import UsageError, unknown
from poolcheck.features import check_feature
from poolcheck.files import located, read_text, toml_document
from poolcheck.ops import DEFAULT_OPS, OPS, VARIANTS
from poolcheck.oracles.rules import RULES
from poolcheck.region import Clause
from poolcheck.report import KINDS
from poolcheck.runner import pins
from poolcheck.runner.gate import Fault, Gate
from poolcheck.space import Space
from poolcheck.validation import Typed, as_list, check_format, one_of, validated

BASELINE_FORMAT = 2
_LISTED = BeforeValidator(as_list)
_Kind = Annotated[str, one_of("kind", KINDS)]
_PINS = re.compile(pins.WORD)


def _as_clauses(given: Any) -> Any:
    """One clause may stand without its brackets."""
    listed: Any = as_list(given)
    return [listed] if listed and all(isinstance(term, str) for term in listed) else listed


class _Entry(Typed):
    id: str
    backend: str
    name: str = ""
    kinds: Annotated[list[_Kind], _LISTED] = Field([])
    cause: str = ""
    rule: Annotated[str, one_of("rule", ["", *RULES])] = ""
    region: Annotated[list[list[str]], BeforeValidator(_as_clauses)] | None = None
    witness: dict[str, Any]
    earlier: Annotated[list[dict[str, Any]], _LISTED] = Field([])
    repeats: int = Field(1, ge=1, le=100_000)
    reason: str = ""
    link: str = ""
    # Those of format 1.
    kind: _Kind | None = None
    ops: Annotated[list[Annotated[str, one_of("op", OPS)]], _LISTED] = Field([])
    triggers: Annotated[list[Annotated[str, BeforeValidator(check_feature)]], _LISTED] | None = None
    symptom: str = ""
    other_symptoms: Annotated[list[str], _LISTED] = Field([])


class _Recorded(Typed):
    supports: dict[str, Any] = Field({})
    lacks: dict[str, list[str]] = Field({})
    blocks: dict[str, str] = Field({})


class _Pins(Typed):
    backend: str
    covers: list[Annotated[str, one_of("op", VARIANTS)]] | None = None
    cases: dict[str, str] = Field({})
    spaces: list[_Recorded] = Field([])


class _File(Typed):
    format: int = 1
    known: Annotated[list[_Entry], _LISTED] = Field([])
    pins: Annotated[list[_Pins], _LISTED] = Field([])


_SCHEMA = TypeAdapter(_File)


@dataclass
class Baseline:
    path: Path
    text: str = ""
    format: int = BASELINE_FORMAT
    parts: dict[str, Gate] = field(default_factory=dict)  # By backend, as the file names it.

    def names_of(self, spec: Spec) -> list[str]:
        """What the file calls this backend. A file that has moved is known by its name."""
        folder = self.path.parent
        alike = {name: parse_spec(name, must_exist=False) for name in self.parts}
        alike = {name: other for name, other in alike.items() if other.identity == spec.identity}
        if spec.home:
            return list(alike)
        own, exact, loose = _path_of(spec), [], []
        for name, other in alike.items():
            if other.file:
                file = (folder / name[: name.index(".py:") + 3]).resolve()
                is_same = own[0] in ("", "/") and file == Path(*own).with_suffix(".py")
                by_tail = not spec.file and file.with_suffix("").parts[-len(own) :] == own
                exact += [name] * (is_same or by_tail)
                loose += [name] * (not file.exists())
            elif own[-len(parts := _path_of(other)) :] == parts or not spec.target:
                exact.append(name)
        return exact or loose

    def gate_for(self, spec: Spec) -> Gate:
        gate = Gate()
        for part in map(self.parts.__getitem__, self.names_of(spec)):
            gate.faults += part.faults
            gate.pins |= part.pins
            gate.blocks |= part.blocks
            gate.covers = part.covers or gate.covers
        is_old = self.format == 1 or any(fault.triggers is not None for fault in gate.faults)
        gate.covers = gate.covers or (list(DEFAULT_OPS) if is_old else None)
        return gate


def _path_of(spec: Spec) -> tuple[str, ...]:
    """The parts of its file's path, or of its module's name."""
    if spec.file:
        return spec.file.resolve().with_suffix("").parts
    return tuple(spec.target.rpartition(":")[0].split("."))


def read_baseline(path: Path, must_exist: bool = True) -> Baseline:
    if not path.exists():
        if must_exist:
            raise UsageError(
                f"{path}: there is no such baseline. To create it, add --update-baseline"
            )
        return Baseline(path)
    with located(path):
        text = read_text(path)
        document = toml_document(text)
        check_format(document, BASELINE_FORMAT)
        file = validated(_SCHEMA, document)
        baseline = Baseline(path, text, file.format if text.strip() else BASELINE_FORMAT)
        ids: set[str] = set()
        for number, entry in enumerate(file.known):
            with located(f"known[{number}]"):
                if entry.id in ids:
                    raise UsageError(f"id: {entry.id!r} is given twice")
                ids.add(entry.id)
                _part(baseline, entry.backend).faults.append(_fault(entry))
        for number, table in enumerate(file.pins):
            with located(f"pins[{number}]"):
                _take_pins(_part(baseline, table.backend), table)
    return baseline


def _part(baseline: Baseline, backend: str) -> Gate:
    spec = parse_spec(backend, must_exist=False)
    # It may be a plug-in that is not installed here, unless it is a slip away from one of ours.
    is_unknown = not spec.home and spec.target == f"{spec.name}:"
    if is_unknown and get_close_matches(spec.name.lower(), registry.BUILT_IN, 1, 0.75):
        raise UsageError(f"backend: {unknown('backend', spec.name, registry.BUILT_IN)}")
    return baseline.parts.setdefault(backend, Gate())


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
        *(entry.rule, earlier, entry.repeats, entry.reason, entry.link),
        triggers=entry.triggers if entry.region is None else None,
        ops=entry.ops or [witness.op],
    )


def _take_pins(gate: Gate, table: _Pins) -> None:
    gate.covers = table.covers
    groups = dict(table.cases)
    for recorded in table.spaces:
        blocks = gate.blocks.setdefault(Space.of(recorded.supports, recorded.lacks), {})
        for name, text in recorded.blocks.items():
            blocks[name], _, groups[text.partition(" ")[0]] = text.partition(" ")
    for digest, text in groups.items():
        if not all(map(_PINS.fullmatch, text.split())):
            raise UsageError(
                f"the pins of {digest!r:.20} are damaged: restore them, or delete them"
            )
    gate.pins |= groups
