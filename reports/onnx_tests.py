"""Cases as directories in the layout of ONNX's own backend tests."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np

from poolcheck.adapters.onnx_graph import SUPPORTS, build_model, onnx_lacks, onnx_numbering
from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import dialect_of
from poolcheck.reports.expectation import expectation
from poolcheck.reports.folder import backup_path
from poolcheck.storage.files import located, make_folder, write_atomically

Written: TypeAlias = dict[str, dict[str, str]]  # By test, the digest of each of its files.

FOLDER_NAME = "onnx"
_MANIFEST = ".poolcheck-onnx-tests.json"
_GRAPH_NAME = b"\x12\x04pool"  # As protobuf writes that of our models.
_OPSET = 22
_SAYABLE = Space.of(SUPPORTS, onnx_lacks(_OPSET)).as_offer()
_DATA = "test_data_set_0"
_FILES = (
    *("model.onnx", "data.json"),
    *(f"{_DATA}/{kind}_{number}.pb" for kind in ("input", "output") for number in (0, 1)),
)


def write(cases: Sequence[Case], folder: Path, earlier: Written) -> int:
    """Removes the `earlier` tests first, and returns how many it wrote."""
    tests, written = folder / FOLDER_NAME, Written()
    with located(f"cannot write to {tests}"):
        if earlier and not (folder / _MANIFEST).exists():
            _keep_copies(folder, earlier)
        for name, digests in earlier.items():
            _remove(tests / name, digests)
        try:
            for case in cases:
                if files := _files_of(case):
                    name = next(n for n in _names(case.name) if not _is_taken(tests / n))
                    written[name] = {file: _digest(content) for file, content in files.items()}
                    make_folder(tests / name / _DATA)
                    for file, content in files.items():
                        write_atomically(tests / name / file, content)
        finally:  # So that the next export also knows those of an interrupted one.
            if written or earlier:
                write_atomically(folder / _MANIFEST, json.dumps(written, indent=1))
    return len(written)


def written_to(folder: Path) -> Written:
    """The tests that an earlier export wrote there. With a damaged record, none are ours."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if not (folder / _MANIFEST).exists():
            return _named_by_vectors(folder)
        listed = json.loads((folder / _MANIFEST).read_bytes())
        return {name: dict(listed[name]) for name in listed if re.fullmatch(r"test_\w*", name)}
    return {}


def _named_by_vectors(folder: Path) -> Written:
    """Release 0.1.0 kept no record, but named its tests after its vectors, numbering repeats."""
    with (folder / "vectors.jsonl").open("rb") as lines:
        stems = Counter(_stem(json.loads(line)["case"]["name"]) for line in lines)
    return {
        model.parent.name: _digests(model.parent)
        for model in (folder / FOLDER_NAME).glob("test_*/model.onnx")
        if (stems[model.parent.name] or stems[re.sub(r"_\d+$", "", model.parent.name)] > 1)
        and _GRAPH_NAME in model.read_bytes()
    }


def _keep_copies(folder: Path, tests: Written) -> None:
    """With no record, an edit to one of them cannot be told."""
    with zipfile.ZipFile(backup_path(folder, "onnx.zip"), "x") as archive:
        for name, digests in tests.items():
            for file in digests:
                archive.write(folder / FOLDER_NAME / name / file, f"{name}/{file}")


def _remove(test: Path, digests: dict[str, str]) -> None:
    """A test in which someone has changed a file is theirs now, and stays whole."""
    present = _digests(test)
    if test.is_symlink() or (test / _DATA).is_symlink() or not present.items() <= digests.items():
        return
    for file in present:
        (test / file).unlink()
    for emptied in test / _DATA, test:
        with suppress(OSError):  # It holds something of the user's.
            emptied.rmdir()


def _digests(test: Path) -> dict[str, str]:
    return {file: _digest((test / file).read_bytes()) for file in _FILES if (test / file).is_file()}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _is_taken(test: Path) -> bool:
    return test.is_symlink() or test.is_file() or any((test / file).exists() for file in _FILES)


def _stem(name: str) -> str:
    return "test_" + re.sub(r"\W", "_", name, flags=re.ASCII)[:100].lower()


def _names(name: str) -> Iterator[str]:
    yield _stem(name)
    yield from (f"{_stem(name)}_{number}" for number in itertools.count(1))


def _files_of(case: Case) -> dict[str, bytes]:
    """An ONNX test has one right answer, so a case with an open point or a tie has none."""
    if _SAYABLE.refusal(case):
        return {}
    _, may_refuse, reference, output = expectation(case, dialect_of("onnx"))
    if may_refuse or not (reference and output) or output.open.any():
        return {}
    if (case.return_indices and reference.has_ties) or (case.quantization and output.bounds.any()):
        return {}
    from onnx import numpy_helper

    firsts = onnx_numbering(case).min(tuple(range(2, case.rank + 2)), keepdims=True)  # By plane.
    given = reference.feed()
    if "where" in given:
        given["where"] = given["where"] + firsts
    due = {"y": inputs.cast(reference.values, case.dtype)}
    if case.return_indices and reference.indices is not None:
        due["indices"] = reference.indices + firsts
    model = build_model(case, _OPSET, given["x"])
    for declared, size in itertools.product(model.graph.output, reference.shape):
        declared.type.tensor_type.shape.dim.add(dim_value=size)
    files = {"model.onnx": model.SerializeToString()}
    for kind, arrays in ("input", given), ("output", due):
        for number, (name, array) in enumerate(arrays.items()):
            tensor = numpy_helper.from_array(array, name)
            files[f"{_DATA}/{kind}_{number}.pb"] = tensor.SerializeToString()
    # ONNX's runner reads this file. Its default would let an index above 1,000 be off by one.
    slack: dict[str, float] = {"atol": 0, "rtol": 0}
    if reference.bound is not None and not case.quantization:
        inexact = output.bounds > 0
        reach = output.bounds[inexact] + np.abs(output.values[inexact] - reference.values[inexact])
        slack = {"atol": reach.max(initial=0), "rtol": 2 * inputs.RANGES[case.dtype].roundoff}
    files["data.json"] = json.dumps(slack).encode()
    return files
