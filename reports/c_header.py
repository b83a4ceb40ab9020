"""Cases with the bounds of their outputs as one C99 header, of a size that a small device holds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poolcheck import __version__, geometry, inputs
from poolcheck.adapters.native.abi import HEADER
from poolcheck.case import Case
from poolcheck.clamps import stored_clamp
from poolcheck.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.features import features
from poolcheck.files import make_folder, write_atomically
from poolcheck.oracles.max import Max
from poolcheck.oracles.reading import reference_for
from poolcheck.oracles.reference import Reference
from poolcheck.reports import c_source as c
from poolcheck.reports.expectation import Allowed, expectation
from poolcheck.result import Array
from poolcheck.validity import validity

FILE_NAME = "poolcheck_vectors.h"
DEFAULT_KILOBYTES = 256
MAIN_NAME = "poolcheck_main.c"
_SCRATCH_BYTES = 16 * 1024
_LEAST_ALIGNMENT = 16  # malloc's.
# A poolcheck_vector where pointers have 64 bits, and the gaps beside its arrays.
_ENTRY_BYTES = 216
_SELDOM_OFFERED = frozenset(
    {"dilation", "requantized", "pads counted", "divisor_override", "empty window", "indices"}
)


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
) -> Header:
    """Of the cases that have an output, those that cover most in so much constant data.

    With the `interface` of a kernel behind poolcheck.h, also all else that it needs to run them.
    """
    distinct = dict.fromkeys(_forward_only(case) for case in cases if _has_output(case, dialect))
    costs = {case: _bytes_of(case, dialect) for case in distinct}
    chosen = _within(costs, kilobytes * 1024, dialect)
    arrays, entries = _Arrays(), []
    for case in filter(chosen.__contains__, costs):
        _, _, reference, output = expectation(case, dialect)
        if reference and output and not output.open.all():
            entries.append(_entry(reference, output, arrays))
    if costs and not chosen:
        least = math.ceil(min(costs.values()) / 1024)
        raise UsageError(f"no case fits in {kilobytes:,} kB: the least needs --kilobytes {least}")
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
    return Header(len(entries), len(costs) - len(chosen))


def _has_output(case: Case, dialect: Dialect) -> bool:
    """C has no empty array."""
    return bool(case.cells and all(case.output_size) and not any(validity(case, dialect)))


def _forward_only(case: Case) -> Case:
    plain: dict[str, Any] = {"layout": "contiguous", "unbatched": False, "spelling": ()}
    return case.replace(**plain, gradient=False, label=case.name)


def _bytes_of(case: Case, dialect: Dialect) -> int:
    """At most: equal arrays are stored once."""
    outputs = math.prod(geometry.output_shape(case, dialect))
    indices = 4 * outputs * (case.return_indices or case.definition.inverts)
    cells = 2 * case.cells + outputs if case.definition.inverts else case.cells + 2 * outputs
    name = min(len(case.name.encode(errors="backslashreplace")), c.LONGEST_TEXT)
    return _ENTRY_BYTES + name + cells * inputs.numpy_dtype(case.dtype).itemsize + indices


def _words(case: Case, dialect: Dialect) -> list[str]:
    """Its features, and whether its answer reaches a limit, where start values and clamps show."""
    values, limits = reference_for(case, dialect).values, inputs.RANGES[case.dtype]
    reached = {"lowest answer": values <= limits.lowest, "highest answer": values >= limits.highest}
    return [*sorted(features(case)), *(word for word, mask in reached.items() if mask.any())]


def _within(costs: dict[Case, int], room: int, dialect: Dialect) -> set[Case]:
    """Smallest first: those that add a feature to their op, then a pair of features, then any.

    A small kernel skips many options, so the first pass also covers each feature without them.
    """
    if sum(costs.values()) <= room:
        return set(costs)
    fitting = sorted((case for case in costs if costs[case] <= room), key=costs.__getitem__)
    words = {case: _words(case, dialect) for case in fitting}
    sorts = {case: (case.variant, _SELDOM_OFFERED.isdisjoint(words[case])) for case in fitting}
    passes: tuple[Callable[[Case], Iterable[object]], ...] = (
        lambda case: ((sorts[case], word) for word in words[case]),
        lambda case: itertools.combinations(words[case], 2),
        lambda case: [case],
    )
    chosen: set[Case] = set()
    for marks in passes:
        seen = {mark for case in chosen for mark in marks(case)}
        for case in words:
            if costs[case] <= room and not seen.issuperset(marks(case)):
                seen.update(marks(case))
                chosen.add(case)
                room -= costs[case]
    return chosen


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
