"""Cases with the bounds of their outputs as one C99 header, of a size that a small device holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from poolcheck import __version__
from poolcheck.adapters.native.abi import HEADER
from poolcheck.arrays import inputs
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.clamps import stored_clamp
from poolcheck.cases.limits import MAX_NUMBER
from poolcheck.cases.validity import validity
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.features.of_case import features
from poolcheck.ops import OPS
from poolcheck.oracles.max import Max
from poolcheck.oracles.reading import reference_for
from poolcheck.oracles.reference import Reference
from poolcheck.reports import c_source as c
from poolcheck.reports.c_choice import Candidate, most_telling
from poolcheck.reports.expectation import Allowed, expectation
from poolcheck.result import Array
from poolcheck.storage.files import make_folder, write_atomically

FILE_NAME = "poolcheck_vectors.h"
DEFAULT_KILOBYTES = 256
MAIN_NAME = "poolcheck_main.c"
_SCRATCH_BYTES = 16 * 1024
_LEAST_ALIGNMENT = 16  # malloc's.
# A poolcheck_vector where pointers have 64 bits, and the gaps beside its arrays.
_ENTRY_BYTES = 216
_OPS = {op for op in OPS if f"POOLCHECK_{op.upper()}" in HEADER.read_text()}
_MOST_TRACED_WORK = 10**4  # In taps. A larger case is slow to trace, and seldom worth its bytes.
_MOST_WORK = 10**7  # In taps. A few bytes can describe a window of 2^31 padded cells.

# For some cases, the marks of the kernel's branches that each takes.
MarksOf: TypeAlias = Callable[[Sequence[Case]], Mapping[Case, Iterable[Hashable]]]


class Header(NamedTuple):
    vectors: int
    left_out: int  # For want of room.


def file_names(interface: Mapping[str, Any]) -> list[str]:
    return [FILE_NAME, HEADER.name, MAIN_NAME] if "functions" in interface else [FILE_NAME]


def write(
    cases: Iterable[Case],
    dialect: Dialect,
    folder: Path,
    kilobytes: int,
    interface: Mapping[str, Any] | None = None,
    marks_of: MarksOf | None = None,
) -> Header:
    """Of the cases that have an output, those that cover most in so much constant data.

    With the `interface` of a kernel behind poolcheck.h, also all else that it needs to run them.
    """
    distinct = list(dict.fromkeys(_forward_only(c) for c in cases if _is_vector(c, dialect)))
    chosen = _chosen(distinct, dialect, kilobytes * 1024, marks_of)
    arrays, entries = _Arrays(), []
    for case in filter(chosen.__contains__, distinct):
        _, _, reference, output = expectation(case, dialect)
        if reference and output and not output.open.all():
            entries.append(_entry(reference, output, arrays))
    if not entries:
        raise UsageError("no case has an output that a C header could hold")
    kernel = {"channels_last": False, "overread": 0, "alignment": 0, **(interface or {})}
    text = c.render(
        "vectors.h.jinja",
        version=__version__,
        dialect=c.string(dialect.name),
        interface=HEADER.read_text(),
        arrays=arrays.definitions,
        entries=entries,
        kernel=kernel,
        alignment=max(kernel["alignment"], _LEAST_ALIGNMENT),
        scratch_bytes=_SCRATCH_BYTES if "scratch" in kernel.get("functions", ()) else 0,
    )
    make_folder(folder)
    write_atomically(folder / FILE_NAME, text)
    if "functions" in kernel:
        write_atomically(folder / HEADER.name, HEADER.read_text())
        write_atomically(folder / MAIN_NAME, f'#define POOLCHECK_MAIN\n#include "{FILE_NAME}"\n')
    return Header(len(entries), len(distinct) - len(chosen))


def _is_vector(case: Case, dialect: Dialect) -> bool:
    """C has no empty array, poolcheck.h lacks some ops, and a vector's numbers are int32."""
    if not case.cells or not all(case.output_size) or any(validity(case, dialect)):
        return False
    fits = max(*case.kernel, *case.stride, *case.dilation, *case.pads) <= MAX_NUMBER
    return fits and case.op in _OPS and geometry.naive_work(case) <= _MOST_WORK


