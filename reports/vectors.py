"""Cases with their expected outputs, for runners in other languages."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poolcheck import inputs
from poolcheck.adapters.onnx_graph import build_model, onnx_lacks, onnx_numbering
from poolcheck.case import Case
from poolcheck.case_schema import CASE_FORMAT
from poolcheck.dialect import Dialect, dialect_of
from poolcheck.files import atomic_file, make_folder, write_atomically
from poolcheck.oracles.reading import open_readings, reading_of, reference_for
from poolcheck.oracles.reference import Reference
from poolcheck.result import Array
from poolcheck.space import Space
from poolcheck.validity import validity

_OPSET = 22
_SAYABLE = Space.of({"op": ["max", "avg", "global_max", "global_avg"]}, onnx_lacks(_OPSET))


class Exported(NamedTuple):
    vectors: int
    onnx_tests: int


def export(cases: Iterable[Case], dialect: Dialect, folder: Path, with_onnx: bool) -> Exported:
    make_folder(folder)
    vectors, names = 0, set[str]()
    with atomic_file(folder / "vectors.jsonl") as file:
        for case in cases:
            file.write(json.dumps(vector(case, dialect), allow_nan=False).encode() + b"\n")
            vectors += 1
            if with_onnx and (reference := _onnx_reference(case)):
                _write_onnx_test(reference, folder / "onnx" / _unused(case.name, names))
    return Exported(vectors, len(names))


def vector(case: Case, dialect: Dialect) -> dict[str, Any]:
    written = case.replace(input=inputs.numbers(case.values()), label=case.name)
    record: dict[str, Any] = {
        "format": CASE_FORMAT,
        "dialect": dialect.name,
        "case": written.to_dict(),
    }
    reason, is_open = validity(case, dialect)
    if 0 in case.input_shape[1:] or (reason and is_open):
        return record | {"expect": "anything"}
    if reason:
        return record | {"expect": "error", "reason": reason}
    reference = reference_for(case, dialect)
    bound = np.zeros(reference.shape) if reference.bound is None else reference.bound
    record |= {
        "expect": "output",
        "output_shape": list(reference.shape),
        "values": _flat(reference.centre),
        "bounds": _flat(np.where(np.isfinite(reference.values), bound, 0)),
        "open": np.flatnonzero(_open_elements(reference, dialect)).tolist(),
    }
    if case.is_max:
        record["ties"] = reference.has_ties
    if case.return_indices and reference.indices is not None:
        record["indices"] = _flat(reference.indices)
    if case.gradient:
        record["grad_output"] = _flat(inputs.upstream_gradient(reference.shape))
        record["gradient"], record["gradient_bounds"] = map(_flat, reference.backward)
    return record


def _flat(array: Array) -> list[float | str]:
    return list(map(inputs.json_number, array.ravel().tolist()))


def _open_elements(reference: Reference, dialect: Dialect) -> Array:
    """The output elements for which the dialect allows other values."""
    return reference.open_elements() | any(open_readings(reading_of(reference.case, dialect)))


def _onnx_reference(case: Case) -> Reference | None:
    """An ONNX test has one right answer, so a case with any open point or tied index has none."""
    dialect = dialect_of("onnx")
    if _SAYABLE.refusal(case) or any(validity(case, dialect)) or 0 in case.input_shape[1:]:
        return None
    reference = reference_for(case, dialect)
    tied = case.return_indices and reference.has_ties
    is_open = tied or _open_elements(reference, dialect).any()
    return None if is_open else reference


def _unused(name: str, taken: set[str]) -> str:
    stem = "test_" + re.sub(r"\W", "_", name, flags=re.ASCII)[:100].lower()
    unique = stem if stem not in taken else f"{stem}_{len(taken)}"
    taken.add(unique)
    return unique


def _write_onnx_test(reference: Reference, folder: Path) -> None:
    from onnx import numpy_helper

    case, data = reference.case, folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    model = build_model(case, _OPSET)
    for output in model.graph.output:
        for size in reference.shape:
            output.type.tensor_type.shape.dim.add(dim_value=size)
    write_atomically(folder / "model.onnx", model.SerializeToString())
    tensors = [
        ("input_0", "x", case.values()),
        ("output_0", "y", inputs.cast(reference.values, case.dtype)),
    ]
    if case.return_indices and reference.indices is not None:
        firsts = onnx_numbering(case)[(..., *[slice(1)] * case.rank)]
        tensors.append(("output_1", "indices", reference.indices + firsts))
    for file, name, array in tensors:
        write_atomically(
            data / f"{file}.pb", numpy_helper.from_array(array, name).SerializeToString()
        )
    if reference.bound is not None:  # ONNX's runner reads its tolerance from here.
        bound = reference.bound[np.isfinite(reference.bound)].max(initial=0)
        roundoff = inputs.RANGES[case.dtype].roundoff
        write_atomically(folder / "data.json", json.dumps({"atol": bound, "rtol": 2 * roundoff}))
