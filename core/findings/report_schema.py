"""A report to and from strict JSON."""

from __future__ import annotations

import json
import re
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from poolcheck.cases.case import Case
from poolcheck.errors import UsageError, choose
from poolcheck.findings.report import KINDS, OUTCOMES, REPORT_FORMAT, Report
from poolcheck.storage.files import json_values, located, read_text
from poolcheck.storage.schema_errors import check_format, validated

_LISTS_WITH_CASES = ("findings", "hazards", "fixed", "new", "unchanged", "untested", "changed")


def report_json(report: Report) -> str:
    document = _plain(report) | {"status": report.status, "error": report.trouble}
    text = json.dumps(document, default=_plain, indent=1, allow_nan=False)
    # One line for each list of numbers. No string is touched, as none holds a raw line break.
    return (
        re.sub(
            r"(?:(?<=\[)|(?<=[\d\"],))\n +(?=-?\d|\"(?:nan|-?inf)\",?\n)|(?<=\d)\n *(?=\])",
            "",
            text,
        )
        + "\n"
    )


def _plain(item: Any) -> Any:
    if isinstance(item, Case):
        return item.to_dict()
    assert is_dataclass(item)
    return {f.name: value for f in fields(item) if (value := getattr(item, f.name)) is not None}


def is_report(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "op" not in value
        and ("findings" in value or "backends" in value)
    )


@cache
def _schema() -> TypeAdapter[Report]:
    return TypeAdapter(Report)


def parse_report(document: Any) -> Report:
    if isinstance(document, dict):
        check_format(document, REPORT_FORMAT)
    if not is_report(document):
        raise UsageError("not a poolcheck report: write one with `poolcheck run --json FILE`")
    document = dict(document)
    for name in _LISTS_WITH_CASES:
        if isinstance(entries := document.get(name), list):
            document[name] = [_with_case(entry, f"{name}[{n}]") for n, entry in enumerate(entries)]
    report = validated(_schema(), document)
    for finding in *report.findings, *report.fixed, *report.untested:
        finding.kinds = finding.kinds or [finding.kind]  # Release 0.1.0 had one kind a finding.
    return report


def _with_case(entry: Any, place: str) -> Any:
    if not isinstance(entry, dict) or "case" not in entry:
        return entry
    with located(f"{place}.case"):
        entry = {**entry, "case": Case.from_dict(entry["case"])}
    if isinstance(earlier := entry.get("earlier"), list):
        with located(f"{place}.earlier"):
            entry["earlier"] = list(map(Case.from_dict, earlier))
    for name, choices in ("kind", KINDS), ("outcome", OUTCOMES):
        if name in entry:
            with located(f"{place}.{name}"):
                entry[name] = choose(name, entry[name], choices)
    return entry


def read_report(path: Path) -> Report:
    with located(path):
        values = [value for _, value in json_values(read_text(path))]
        return parse_report(values[0] if len(values) == 1 else None)
