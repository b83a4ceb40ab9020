"""One line that checks a kernel from a test."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import cloudpickle

from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.dialect import DialectLike
from poolcheck.errors import UsageError
from poolcheck.notation import describe
from poolcheck.runner.baseline.read import read_baseline
from poolcheck.runner.runner import Plan, Runner
from poolcheck.space import Space
from poolcheck.suites.blocks import DEFAULT_SUITES


def assert_conforms(
    backend: object,
    *,
    dialect: DialectLike | None = None,
    profile: str = "quick",
    seed: int = 0,
    suites: Sequence[str | os.PathLike[str]] = DEFAULT_SUITES,
    baseline: str | os.PathLike[str] | None = None,
    ops: Sequence[str] | None = None,
    ranks: Sequence[int] | None = None,
    dtypes: Sequence[str] | None = None,
    quantized: bool | None = None,
) -> None:
    """Raise `AssertionError`, with the findings, unless `backend` conforms.

    `backend` is a function `(case, x)`, an object with `forward`, or a spec such as "torch".
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    spec = parse_spec(backend) if isinstance(backend, str) else _spec_of(backend)
    known = read_baseline(Path(baseline)) if baseline else None
    names = [suites] if isinstance(suites, str) else [os.fspath(suite) for suite in suites]
    plan = Plan(names, profile, seed, asked=Space.asked(ops, ranks, dtypes, quantized))
    plan.check()
    with Runner([spec], dialect=dialect) as runner:
        report = runner.run(plan, known)
    if not report.complete:
        raise UsageError(report.error) if report.error else KeyboardInterrupt
    (summary,) = report.backends
    if failures := [describe(f, summary.title) for f in report.findings if f.fails_gate]:
        raise AssertionError(f"{spec.text} does not conform:\n\n" + "\n\n".join(failures))
    if not summary.judged:
        raise AssertionError(f"{spec.text} calls every case unsupported, so nothing was judged")


def _spec_of(backend: object) -> Spec:
    """The object is pickled for the worker, and named as the command line would name it."""
    named = backend if hasattr(backend, "__name__") else type(backend)
    module = sys.modules.get(getattr(named, "__module__", ""))
    stem = getattr(module, "__name__", "").rpartition(".")[2]
    # A worker can import a library, but seldom a test module, which only pytest knows how to find.
    by_value = module is not None and (
        stem.startswith(("test", "conftest")) or stem.endswith("_test")
    )
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        pickled = cloudpickle.dumps(backend)
    except Exception as error:
        raise UsageError(
            f"the backend cannot be sent to a worker process ({error}). "
            "Name it instead, as 'path/to/file.py:object'"
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)
    name = f"{stem}:{getattr(named, '__name__', '')}"
    file = getattr(module, "__file__", None) or ""
    target = f"{file}:{name.partition(':')[2]}" if file.endswith(".py") else ""
    if stem == "__main__" or not target:
        return Spec(name, name, pickled=pickled)
    return Spec(name, name, target=target, pickled=pickled)
