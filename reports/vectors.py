"""Cases with their expected outputs as JSON Lines, for runners in other languages."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.schema import CASE_FORMAT
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import Unsupported, UsageError
from poolcheck.oracles import feed
from poolcheck.oracles.max import Max
from poolcheck.reports import onnx_tests
from poolcheck.reports.expectation import allowed_gradient, expectation
from poolcheck.result import Array
from poolcheck.storage.files import atomic_file, make_folder

FILE_NAME = "vectors.jsonl"


class Exported(NamedTuple):
    vectors: int
    onnx_tests: int


def export(cases: Iterable[Case], dialect: Dialect, folder: Path, with_onnx: bool) -> Exported:
    """The vectors and the ONNX tests take the place of those of an earlier export."""
    listed = exportable(cases, dialect)
    earlier = onnx_tests.written_to(folder)  # It may need the vectors that are about to go.
    write(listed, dialect, folder)
    return Exported(len(listed), onnx_tests.write(listed if with_onnx else [], folder, earlier))


def exportable(cases: Iterable[Case], dialect: Dialect) -> list[Case]:
    """Raises `UsageError` if there is none."""
    if listed := [case for case in cases if _has_input(case, dialect)]:
        return listed
    raise UsageError("there are no cases to export. Choose other suites, ops, ranks or types")


def _has_input(case: Case, dialect: Dialect) -> bool:
    """An invalid pool, or one with an empty window, leaves nothing to unpool."""
    if case.lazy_input:
        raise UsageError(f"{case.name}: a sparse input is too large to write out")
    if case.neighbours:  # A vector is one pool, without the steps that a model has around it.
        return False
    try:
        return not case.definition.inverts or bool(feed(case, dialect))
    except Unsupported:
        return False


def write(cases: Sequence[Case], dialect: Dialect, folder: Path) -> None:
    make_folder(folder)
    with atomic_file(folder / FILE_NAME) as file:
        for case in cases:
            file.write(json.dumps(vector(case, dialect), allow_nan=False).encode() + b"\n")


def vector(case: Case, dialect: Dialect) -> dict[str, Any]:
    written = case.replace(input=inputs.numbers(case.values()), label=case.name)
    expect, reason, reference, output = expectation(case, dialect)
    record: dict[str, Any] = {
        "format": CASE_FORMAT,
        "dialect": dialect.name,
        "case": written.to_dict(),
        "expect": expect,
    }
    if reason:
        record["reason" if expect == "error" else "may_refuse"] = reason
    if not (reference and output):
        return record
    if case.definition.inverts:
        fed = reference.feed()
        record["pooled_shape"] = list(reference.pooled_shape)
        record["pooled_values"] = _flat(inputs.widened(fed["x"]))
        record["pooled_indices"] = _flat(fed["where"])
    record |= {
        "output_shape": list(reference.shape),
        "values": _flat(output.values),
        "bounds": _flat(output.bounds),
        "open": np.flatnonzero(output.open).tolist(),
    }
    if isinstance(reference, Max):
        record["ties"] = reference.has_ties
        if case.return_indices:
            record["indices"] = _flat(reference.indices)
    if case.gradient:
        gradient = allowed_gradient(reference, output)
        record |= {
            "grad_output": _flat(reference.upstream),
            "gradient": _flat(gradient.values),
            "gradient_bounds": _flat(gradient.bounds),
            "gradient_open": np.flatnonzero(gradient.open).tolist(),
        }
    return record


def _flat(array: Array) -> list[float | str]:
    return list(map(inputs.json_number, array.ravel().tolist()))
