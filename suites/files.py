"""Cases from files: one object, a list, JSON Lines, or the findings of a JSON report."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.schema import CASE_FORMAT
from poolcheck.dialects.dialect import BUILT_IN, Dialect, dialect_of
from poolcheck.errors import UsageError
from poolcheck.findings.report import Finding, Report
from poolcheck.findings.report_schema import is_report, parse_report
from poolcheck.storage.files import json_values, located, read_text
from poolcheck.storage.schema_errors import check_format

_ENDINGS = (".json", ".jsonl", ".ndjson")


class Stored(NamedTuple):
    case: Case
    backend: str = ""  # For a finding: whose it is, and the dialect that its run imposed.
    imposed_dialect: Dialect | None = None
    earlier: tuple[Case, ...] = ()  # For an order-dependent failure: the calls to make first.
    origin: tuple[Report, Finding] | None = None


def read_cases(path: Path) -> list[Case]:
    """A folder gives the cases of all the case files under it."""
    return [stored.case for stored in read_cases_and_backends(path)]


def case_files(folder: Path) -> list[Path]:
    files = (f for f in folder.rglob("*") if f.suffix.lower() in _ENDINGS and f.name[0] != ".")
    return sorted(f for f in files if not _is_tolerance_of_onnx_test(f))


def _is_tolerance_of_onnx_test(file: Path) -> bool:
    return file.name == "data.json" and file.with_name("model.onnx").exists()


def read_cases_and_backends(path: Path) -> list[Stored]:
    if path.is_dir():
        if not (files := case_files(path)):
            raise UsageError(f"{path}: the folder has no case files ({', '.join(_ENDINGS)})")
        return [pair for file in files if file.is_file() for pair in read_cases_and_backends(file)]
    with located(path):
        values = list(json_values(read_text(path)))
        if not values or (values[0][1] == [] and len(values) == 1):
            raise UsageError("the file has no cases")
        return [pair for line, value in values for pair in _cases(value, line, len(values) > 1)]


def _cases(value: Any, line: int, several: bool) -> Iterator[Stored]:
    if is_report(value):
        report = parse_report(value)
        for finding in report.findings:
            rules = report.backend(finding.backend).dialect_rules
            imposed = report.dialect and (
                dialect_of(report.dialect)
                if report.dialect in BUILT_IN
                else Dialect(report.dialect, **rules)
            )
            case, earlier = (
                finding.case.replace(label=finding.id),
                finding.earlier * finding.repeats,
            )
            yield Stored(case, finding.backend, imposed or None, tuple(earlier), (report, finding))
    elif isinstance(value, dict) and isinstance(value.get("case"), dict):  # An exported vector.
        with located(f"line {line}"):
            check_format(value, CASE_FORMAT)
            yield Stored(Case.from_dict(value["case"]))
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            with located(f"case {number}"):
                yield Stored(Case.from_dict(item))
    elif several:
        with located(f"line {line}"):
            yield Stored(Case.from_dict(value))
    else:
        yield Stored(Case.from_dict(value))
