"""What a run did not do, or did less well, on one backend. Nothing is left out in silence."""

from __future__ import annotations

from collections.abc import Iterator

from poolcheck.notation import counted
from poolcheck.runner.check import Check

_UPDATE = "--update-baseline would make the gate stronger"


def on_the_run(check: Check) -> Iterator[str]:
    backend, schedule = check.backend, check.schedule
    if check.plan.drawn and schedule.is_slow:
        yield "It is slow, so it ran the cases that cover most, and its findings are shrunk less"
    elif check.plan.drawn and schedule.share < 1:
        yield f"It is slow, so it ran {schedule.share:.0%} of the profile"
    if backend.is_slow:
        yield "It is slow, so it was not checked for a crash at exit, nor beside other backends"
    if check.steps_cut:
        yield f"Time was up before {check.steps_cut} parts of the suites were run"
    if skipped := check.tally.counts["skipped"]:
        yield f"{skipped:,} of its cases were not run, as their like kept killing the process"
    if deaths := check.tally.counts["shared deaths"]:
        yield (
            f"{counted(deaths, 'model')} of several pools killed the process, so those pools were "
            "judged one by one"
        )
    if any(not cause.confirmed and not cause.earlier for cause in check.reduction.causes):
        yield "Shrinking was cut short, so some findings may hold several faults"
    drawn = {variant.op for variant in backend.space.variants}
    if not backend.spec.home and (undrawn := {*backend.space.values.get("op", ())} - drawn):
        yield (
            f"Its supports names {', '.join(sorted(undrawn))}, but leaves no case of that to draw. "
            'An average of integers needs "quantization": [True]'
        )


def on_the_baseline(check: Check) -> Iterator[str]:
    faults, unpinned = check.gate.faults, check.tally.counts["unpinned"]
    if any(fault.triggers is not None for fault in faults):
        yield (
            "Its entries are of format 1, which is weaker: without pins, a second fault can hide "
            "behind a known one. --update-baseline upgrades them"
        )
    elif not check.gate.pins and check.plan.drawn:
        hiding = ", so a second fault can hide in a known region" * bool(faults)
        yield f"The baseline has no pins for it{hiding}. {_UPDATE}"
    if unpinned and check.plan.drawn:
        yield f"{unpinned:,} of its fixed cases have no pin. {_UPDATE}"
    if check.schedule.left_out and check.plan.drawn:
        yield (
            f"The baseline does not cover {', '.join(check.schedule.left_out)}, so the run left "
            "that out. --update-baseline takes it in"
        )
