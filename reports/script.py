"""A finding as a script that needs only numpy and the framework."""

from __future__ import annotations

import ast
import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from poolcheck.adapters.program import CALL_STAGES, SETUP_STAGES, literal
from poolcheck.adapters.routes.route import Route
from poolcheck.adapters.user import User
from poolcheck.cases import geometry
from poolcheck.cases.case import Case
from poolcheck.cases.validity import has_output, validity
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.findings.notation import printable
from poolcheck.oracles.undefined import STRAY_GRADIENT
from poolcheck.reports import script_memory, tidy
from poolcheck.reports.bug_words import title
from poolcheck.reports.script_checks import checks
from poolcheck.reports.script_inputs import Feeder, case_source, laid_out
from poolcheck.reports.users_code import users_code
from poolcheck.reports.witness import Witness
from poolcheck.result import Array

_IMPORTS = [
    *("import contextlib", "import ctypes", "import faulthandler", "import mmap"),
    *("import os", "import sys"),
    *("from pathlib import Path", "import ml_dtypes", "import numpy as np"),
]
_UPSTREAM = [
    "def upstream(shape):",
    "    return (np.arange(np.prod(shape, dtype=int)) % 61 + 1.0).reshape(shape)",
]
_MEMORY_LIMIT = [
    "if sys.platform == 'linux':  # spare the machine",
    "    import resource",
    "    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))",
]
_MEMORY_CHECK = [
    "if sys.platform == 'win32':",
    "    import psutil",
    "    peak = psutil.Process().memory_info().peak_wset",
    "else:",
    "    import resource",
    "    unit = 1 if sys.platform == 'darwin' else 1024",
    "    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit",
    "assert peak < 1 << 30, f'it took {peak >> 20} MiB'",
]
# A death that does not depend on what lies beside an array.
_CERTAIN = re.compile(r"SIGFPE|SIGILL|SIGKILL|exit(ed with)? status|spoiled")
_FORWARD_KINDS = ("shape", "value", "index", "accepts-invalid")
_FILE_LOADED = re.compile(r"""(load_object|load_module)\(('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")\)""")


class Reproduction(NamedTuple):
    source: str
    arrays: dict[str, Array]  # Those too large to write out, which go in a file beside it.


def reproduction(witness: Witness, folder: Path | None = None) -> Reproduction:
    """It finds a user's file from `folder`, where it will lie, or else from the working one."""
    writer = _Writer(witness)
    body = [*writer.earlier(), *writer.last_call(), "print('ok')"]
    if re.search(r"\bupstream\(", "\n".join(body)) and (
        witness.finding.earlier or _UPSTREAM[0] not in body
    ):
        body = [*_UPSTREAM, "", *body]
    setup = _relative(witness.adapter.setup, folder).splitlines()
    if isinstance(witness.adapter, User) and "backend" not in (
        used := tidy.names_in("\n".join(body))
    ):
        setup[-1] = setup[-1].replace("backend,", "_,", 1)
        setup[-1] = setup[-1] if "backward" in used else setup[-1].replace("backward =", "_ =", 1)
    lines = [f"# {printable(title(witness))}"]
    opening = [*_IMPORTS, *writer.restart, *setup]
    if isinstance(witness.adapter, Route):
        # The user's code comes before our imports, as it may have to set a library up first.
        own = _wrapped([*tidy.used_imports([*_IMPORTS, *setup], "\n".join(body)), "", *body])
        restart = tidy.used_imports([*_IMPORTS, *writer.restart], "") if writer.restart else []
        lines = [*_wrapped([*lines, *restart]), *users_code(witness.adapter, "\n".join(own))]
        lines += ["", "", *own]
    else:
        lines = _wrapped([*lines, *tidy.used_imports(opening, "\n".join(body)), "", *body])
    return Reproduction("\n".join(lines) + "\n", writer.feeder.filed)


def _wrapped(lines: list[str]) -> list[str]:
    return [part for line in lines for part in tidy.wrapped(line)]


