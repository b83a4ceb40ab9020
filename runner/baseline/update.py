"""Writing what a run has found into a baseline, without losing a word that people wrote there."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomlkit
from filelock import SoftFileLock, Timeout

from poolcheck.adapters.spec import Spec
from poolcheck.case import Case
from poolcheck.errors import UsageError
from poolcheck.files import located, write_atomically
from poolcheck.region import Region
from poolcheck.runner.baseline.read import BASELINE_FORMAT, Baseline, read_baseline
from poolcheck.runner.gate import Fault, Gate

_HEADER = """\
# Known faults. `poolcheck run --baseline FILE` fails only on others; --update-baseline adds them.
# Give an entry a `reason` or a `link`, or add comments: an update keeps them.
"""
_PINS_HEADER = "# Pins: what the backend did on each fixed case. --update-baseline writes them."
_SECTION = re.compile(r"^(?:[ \t]*(?:#.*)?\n)*[ \t]*\[\[\s*(known|pins)\s*\]\]", re.M | re.I)
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*'|(#[^\n]*)''', re.S
)


@dataclass
class Revision:
    """What a run would change in one backend's part."""

    spec: Spec
    pins: Gate  # Its pins, blocks and covers, whole.
    added: list[Fault] = field(default_factory=list)
    widened: dict[str, Region] = field(default_factory=dict)  # By id.
    upgraded: list[tuple[list[Fault], Fault]] = field(default_factory=list)  # Old entries, and new.
    fixed: list[str] = field(default_factory=list)


@dataclass
class _Section:
    kind: str  # "known", "pins", or "" for the top of the file.
    text: str

    @property
    def fields(self) -> dict[str, Any]:
        ((table,),) = tomllib.loads(self.text).values()
        return {key.strip().lower(): value for key, value in table.items()}

    def rewrite(self, table: str) -> None:
        comments = [c for c in _STRING_OR_COMMENT.findall(self.text) if c and c != _PINS_HEADER]
        self.text = "\n".join(["", *comments, table]) if comments or table else ""
        self.kind *= bool(table)


