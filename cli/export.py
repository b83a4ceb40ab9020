"""The `export` command."""

from functools import partial
from importlib import util
from pathlib import Path
from typing import Annotated

from poolcheck import suites
from poolcheck.adapters.native.abi import HEADER
from poolcheck.adapters.registry import install_hint
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.cli import options as o
from poolcheck.cli.console import note, output
from poolcheck.cli.outputs import files_read
from poolcheck.dialects.dialect import Dialect, dialect_of
from poolcheck.errors import UsageError, choose
from poolcheck.findings.notation import counted
from poolcheck.reports import c_header, onnx_tests, vectors
from poolcheck.reports.folder import Folder
from poolcheck.reports.terminal import line
from poolcheck.runner.guided import guided_cases, traced_marks
from poolcheck.suites.blocks import GUIDED, suite_names

_FORMATS = ("jsonl", "onnx", "c")
# How each file starts, by which one is known that is in no record, as those of release 0.2 are.
_FORMS = {
    vectors.FILE_NAME: rb'\{"format": 1, "dialect": ',
    c_header.FILE_NAME: rb"/\* Pooling test vectors, written by poolcheck ",
    c_header.MAIN_NAME: rb"#define POOLCHECK_MAIN\s+#include \S+\s*\Z",
    HEADER.name: rb"/\*[^\n]*poolcheck.*#define POOLCHECK_H\b",
}
Formats = Annotated[
    list[str] | None,
    o.option(None, "jsonl, onnx (the default two) or c. Repeat for more.", "NAME", "--format"),
]
Backend = Annotated[
    str | None,
    o.option(
        None, "Only the cases that this backend supports, by its rules.", "SPEC", "--backend", "-b"
    ),
]
Clamped = Annotated[
    bool, o.option(None, "Only cases with a fused activation, such as ReLU6.", None, "--clamped")
]
Kilobytes = Annotated[
    int, o.option(None, "The most constant data that the C header may hold.", "N", min=1)
]


def export(
    *,
    out: o.Out,
    backend: Backend = None,
    selection: o.Selection,
    clamped: Clamped = False,
    profile: o.Profile = "quick",
    dialect: o.Dialect = None,
    formats: Formats = None,
    kilobytes: Kilobytes = c_header.DEFAULT_KILOBYTES,
) -> None:
    """Write cases with their expected outputs, as JSON Lines, ONNX tests or a C header."""
    plan, rules = selection.plan(profile), dialect_of(dialect or "portable")
    chosen = {choose("format", name, _FORMATS) for name in formats or _FORMATS[:2]}
    if not (with_onnx := util.find_spec("onnx") is not None) and "onnx" in chosen:
        hint = f"To add it: {install_hint('onnxruntime')}"
        if formats:
            raise UsageError(f"--format onnx needs onnx, which is not installed. {hint}")
        note(f"onnx is not installed, so no ONNX tests are written. {hint}")
    space, interface = plan.asked & Space.asked(clamped=clamped or None), {}
    guided: list[Case] = []
    marks_of: c_header.MarksOf | None = None
    if backend:
        with o.Setting(dialect, 1).runner([parse_spec(backend)]) as runner:
            (loaded,) = runner.backends
        space, rules, interface = loaded.space & space, loaded.dialect, loaded.interface
        if GUIDED in suite_names(plan.suites):
            guided, obstacle = guided_cases(loaded, space, plan.work, plan.seed or 0, None)
            marks_of = partial(traced_marks, loaded) if guided else None
            if obstacle:
                note(f"There are no guided cases, as {obstacle}")
    drawn = (
        case
        for suite in suite_names(plan.suites)
        for case in suites.cases_within(space, suite, plan.profile, plan.seed or 0)
    )
    names = [vectors.FILE_NAME] if "jsonl" in chosen else []
    if "c" in chosen:
        names += c_header.file_names(interface)
    inputs = files_read(selection.files, [backend] if backend else None, dialect)
    folder = Folder(out, "export", inputs)
    for name in names:
        folder.adopt(name, _FORMS[name])
        folder.check(name)
    cases = vectors.exportable([*drawn, *guided], rules)
    with folder.replacing(names):
        if "c" in chosen:
            header = c_header.write(cases, rules, out, kilobytes, interface, marks_of)
            _say_what_fits(header, out, kilobytes)
        _write_vectors(cases, rules, out, chosen, with_onnx)
    for remark in folder.remarks():
        note(remark)


def _say_what_fits(header: c_header.Header, out: Path, kilobytes: int) -> None:
    _wrote(header.vectors, "vector", out / c_header.FILE_NAME)
    if header.left_out:
        more = f"{counted(header.left_out, 'further case')} did not fit in {kilobytes:,} kB"
        output().print(line(f"{more}. To have them, raise --kilobytes"))


def _write_vectors(
    cases: list[Case], rules: Dialect, out: Path, chosen: set[str], with_onnx: bool
) -> None:
    if chosen >= {"jsonl", "onnx"}:
        tests = vectors.export(cases, rules, out, with_onnx).onnx_tests
    elif "jsonl" in chosen:
        vectors.write(cases, rules, out)
    elif "onnx" in chosen and not (
        tests := onnx_tests.write(cases, out, onnx_tests.written_to(out))
    ):
        raise UsageError("no case has one right answer that an ONNX test could hold")
    if "jsonl" in chosen:
        _wrote(len(cases), "vector", out / vectors.FILE_NAME)
    if "onnx" in chosen and with_onnx:
        _wrote(tests, "ONNX test", out / onnx_tests.FOLDER_NAME)


def _wrote(count: int, what: str, path: Path) -> None:
    output().print(line(f"Wrote {counted(count, what)} to {path}"))
