"""A finding of a native backend, with no poolcheck in it: a C `main`, or the lines of a request."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from poolcheck.adapters.native import building
from poolcheck.adapters.native.command import Command
from poolcheck.adapters.native.library import Library
from poolcheck.errors import Unsupported
from poolcheck.oracles import feed
from poolcheck.reports import c_source as c
from poolcheck.reports.bug_words import title
from poolcheck.reports.c_call import Call
from poolcheck.reports.witness import Witness

_FRACTION_BITS = {"float16": 10, "bfloat16": 7}
_MOST_CELLS = 2**20  # Of an input that is written out as text.


class Standalone(NamedTuple):
    source: str
    suffix: str
    command: str  # What runs it.


def standalone(witness: Witness, stem: str, folder: Path | None = None) -> Standalone:
    """Its command finds the kernel from `folder`, where it will lie, or else by its name alone."""
    cases, adapter = [*witness.finding.earlier, witness.case], witness.adapter
    if max(case.cells for case in cases) > _MOST_CELLS:
        raise Unsupported("its input is too large to write out")
    if isinstance(adapter, Command):
        fed = [adapter.request(case, **feed(case, witness.dialect)) for case in cases]
        lines = [*fed[:-1] * witness.finding.repeats, fed[-1]]
        return Standalone(
            "\n".join(lines) + "\n", ".jsonl", f"{shlex.join(adapter.words)} < {stem}.jsonl"
        )
    assert isinstance(adapter, Library)
    command = _build_command(adapter, stem, folder)
    calls = [
        {"name": f"earlier_{number}", "lines": Call(witness, case).earlier()}
        for number, case in enumerate(cases[:-1], 1)
    ]
    calls.append({"name": "call", "lines": Call(witness, witness.case).checked()})
    source = c.render(
        "main.c.jinja",
        title=c.comment(title(witness)),
        command=c.comment(command),
        kind=witness.finding.kind,
        fenced=witness.finding.kind == "crash",
        overread=int(adapter.interface.get("overread", 0)),
        half=_FRACTION_BITS.get(witness.case.dtype) if "real(" in str(calls) else None,
        calls=calls,
        repeats=witness.finding.repeats,
    )
    return Standalone(source, ".c", command)


def _build_command(adapter: Library, stem: str, folder: Path | None) -> str:
    kernel = Path(adapter.file.name)
    if folder:
        kernel = adapter.file.resolve()
        with suppress(ValueError):  # No relative path leads to another drive.
            kernel = Path(os.path.relpath(kernel, folder.resolve()))
    flags = ["-g", *building.SANITIZE] if adapter.chosen["sanitize"] == "on" else ["-g", "-O2"]
    files = [f"{stem}.c", f"./{kernel}" if kernel.name == str(kernel) else str(kernel)]
    if kernel.suffix not in building.SOURCES:
        files.append(f"-Wl,-rpath,{kernel.parent}")
    elif kernel.suffix != ".c":
        files.append("-lstdc++")
    own = building.SOURCES.get(kernel.suffix, building.SOURCES[".c"])[2]
    return f"cc {shlex.join([*flags, '-I.', *files])} ${own} -lm -o repro && ./repro"
