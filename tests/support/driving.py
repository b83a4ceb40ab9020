"""Running the product as its users do."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from poolcheck import Case, UsageError
from poolcheck.cli.main import app
from poolcheck.dialects.dialect import dialect_of
from poolcheck.runner.judge import judge
from poolcheck.runner.result import CaseResult
from poolcheck.workers.wire import Answer, pack

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
COMMAND = [sys.executable, "-m", "poolcheck"]
HOSTILE = "</script>\"';`]]>|\n<b>x</b> \x1b[2J"


@dataclass
class Ran:
    status: int
    out: str
    err: str
    report: dict | None = None

    @property
    def failing(self):
        return [finding for finding in self.report["findings"] if finding["outcome"] == "fail"]

    @property
    def new(self):
        return [finding for finding in self.failing if not finding["known"]]

    @property
    def outcomes(self):
        return [result["outcome"] for result in self.report["results"]]

    @property
    def counts(self):
        return self.report["backends"][0]["counts"]


def _no_constants(name):
    raise AssertionError(f"{name} is not strict JSON")


def poolcheck(folder, *arguments, **options):
    """Run in `folder`. A command that gives a report also writes report.json there."""
    saved = Path(folder, "report.json")
    reports = arguments[0] in ("run", "replay", "compare", "model") and "--json" not in arguments
    if reports:
        saved.unlink(missing_ok=True)
    command = [*COMMAND, *map(str, arguments), *["--json", saved.name] * reports]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    ran = Ran(done.returncode, done.stdout, done.stderr)
    if reports and saved.exists():
        ran.report = json.loads(saved.read_text(), parse_constant=_no_constants)
    return ran


def in_process(*arguments):
    """As `poolcheck`, in the working folder, and without the second that a new process takes."""
    saved = Path("report.json")
    saved.unlink(missing_ok=True)
    done = CliRunner().invoke(app, [*map(str, arguments), "--jobs=1", "--json", saved.name])
    ran = Ran(done.exit_code, done.stdout, done.stderr)
    if isinstance(done.exception, UsageError):
        ran.status, ran.err = 2, ran.err + str(done.exception)
    elif done.exception and not isinstance(done.exception, SystemExit):
        raise done.exception
    if saved.exists():
        ran.report = json.loads(saved.read_text(), parse_constant=_no_constants)
        assert ran.report["status"] == ran.status
    return ran


def case_file(folder, *cases):
    path = Path(folder, "cases.jsonl")
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


def line(op, values, kernel, **fields):
    """A 1D case, as data."""
    return {
        "op": op,
        "input_shape": [1, 1, len(values)],
        "input": values,
        "kernel": kernel,
    } | fields


def judged(case, answer, indices=None, gradient=None, dialect="portable", **flags):
    """`answer` is an Answer, an array, or the values of a 1D case's one plane."""
    case = case if isinstance(case, Case) else Case.from_dict(case)
    if not isinstance(answer, Answer):
        given = (answer, case.dtype), (indices, "int64"), (gradient, case.dtype)
        arrays = [np.array([[a]], dtype) if isinstance(a, list) else a for a, dtype in given]
        parts = (*(None if array is None else pack(array) for array in arrays), None)
        answer = Answer("returned", parts=parts, **flags)
    return CaseResult(case, dialect_of(dialect), answer, judge(case, dialect_of(dialect), answer))


def wait_until(condition):
    while not condition():
        time.sleep(0.05)


def slow_after(count, items):
    """Parameters of which CI runs the first `count`, and `tox -e backends` the rest."""
    items = [item if isinstance(item, tuple) else (item,) for item in items]
    return [pytest.param(*i, marks=[pytest.mark.slow] * (n >= count)) for n, i in enumerate(items)]


def mutant(name):
    return f"{ROOT}/benchmarks/mutants.py:{name}"


def backend_file(folder, source):
    """A backend named `pool`, whose source may use `plain`, a correct one."""
    path = Path(folder, "mine.py")
    path.write_text(
        f"import os, sys, time\nimport numpy as np\nsys.path.append({str(ROOT / 'benchmarks')!r})\n"
        f"from plain_pool import PlainPool\nplain = PlainPool()\n{source}\n"
    )
    return f"{path}:pool"


def run_script(path, python=sys.executable):
    return subprocess.run([python, path], capture_output=True, text=True, cwd=path.parent)


def program(name):
    """A program that pip cannot install. CI must have it; elsewhere the test is skipped."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path