def update_baseline(read: Baseline, revisions: Sequence[Revision]) -> None:
    """`read` is the file as the run saw it. Others' updates since then are kept."""
    path = read.path
    with _locked(path), located(path):
        now = read_baseline(path, must_exist=False)
        sections = _sections(now.text.replace("\r\n", "\n"))
        taken = {fault.id for part in now.parts.values() for fault in part.faults}
        for revision in revisions:
            if now.text != read.text and _essence(now, revision.spec) != _essence(
                read, revision.spec
            ):
                raise UsageError(
                    f"its part for {revision.spec.text} changed during this run, so it is left "
                    "as it is. Update it again"
                )
            _revise(sections, revision, now, taken)
        text = "".join(s.text for s in sorted(sections, key=lambda s: s.kind == "pins"))
        tomllib.loads(text)
        write_atomically(path, text.replace("\n", "\r\n") if "\r\n" in now.text else text)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = path.resolve().with_name(f".{path.name}.lock")
    try:
        with SoftFileLock(lock, timeout=30):
            yield
    except Timeout:
        raise UsageError(
            f"{path}: another update holds {lock}. If none runs, delete that"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _essence(baseline: Baseline, spec: Spec) -> object:
    gate = baseline.gate_for(spec)
    return [(fault.id, fault.region, fault.reason, fault.link) for fault in gate.faults], gate.pins


def _sections(text: str) -> list[_Section]:
    """The top of the file, then each entry with the comments above it."""
    text = (text if text.strip() else _HEADER).removesuffix("\n") + "\n"
    sections, start = [_Section("", "")], 0
    for header in _SECTION.finditer(text):
        try:
            tomllib.loads(text[start : header.start()])
        except tomllib.TOMLDecodeError:  # It is a line of a long string.
            continue
        sections[-1].text, start = text[start : header.start()], header.start()
        sections.append(_Section(header[1].lower(), ""))
    sections[-1].text = text[start:]
    top = tomllib.loads(sections[0].text)
    sections[0].rewrite(f"format = {BASELINE_FORMAT}\n")
    sections[0].text = sections[0].text.lstrip("\n")
    for key, inline in top.items():  # Entries that were written in some other way.
        if (kind := key.strip().lower()) != "format":
            tables = inline if isinstance(inline, list) else [inline]
            sections += [_Section(kind, "\n" + tomlkit.dumps({kind: [table]})) for table in tables]
    for section in sections:  # Tables of one array must be spelt alike.
        section.text = re.sub(r"(?im)^([ \t]*\[\[?\s*)known\b(?=\s*[].])", r"\1known", section.text)
    return sections


def _revise(sections: list[_Section], revision: Revision, now: Baseline, taken: set[str]) -> None:
    names, name = now.names_of(revision.spec), revision.spec.name_from(now.path.parent)
    own = [s for s in sections if s.kind and s.fields["backend"] in names]
    by_id = {section.fields["id"]: section for section in own if section.kind == "known"}
    # Format 1 knew a file by its stem, so an entry may be that of another file of this name.
    shared = {
        id_ for id_, section in by_id.items()
        if ".py:" not in section.fields["backend"] and _has_namesake(revision.spec, now.path.parent)
    }  # fmt: skip
    revision.fixed = [id_ for id_ in revision.fixed if id_ not in shared]
    for id_ in revision.fixed:
        by_id[id_].rewrite("")
    added = list(revision.added)
    for entries, fault in revision.upgraded:
        fault = replace(fault, id=entries[0].id, **_peoples_words(entries))
        if shared.intersection(entry.id for entry in entries):
            added.append(fault)
            continue
        first, *others = (by_id[entry.id] for entry in entries)
        first.text += "".join(section.text for section in others)
        first.rewrite(_entry(fault, name))
        for section in others:
            section.kind = section.text = ""
    for id_, section in by_id.items():
        renamed = section.kind and id_ not in shared and section.fields["backend"] != name
        if id_ in revision.widened or (renamed and not revision.spec.home):
            document = tomlkit.parse(section.text)
            table: Any = document["known"][0]
            keys = {key.strip().lower(): key for key in table}
            table[keys["backend"]] = name
            if id_ in revision.widened:
                table[keys["region"]] += [list(clause.terms) for clause in revision.widened[id_]]
            section.text = tomlkit.dumps(document)
    for fault in added:
        while fault.id in taken:
            stem, number = re.fullmatch(r"(.*?)(?:-(\d\d?))?", fault.id, re.S).groups()  # type: ignore[union-attr]
            fault.id = f"{stem}-{int(number or 1) + 1}"
        taken.add(fault.id)
        sections.append(_Section("known", "\n" + _entry(fault, name)))
    old_pins = [section for section in own if section.kind == "pins"]
    if not old_pins:
        sections.append(_Section("pins", ""))
    for number, section in enumerate(old_pins or sections[-1:]):
        section.rewrite("" if number else _pins(revision.pins, name))


def _has_namesake(spec: Spec, folder: Path) -> bool:
    if not (file := spec.file):
        return False
    near = [*file.parents[1:2], folder]
    found = [
        path for top in near for pattern in ("", "*/") for path in top.glob(pattern + file.name)
    ]
    return any(path.resolve() != file.resolve() for path in found)


def _peoples_words(entries: Sequence[Fault]) -> dict[str, Any]:
    reasons = list(dict.fromkeys(entry.reason for entry in entries if entry.reason))
    link, *more = [*dict.fromkeys(entry.link for entry in entries if entry.link)] or [""]
    return {"reason": "; ".join([*reasons, *(f"see also {each}" for each in more)]), "link": link}


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{tomlkit.key(k).as_string()} = {_inline(v)}" for k, v in value.items())
            + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str):  # tomlkit writes an escape character in a way that TOML 1.0 lacks.
        text = value.encode(errors="backslashreplace").decode()
        return '"' + re.sub(r'["\\\x00-\x1f\x7f]', lambda c: f"\\u{ord(c[0]):04x}", text) + '"'
    return str(tomlkit.item(value).as_string())


def _lines(fields: dict[str, Any]) -> str:
    return "".join(
        f"{tomlkit.key(key).as_string()} = {_inline(value)}\n" for key, value in fields.items()
    )


def _brief(case: Case) -> dict[str, Any]:
    plain = Case(case.op, case.input_shape).to_dict()
    return {
        name: value
        for name, value in case.to_dict().items()
        if name in ("op", "input_shape") or (name != "name" and value != plain.get(name))
    }


def _entry(fault: Fault, backend: str) -> str:
    fields = {
        "id": fault.id,
        "name": fault.name,
        "backend": backend,
        "kinds": fault.kinds,
        "cause": fault.cause,
        "rule": fault.rule,
        "region": [clause.terms for clause in fault.region],
        "witness": _brief(fault.witness),
        "earlier": list(map(_brief, fault.earlier)),
        "repeats": fault.repeats if fault.repeats > 1 else None,
        "reason": fault.reason,
        "link": fault.link,
    }
    return "[[known]]\n" + _lines({k: v for k, v in fields.items() if v or k == "region"})


def _pins(gate: Gate, backend: str) -> str:
    text = f"{_PINS_HEADER}\n[[pins]]\n" + _lines({"backend": backend})
    text += _lines({"covers": gate.covers}) if gate.covers else ""
    in_blocks = {digest for blocks in gate.blocks.values() for digest in blocks.values()}
    if listed := {digest: gate.pins[digest] for digest in sorted(gate.pins.keys() - in_blocks)}:
        text += "[pins.cases]\n" + _lines(listed)
    for space, blocks in gate.blocks.items():
        lacks = {reason: clause.terms for reason, clause in space.lacks}
        text += "[[pins.spaces]]\n" + _lines({"supports": space.values, "lacks": lacks})
        names = sorted(blocks, key=lambda name: (name.rpartition(" ")[0], len(name), name))
        text += "[pins.spaces.blocks]\n"
        text += _lines(
            {name: f"{blocks[name]} {gate.pins[blocks[name]]}".strip() for name in names}
        )
    return text