def _forward_only(case: Case) -> Case:
    plain: dict[str, Any] = {"layout": "contiguous", "unbatched": False, "spelling": ()}
    return case.replace(**plain, gradient=False, label=case.name)


def _is_plain(case: Case) -> bool:
    """Whether each window's maximum is simply one of its cells."""
    return features(case).isdisjoint(("requantized", "NaN", "subnormal values", "empty window"))


def _bytes_of(case: Case, dialect: Dialect) -> int:
    """At most: equal arrays are stored once."""
    outputs = math.prod(geometry.output_shape(case, dialect))
    indices = 4 * outputs * (case.return_indices or case.definition.inverts)
    # An exact answer is its own least and greatest value, unless some of it is open.
    is_exact = case.is_max and not dialect.quantized_steps and _is_plain(case)
    cells = case.cells + outputs * (1 if is_exact else 2)
    if case.definition.inverts:
        cells = 2 * case.cells + outputs
    name = min(len(case.name.encode(errors="backslashreplace")), c.LONGEST_TEXT)
    return _ENTRY_BYTES + name + cells * inputs.numpy_dtype(case.dtype).itemsize + indices


def _chosen(
    cases: Sequence[Case], dialect: Dialect, room: int, marks_of: MarksOf | None
) -> set[Case]:
    sizes = {case: _bytes_of(case, dialect) for case in cases}
    if sum(sizes.values()) <= room:
        return set(cases)
    if (least := min(sizes.values())) > room:
        needed = f"the least needs --kilobytes {math.ceil(least / 1024)}"
        raise UsageError(f"no case fits in {room // 1024:,} kB: {needed}")
    fitting = [case for case in cases if sizes[case] <= room]
    light = [case for case in fitting if geometry.naive_work(case) <= _MOST_TRACED_WORK]
    marks = marks_of(light) if marks_of else {}
    candidates = {
        case: Candidate(sizes[case], reference_for(case, dialect).values, marks.get(case, ()))
        for case in fitting
    }
    return most_telling(candidates, room)


class _Arrays:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[tuple[str, bytes], str] = {}

    def name_of(self, array: Array | None) -> str:
        if array is None:
            return "NULL"
        if (key := (array.dtype.name, array.tobytes())) not in self._names:
            name = self._names[key] = f"poolcheck_data_{len(self._names)}"
            self.definitions.append(c.definition(name, array))
        return self._names[key]


def _entry(reference: Reference, output: Allowed, arrays: _Arrays) -> dict[str, Any]:
    case = reference.case
    fed = reference.feed()
    x, indices = fed["x"], fed.get("where")
    if case.return_indices and isinstance(reference, Max):
        unjudged = output.open | (reference.indices != reference.last_maxima())
        indices = np.where(unjudged, -1, reference.indices)
    axes = geometry.axes(case, reference.dialect) if case.is_sliding else ()
    along = [
        [getattr(a, name) for a in axes]
        for name in ("kernel", "stride", "dilation", "begin", "end")
    ]
    scale, zero, output_scale, output_zero = case.quantization or (1, 0, 1, 0)
    data = (
        x,
        *c.ends(case.dtype, reference.values, output),
        None if indices is None else indices.astype("i4"),
    )
    fields = [
        *map(arrays.name_of, data),
        *(c.literal(np.float64(number)) for number in (case.p or 0, *stored_clamp(case))),
        *x.shape[:2],
        *(
            f"{{{', '.join(map(str, sizes or [0]))}}}"
            for sizes in (x.shape[2:], reference.shape[2:], *along)
        ),
        case.divisor_override or 0,
        *(c.literal(np.float32(scale)), c.literal(np.float32(output_scale)), zero, output_zero),
        *(f"POOLCHECK_{word.upper()}" for word in (case.op, case.dtype, case.auto_pad)),
        *map(int, (case.rank, case.ceil_mode, case.count_include_pad, bool(case.quantization))),
    ]
    return {
        "name": c.string(case.name),
        "fields": c.wrapped(", ".join(map(str, fields)), "     ", "     "),
        "input_cells": x.size,
        "output_cells": output.values.size,
        "input_bytes": x.nbytes,
        "output_bytes": output.values.size * x.itemsize,
        "index_bytes": 0 if indices is None else indices.size * 8,
    }
