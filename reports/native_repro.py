"""A finding of a native backend, with no poolcheck in it: a C `main`, or the lines of a request."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from poolcheck.adapters.native import sanitizers, toolchain
from poolcheck.adapters.native.command import Command
from poolcheck.adapters.native.library import Library
from poolcheck.errors import Unsupported
from poolcheck.oracles import feed
from poolcheck.reports import c_source as c
from poolcheck.reports.bug_words import title
from poolcheck.reports.c_call import CallSource
from poolcheck.reports.witness import Witness

_FRACTION_BITS = {"float16": 10, "bfloat16": 7}
_HEAP_FAULT = re.compile("on its heap|it frees a buffer")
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
    command = _build_and_run(adapter, stem, folder)
    calls = [
        {"name": f"earlier_{number}", "lines": CallSource(witness, case).earlier()}
        for number, case in enumerate(cases[:-1], 1)
    ]
    calls.append({"name": "call", "lines": CallSource(witness, witness.case).checked()})
    guards = adapter.interface.get("guards")
    source = c.render(
        "main.c.jinja",
        title=c.comment(title(witness)),
        command=c.comment(command),
        kind=witness.finding.kind,
        fenced=witness.finding.kind == "crash",
        heap=bool(_HEAP_FAULT.search(witness.finding.detail)),
        gaps="CHECK_GAPS" in str(calls),
        bare=guards in ("canaries", "mpu"),
        mpu=guards == "mpu",
        sanitized=_is_sanitized(adapter),
        channels_last=adapter.channels_last,
        overread=int(adapter.interface.get("overread", 0)),
        half=_FRACTION_BITS.get(witness.case.dtype) if "real(" in str(calls) else None,
        calls=calls,
        repeats=witness.finding.repeats,
    )
    return Standalone(source, ".c", command)


def _build_and_run(adapter: Library, stem: str, folder: Path | None) -> str:
    """A shell command that builds the program as the run built the kernel, and then starts it.

    It does so in the run's working folder, so that relative paths in the flags and in the runner
    still hold. A variable that is set in the shell takes the place of the run's.
    """
    recorded = adapter.interface.get("build", {})
    steps, own, kernel = [], Path(), Path(adapter.file.name)
    if folder:
        home = Path(recorded.get("folder", "."))
        home = home if home.is_dir() else Path()  # The report may come from another machine.
        steps.append(f"cd {shlex.quote(_as_word(_relative(home, folder)))}")
        own, kernel = _relative(folder, home), _relative(adapter.file, home)
    main, program = _as_word(own / f"{stem}.c"), _as_word(own / "repro")
    compiler_variable, *flag_variables = toolchain.variables_of(kernel)
    default = toolchain.SOURCES.get(kernel.suffix, toolchain.SOURCES[".c"])[1]
    compiler = (
        _quoted(recorded.get(compiler_variable, "")) or f"${{{compiler_variable}:-{default}}}"
    )
    level = ["-O1", *sanitizers.FLAGS] if _is_sanitized(adapter) else ["-O2"]
    start = f"{compiler} {shlex.join(['-g', *level, f'-I{own}'])}"
    files = [main, _as_word(kernel)]
    if kernel.suffix not in toolchain.SOURCES:
        files.append(f"-Wl,-rpath,{kernel.parent}")
    elif kernel.suffix != ".c":  # The program is C, and must not get the flags for C++.
        flags = [word for name in flag_variables for word in shlex.split(recorded.get(name, ""))]
        files[0] = f"{program}.o"
        words = [*toolchain.target_flags(flags), "-x", "c", "-c", main, "-o", files[0]]
        steps.append(f"{start} {shlex.join(words)}")
    variables = [
        f"${{{name}:-{_quoted(recorded[name])}}}" if name in recorded else f"${name}"
        for name in flag_variables
    ]
    steps.append(" ".join([start, shlex.join(files), *variables, "-lm -o", shlex.quote(program)]))
    return f"({' && '.join(steps)} || exit 2; {shlex.join([*adapter.runner, program])})"


def _is_sanitized(adapter: Library) -> bool:
    return adapter.chosen["sanitize"] == "on" or adapter.interface.get("guards") == "sanitizer"


def _quoted(words: str) -> str:
    """The words as poolcheck split them, with nothing in them left for a shell to expand."""
    return shlex.join(shlex.split(words))


def _relative(path: Path, start: Path) -> Path:
    return Path(os.path.relpath(path.parent.resolve() / path.name, start.resolve()))


def _as_word(path: Path) -> str:
    """So that neither a compiler nor a shell takes it for a flag, or looks for it elsewhere."""
    return str(path) if str(path).startswith(".") else f"./{path}"
