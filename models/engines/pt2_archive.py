"""The parts of a .pt2. `torch.export.load` would unpickle some, and evaluate others as code."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from poolcheck.errors import UsageError

_MOST_JSON = 2**28
_PROGRAM = re.compile(r"(.*/)?(models/[^/]+|serialized_exported_program)\.json")
DTYPES = {
    1: "uint8",
    2: "int8",
    3: "int16",
    4: "int32",
    5: "int64",
    6: "float16",
    7: "float32",
    8: "float64",
    10: "complex64",
    12: "bool",
    13: "bfloat16",
}


def read_program(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            names = list(filter(_PROGRAM.fullmatch, archive.namelist()))
            if len(names) != 1:
                raise UsageError(f"it holds {len(names)} exported programs, where one is expected")
            with archive.open(names[0]) as file:
                text = file.read(_MOST_JSON + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise UsageError("not a .pt2 from torch.export.save, or a damaged one") from None
    if len(text) > _MOST_JSON:
        raise UsageError(f"its program is past the size limit of {_MOST_JSON >> 20} MiB")
    return json.loads(text)


def plain_weights(path: Path) -> Iterator[tuple[str, Any, bytes]]:
    """The name, description and storage of each weight or constant that is not a pickle."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if re.search(r"data/(weights|constants)/[^/]*_config\.json$", name):
                for key, entry in json.loads(archive.read(name))["config"].items():
                    if not entry["use_pickle"]:
                        place = f"{name.rpartition('/')[0]}/{entry['path_name']}"
                        yield key, entry["tensor_meta"], archive.read(place)


def tensor_names(item: Any) -> Iterator[str]:
    """Those in an argument, or in a list of them."""
    if isinstance(item, list):
        for each in item:
            yield from tensor_names(each)
    elif isinstance(item, dict):
        for key, value in item.items():
            if key in ("as_tensor", "as_tensors"):
                yield from (each["name"] for each in (value if key[-1] == "s" else [value]))
            elif key != "as_graph":
                yield from tensor_names(value)


def user_inputs(program: Any) -> list[str]:
    specs = program["graph_module"]["signature"]["input_specs"]
    return [name for spec in specs for name in tensor_names(spec.get("user_input"))]
