"""One line that checks a kernel from a test."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import cloudpickle

from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import DialectLike
from poolcheck.errors import UsageError
from poolcheck.findings.notation import describe
from poolcheck.runner.gate.baseline import read_baseline
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner
from poolcheck.suites.blocks import DEFAULT_SUITES


def assert_conforms(
    backend: object,
    *,
    dialect: DialectLike | None = None,
    profile: str | None = None,
    seed: int | None = None,
    suites: Sequence[str | os.PathLike[str]] | None = None,
    baseline: str | os.PathLike[str] | None = None,
    ops: Sequence[str] | None = None,
    ranks: Sequence[int] | None = None,
    dtypes: Sequence[str] | None = None,
    quantized: bool | None = None,
    strict: bool = False,
) -> None:
    """Raise `AssertionError`, with the findings, unless `backend` conforms.

    `backend` is a function `(case, x)`, an object with `forward`, or a spec such as "torch".
    `profile`, `seed` and `suites` are by default those that the baseline recorded. Without one they
    are "quick", 0 and the default suites.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    spec = parse_spec(backend) if isinstance(backend, str) else _spec_of(backend)
    known = read_baseline(Path(baseline)) if baseline else None
    given = [suites] if isinstance(suites, str) else suites
    names = DEFAULT_SUITES if given is None else [os.fspath(suite) for suite in given]
    is_recorded = known and known.record_for(spec).lock.tasks
    profile = profile or ("" if is_recorded else "quick")
    asked = Space.asked(ops, ranks, dtypes, quantized)
    every_pin = suites is None
    plan = Plan(names, profile, seed, asked=asked, runs_every_pin=every_pin, strict=strict)
    plan.check()
    with Runner([spec], dialect=dialect) as runner:
        report = runner.run(plan, known)
    if not report.complete:
        raise UsageError(report.error) if report.error else KeyboardInterrupt
    if report.status == 2:
        raise AssertionError(report.trouble)
    (summary,) = report.backends
    if summary.gating:
        warnings.warn(f"{spec.text}: {'. '.join(summary.notes)}", stacklevel=2)
    if report.status:
        failures = [describe(f, summary.title) for f in report.findings if f.fails_gate]
        stale = ["known faults now pass, and strict is on: update the baseline"]
        raise AssertionError("\n\n".join([f"{spec.text} does not conform:", *(failures or stale)]))


def _global_name(backend: object, home: ModuleType | None) -> tuple[ModuleType | None, str]:
    """An instance goes by the variable that holds it, as it does on the command line."""
    if hasattr(backend, "__name__"):
        return home, str(backend.__name__)
    for module in filter(None, (home, *sys.modules.values())):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is backend and not name.startswith(("_", "@")):
                return module, name
    return home, type(backend).__name__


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
    module, attribute = _global_name(backend, module)
    stem = getattr(module, "__name__", "").rpartition(".")[2]
    name = f"{stem}:{attribute}"
    file = getattr(module, "__file__", None) or ""
    target = f"{file}:{attribute}" if file.endswith(".py") else ""
    if stem == "__main__" or not target:
        return Spec(name, name, pickled=pickled)
    return Spec(name, name, target=target, pickled=pickled)
