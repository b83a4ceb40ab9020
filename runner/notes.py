"""What a run did not do, or did less well, on one backend. Nothing is left out in silence."""

from __future__ import annotations

from collections.abc import Iterator

from poolcheck.notation import counted, listed
from poolcheck.runner.run import BackendRun
from poolcheck.workers import allocator
from poolcheck.workers.host import runs_users_code

_UPDATE = "--update-baseline would make the gate stronger"


def pins_left_out(run: BackendRun) -> bool:
    """Whether the user's own flags have kept pinned cases from running."""
    fewer_tasks = len(run.schedule.pinned()) < len(run.gate.lock.tasks)
    return fewer_tasks or run.tally.counts["pins left out"] > 0


def on_the_run(run: BackendRun) -> Iterator[str]:
    backend, schedule, counts = run.backend, run.schedule, run.tally.counts
    if run.plan.drawn and schedule.is_slow:
        yield "It is slow, so it got fewer cases, and its failing cases were reduced less"
    elif run.plan.drawn and schedule.share < 1:
        yield f"It is slow, so it got {schedule.share:.0%} of the profile's cases"
    if not backend.is_guarded and "LD_PRELOAD" not in backend.adapter.environment():
        why = allocator.build().obstacle or "it cannot be loaded into that process"
        yield (
            f"The guarding allocator is off, as {why}. An out-of-bounds write to memory that the "
            "backend allocates itself may show late, or not at all"
        )
    if counts["out of time"] and run.plan.minutes:
        yield "Time was up before the suites had all run"
    if counts["skipped"]:
        skipped = counted(counts["skipped"], "case")
        yield f"{skipped} did not run, as others crashed or hung repeatedly"
    if counts["not sampled"]:
        yield f"{counted(counts['not sampled'], 'case')} known to crash or hang did not run"
    if counts["stalls"]:
        yield (
            f"{counted(counts['stalls'], 'call')} timed out or got SIGKILL, and went well when run "
            "again. That is put down to the machine, and fails nothing"
        )
    groups = run.triage.groups.values()
    if run.plan.shrinks and any(not group.is_shrunk and not group.changes for group in groups):
        yield "Shrinking was cut short, so one finding may stand for several faults"
    if reached := [f"{name} ({n:,})" for name, n in run.tally.reached.items() if n]:
        yield f"Calls that reached its overrides: {', '.join(reached)}"
    if missed := [name for name, count in run.tally.reached.items() if not count]:
        yield f"Warning: no call reached {listed(missed)}, so that code was not tested"
    elif backend.spec.option("setup") and not reached:
        yield "Warning: its file overrides no op through torch.library"
    if runs_users_code(backend.spec) and run.plan.drawn:
        yield from _on_supports(run)


def _on_supports(run: BackendRun) -> Iterator[str]:
    space = run.backend.space
    if undrawn := {*space.values.get("op", ())} - {variant.op for variant in space.variants}:
        yield (
            f"Its `supports` names {', '.join(sorted(undrawn))}, but rules out every case of it. "
            'An average of integers needs "quantization": [True]'
        )
    if more := space.could_name():
        yield f"To test more, add to its `supports`: {listed(more)}"


def on_the_baseline(run: BackendRun) -> Iterator[str]:
    gate, counts = run.gate, run.tally.counts
    if not gate.is_recorded:
        yield "The baseline has no record of it, so it is not gated. --update-baseline records it"
    elif not gate.lock.tasks and run.plan.drawn:
        yield (
            "The baseline has no pinned cases (recorded answers) for it, which is weaker: a new "
            f"fault can hide among the cases of a known one. {_UPDATE}"
        )
    elif counts["unpinned"] and run.plan.drawn:
        yield f"{counts['unpinned']:,} of its cases have no pin (a recorded answer). {_UPDATE}"
    if pins_left_out(run):
        yield "The gate is partial, as your options leave out some of the pinned cases"
    if run.schedule.left_out and run.plan.drawn:
        yield (
            f"The baseline does not cover {', '.join(run.schedule.left_out)}, so the run left "
            "that out. --update-baseline adds it"
        )
    if flaky := [fault.id for fault in gate.faults if fault.flaky]:
        yield f"flaky = true on {listed(flaky)} excused {counted(counts['flaky'], 'pinned case')}"