def _relative(setup: str, folder: Path | None) -> str:
    def moved(found: re.Match[str]) -> str:
        target: str = ast.literal_eval(found[2])
        place, name = re.match(r"(.*\.py(?=:|$))?(.*)", target, re.S).groups()  # type: ignore[union-attr]
        if not place:
            return found[0]
        file = Path(place).expanduser().resolve()
        with suppress(ValueError):  # No relative path leads to another drive.
            file = Path(os.path.relpath(file, (folder or Path()).resolve()))
        path = file.as_posix() + name
        return f"{found[1]}({f'str(here / {path!r})' if folder else repr(path)})"

    lines = _FILE_LOADED.sub(moved, setup).split("\n")
    if at := next((n for n, line in enumerate(lines) if "str(here / " in line), 0):
        lines[at:at] = ["", "here = Path(__file__).resolve().parent"]
    return "\n".join(lines)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _or_refused(lines: list[str]) -> list[str]:
    return ["try:", *_indented(lines), "except Exception as error:", "    print('refused:', error)"]


class _Writer:
    def __init__(self, witness: Witness) -> None:
        self.witness, self.finding, self.adapter = witness, witness.finding, witness.adapter
        self.feeder = Feeder(self.adapter, witness.dialect)
        self.restart: list[str] = []  # What must run before the backend is imported.

    def earlier(self) -> list[str]:
        lines: list[str] = []
        for case in self.finding.earlier:
            made, called = self._program(case)
            lines += ["with contextlib.suppress(Exception):", *_indented([*made, *called])]
        if not lines:
            return []
        if self.finding.repeats > 1:
            lines = [f"for _ in range({self.finding.repeats}):", *_indented(lines)]
        return ["# The fault shows only after these calls, in the same process.", *lines, ""]

    def last_call(self) -> list[str]:
        case, kind, reference = self.witness.case, self.finding.kind, self.witness.reference
        if STRAY_GRADIENT in self.finding.detail:
            return self._stray_gradient(*self._program(case))
        made, called = self._program(case, backward=kind not in _FORWARD_KINDS)
        may_refuse = reference is None or not case.cells
        if kind in ("crash", "timeout", "nondeterministic"):
            return self._erratic(made, called, may_refuse)
        if kind == "input-modified":
            check = "assert x.tobytes() == before.tobytes(), f'the call changed x to {x}'"
            return [*made, "before = x.copy()", *called, check]
        if kind == "accepts-invalid" or reference is None:
            body = tidy.without_unused([*made, *called], {"y"})
            check = "raise AssertionError(f'want an error, got {y!r}')"
            if self.finding.outcome == "fail" and validity(case, self.witness.dialect).open:
                check = "assert y.size == 0, f'want an error or an empty output, got {y!r}'"
            return [
                *_or_refused(body),
                "else:",
                f"    # {printable(self.finding.symptom or 'invalid')}",
                f"    {check}",
            ]
        if kind == "gradient" and self.witness.element and case.gradient_layout == "contiguous":
            called = _with_upstream(called, reference.shape)
        asserted = checks(self.witness, reference)
        if isinstance(self.adapter, Route) and self.adapter.script_remark:
            asserted = [self.adapter.script_remark, *asserted]
        needed = tidy.names_in("\n".join(asserted))
        if kind == "unsupported" and isinstance(self.adapter, User):
            asserted = [*asserted, *_STILL_DECLARED]
            needed.add("case")
        # An error may come from any call, whether or not its result is read.
        needed |= {"gradient"} if kind in ("rejects-valid", "unsupported") else set()
        return [*tidy.without_unused([*made, *called], needed), "", *asserted]

    def _stray_gradient(self, made: list[str], called: list[str]) -> list[str]:
        """It may be memory that was never written, and so be zeros by chance."""
        loop = [*script_memory.VARIED_HEAP, *_indented([*called, "seen.append(gradient.copy())"])]
        check = "assert not np.any(seen), 'the output is empty, but its gradient is not all zeros'"
        return ["seen = []", *_or_refused([*made, "", *loop]), check]

    def _erratic(self, made: list[str], called: list[str], may_refuse: bool) -> list[str]:
        case, finding = self.witness.case, self.finding
        guarded = _or_refused if may_refuse else list
        asked = {"y": True, "indices": case.return_indices, "gradient": case.gradient}
        parts = [name for name, is_asked in asked.items() if is_asked]
        called = tidy.without_unused(called, set(parts))
        if finding.kind == "timeout":
            alarm = "faulthandler.dump_traceback_later(20, exit=True)  # or it never ends"
            return [alarm, *guarded([*made, *called])]
        if "memory without bound" in finding.symptom:
            return [*_MEMORY_LIMIT, *_or_refused([*made, *called]), *_MEMORY_CHECK]
        if finding.kind == "crash" and _CERTAIN.search(finding.detail):
            return ["# This kills the process.", *guarded([*made, *called])]
        if finding.kind == "crash" and isinstance(self.adapter, User):
            self.restart = script_memory.GUARDED_RESTART
            # Inside the loop, so that a call is checked even if it then refuses the case.
            loop = ["for x in guarded_copies(given, backend):", *_indented(guarded(called))]
            return [*made, "given = x", *loop]
        fence, again = [], ["x = x.copy('K')", *called]  # A new input has new neighbours.
        if finding.kind == "crash":
            self.restart = script_memory.CHECKED_RESTART
            fence, again[0] = script_memory.fencing(self.adapter, finding.detail), "x = fenced(x)"
            if "it reads" not in finding.detail:
                return [
                    *fence,
                    *guarded([*made, "", *script_memory.VARIED_HEAP, *_indented(again)]),
                ]
        record = f"answers.add(repr([{', '.join(f'{part}.tolist()' for part in parts)}]))"
        return [
            *fence,
            "answers = set()",
            *guarded([*made, "", *script_memory.VARIED_HEAP, *_indented([*again, record])]),
            "assert len(answers) <= 1, f'{len(answers)} different answers to one call'",
        ]

    def _program(self, case: Case, backward: bool = True) -> tuple[list[str], list[str]]:
        """What is done once for a case, and what is done for each call."""
        program = self.adapter.program(case)
        made, fed = [*_strided_upstream(case), *program.printed(*SETUP_STAGES)], []
        stages = [stage for stage in CALL_STAGES if backward or stage != "backward"]
        called = "\n".join(program.printed(*stages))
        if not isinstance(self.adapter, User):
            return [*self.feeder.lines(case), *made], called.splitlines()
        made = [line.replace(literal(case), case_source(case)) for line in made]
        fed = self.feeder.lines(case) if case.definition.inverts else ["x = case.array()"]
        if self.finding.kind != "dtype":
            pair = called.startswith("y, indices")
            called = called.replace("checked(", "pair(", pair)
            called = tidy.with_calls_replaced(called, "pair", "map(np.asarray, {})")
            called = tidy.with_calls_replaced(called, "checked", "np.asarray({})")
        return [*made, *fed], called.splitlines()


_STILL_DECLARED = [
    "from poolcheck.cases.space import Space",
    "refusal = Space.of(getattr(backend, 'supports', {})).refusal(case)",
    "assert not refusal, refusal",
]


def _strided_upstream(case: Case) -> list[str]:
    """It takes the place of the dense one."""
    if case.gradient_layout == "contiguous" or not has_output(case, PORTABLE):
        return []
    arranged = laid_out("g", case.upstream(geometry.output_shape(case)), case.gradient_layout)
    made = "g = (np.arange(np.prod(shape)) % 61 + 1).reshape(shape).astype(x.dtype)"
    return ["def upstream(shape):", *_indented([made, *arranged, "return g"]), ""]


def _with_upstream(called: list[str], shape: tuple[int, ...]) -> list[str]:
    cells = math.prod(shape)
    flat = f"np.arange(1.0, {cells + 1})" if cells <= 61 else f"(np.arange({cells}) % 61 + 1.0)"
    source = tidy.with_calls_replaced("\n".join(called), "upstream", "upstream")
    return [f"upstream = {flat}.reshape{shape}", *source.splitlines()]
