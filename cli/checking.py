"""The commands that judge backends and give a report."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from poolcheck.adapters.option_sets import under_each_option
from poolcheck.adapters.spec import parse_spec
from poolcheck.cli import options as o
from poolcheck.cli.outputs import Outputs, files_read
from poolcheck.errors import UsageError
from poolcheck.runner import comparison
from poolcheck.runner.judge import OUT_OF_MEMORY
from poolcheck.runner.plan import Plan
from poolcheck.runner.schedule import Replayed
from poolcheck.suites.files import Stored, read_cases_and_backends


def run(
    *,
    backend: o.Backends = None,
    all_options: o.AllOptions = False,
    selection: o.Selection,
    profile: o.GateProfile = None,
    minutes: o.Minutes = None,
    outputs: Outputs,
    setting: o.Setting,
) -> None:
    """Test backends against reference loops. With no -b, test the installed frameworks."""
    baseline = outputs.open(files_read(selection.files, backend, setting.dialect))
    plan = outputs.applied_to(selection.plan(profile, minutes))
    specs = o.chosen_specs(backend)
    further = under_each_option(specs) if all_options else []
    with setting.runner(specs, further=further) as runner:
        report = runner.run(plan, baseline)
    outputs.finish(report, runner.revisions)


def replay(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Case files, or JSON reports.")],
    *,
    backend: o.Backends = None,
    outputs: Outputs,
    setting: o.Setting,
) -> None:
    """Run stored cases, or the findings of a report, and say of each whether it passes."""
    baseline = outputs.open(files_read(files, backend, setting.dialect))
    loaded = [stored for file in files for stored in read_cases_and_backends(file)]
    if not loaded:
        raise UsageError("the report has no findings, so there is nothing to replay")
    owners = list(dict.fromkeys(stored.backend for stored in loaded if stored.backend))
    only_findings = all(stored.backend for stored in loaded)
    specs = o.chosen_specs(backend or (owners if only_findings else None))
    # A backend replays its own findings. If the report has none of its own, it replays them all.
    identity = {text: parse_spec(text, must_exist=False).identity for text in owners}
    cases = {
        spec.text: [
            _replayed(stored)
            for stored in loaded
            if spec.identity not in identity.values()
            or identity.get(stored.backend, spec.identity) == spec.identity
        ]
        for spec in specs
    }
    imposed = {stored.imposed_dialect for stored in loaded}
    with setting.runner(specs, imposed.pop() if len(imposed) == 1 else None) as runner:
        report = runner.replay(cases, outputs.applied_to(Plan()), baseline)
    outputs.finish(report, runner.revisions)


def _replayed(stored: Stored) -> Replayed:
    if not stored.origin:
        return Replayed(stored.case)
    # A finding's case was most likely drawn by us, so a clean refusal of a huge argument mends it.
    # But if giving up was the very fault, the case had no such excuse, and has none now.
    _, finding = stored.origin
    gave_up = finding.kind in ("rejects-valid", "timeout") or finding.symptom == OUT_OF_MEMORY
    return Replayed(stored.case, stored.earlier, is_from_user=gave_up and finding.outcome == "fail")


def compare(
    old: Annotated[str, Argument(metavar="OLD_SPEC", help="The old backend, written as for -b.")],
    new: Annotated[str, Argument(metavar="NEW_SPEC", help="The new one.")],
    *,
    selection: o.Selection,
    profile: o.GateProfile = None,
    minutes: o.Minutes = None,
    outputs: Outputs,
    setting: o.Setting,
) -> None:
    """Show what a new version fixes, breaks or leaves. Only a new failure exits 1."""
    baseline = outputs.open(files_read(selection.files, [old, new], setting.dialect))
    plan = outputs.applied_to(selection.plan(profile, minutes and minutes / 2))
    with setting.runner(o.chosen_specs([old, new])) as runner:
        report = comparison.compare(runner, plan, baseline)
    outputs.finish(report, runner.revisions)
