"""The commands that show or write things, and judge no run."""

from pathlib import Path
from typing import Annotated

from rich.table import Table
from typer import Argument, Exit

from poolcheck.adapters import registry
from poolcheck.cli import options as o
from poolcheck.cli.console import note, output
from poolcheck.dialects.dialect import dialect_of
from poolcheck.findings.report_schema import read_report
from poolcheck.reports.explain import Shown, print_explanation, print_finding
from poolcheck.reports.repro import what_was_written, write_reproductions
from poolcheck.reports.terminal import plain
from poolcheck.reports.witness import Witness
from poolcheck.runner.result import CaseResult
from poolcheck.runner.runner import DEFAULT_TIMEOUT
from poolcheck.runner.side_by_side import answer_of, in_words
from poolcheck.suites.files import read_cases_and_backends


def explain(
    file: Annotated[Path, Argument(metavar="FILE", help="A case file, or a JSON report.")],
    backend: o.Backends = None,
    dialect: o.Dialect = None,
    timeout: o.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Work a case out window by window, with each backend's answer beside the right one."""
    stored, rules = read_cases_and_backends(file), dialect_of(dialect or "portable")
    cases = [each.case for each in stored]
    specs = o.chosen_specs(backend) if backend else []
    with o.Setting(dialect, 1, None, timeout).runner(specs) as runner:
        shown = [
            {b.spec.text: _shown(answer_of(case, b)) for b in runner.backends} for case in cases
        ]
    for each, answers in zip(stored, shown, strict=True):
        if each.origin:
            print_finding(output(), *each.origin)
        own = Witness(*each.origin).dialect if each.origin and not dialect else rules
        print_explanation(output(), each.case, own, answers)
    raise Exit(any(answer.verdict.startswith("fail") for each in shown for answer in each.values()))


def _shown(judged: CaseResult) -> Shown:
    verdict, why = judged.judgement, in_words(judged)
    text = f"{verdict.outcome} ({judged.dialect.name} dialect)"
    if why:
        text += f": {why}"
    wrong = {
        d.kind: d.mask for d in verdict.differences if d.mask is not None and d.outcome == "fail"
    }
    return Shown(text, judged.answer.result, wrong, judged.answer.own_indices)


def repro(
    report: Annotated[Path, Argument(metavar="REPORT", help="A report that --json wrote.")],
    out: o.Out,
) -> None:
    """Write a script and a Markdown bug report for each finding of a report."""
    written = write_reproductions(read_report(report), out, [report], note)
    for text in what_was_written(written, out):
        output().print(plain(text), soft_wrap=True)


def backends() -> None:
    """List the backends, whether each is installed, and its options."""
    table = Table(
        "backend", "installed", "dialect", "options (the default first)", box=None, pad_edge=False
    )
    for name, home in registry.adapters().items():
        adapter = registry.adapter_class(home)
        options = [
            f"{key}={option.default}"
            + (f"|{option.choices[0]}.." if isinstance(option.choices, range) else "")
            + "".join(
                f"|{choice}"
                for choice in option.choices
                if isinstance(choice, str) and choice != option.default
            )
            for key, option in adapter.options.items()
        ]
        installed = registry.installed_version(name) or f"no: pip install '.[{adapter.extras}]'"
        table.add_row(
            plain(name), plain(installed), adapter({}).rules().name, plain("  ".join(options))
        )
    for name, target in registry.plugged_in().items():
        table.add_row(plain(name), plain(target))
    console = output()
    console.print(table)
    console.print("\nEvery backend also takes python=PATH, dialect=NAME and workers=fork|spawn")
    console.print(
        "Your own is path/to/file.py:object, package.module:object, kernel.c, libkernel.so "
        "or exec:COMMAND"
    )
    console.print(
        "A runtime, optimiser or compiler is onnx@run=FILE.py:NAME, onnx@optimize=FILE.py:NAME "
        "or torch@through=FILE.py:NAME"
    )
    console.print(
        "kernel.c and libkernel.so also take sanitize=off|on, coverage=off|on and runner=COMMAND"
    )
