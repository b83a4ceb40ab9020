"""The faults of frameworks that we know of, so that each has one name in every run."""

from __future__ import annotations

from functools import cache
from importlib import resources
from pathlib import Path

from poolcheck.adapters.spec import Spec
from poolcheck.runner.gate.baseline import Baseline, read_entries
from poolcheck.runner.gate.decision import Fault


def known_faults(spec: Spec) -> list[Fault]:
    """Those under its own options, and then the others under the default ones."""
    if spec.runs_users_code or spec.option("dialect"):
        return []
    by_name: dict[str, Fault] = {}
    for each in spec, Spec(spec.name, spec.name, home=spec.home):
        for fault in (fault for file in _files() for fault in file.record_for(each).faults):
            by_name.setdefault(fault.name, fault)
    return list(by_name.values())


@cache
def _files() -> list[Baseline]:
    folder = Path(str(resources.files("poolcheck.baselines")))
    return list(map(read_entries, sorted(folder.glob("*.toml"))))
