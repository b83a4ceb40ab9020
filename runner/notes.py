"""What a run did not do, or did less well, on one backend. Nothing is left out in silence."""

from __future__ import annotations

from collections.abc import Iterator

from poolcheck.findings.notation import counted, listed
from poolcheck.runner.affording import share_of
from poolcheck.runner.run import BackendRun
from poolcheck.workers import allocator

_UPDATE = "--update-baseline would make the gate stronger"


def unchecked(run: BackendRun) -> str:
    """What the run had to check and did not, so that it cannot be green. Empty if nothing."""
    counts = run.tally.counts
    if counts.missed_as_redrawn:
        return (
            f"{counts.missed_as_redrawn:,} pinned cases did not run, as this release of poolcheck "
            "draws their block otherwise. Add --update-baseline"
        )
    if counts.missed_for_time:
        return "time ran out before all the pinned cases, and your own, had run. Raise --minutes"
    if counts.doubts:
        return "time ran out during a call that may hang or crash. Raise --minutes"
    if counts.unfinished_tasks and run.plan.is_update:
        return "time ran out before the suites had run, so they cannot be recorded. Raise --minutes"
    if run.why_unguided and run.record.lock.exploration and not run.plan.is_update:
        return (
            f"new paths through its code cannot be looked for, as {run.why_unguided}. Mend that, "
            "or record it without guided cases with --update-baseline"
        )
    tried = {op for op, _, _ in run.tally.outcomes}
    untried = [str(variant) for variant in run.schedule.variants if str(variant) not in tried]
    if untried and counts.unfinished_tasks:
        return f"time ran out before any case of {listed(untried)}. Raise --minutes"
    return ""


def pins_left_out(run: BackendRun) -> bool:
    """Whether the user's own flags have kept pinned cases from running."""
    fewer_tasks = len(run.schedule.recorded) < len(run.record.lock.tasks)
    return fewer_tasks or run.tally.counts.left_out > 0


def on_the_run(run: BackendRun) -> Iterator[str]:
    backend, counts = run.backend, run.tally.counts
    draws = any(map(run.schedule.hunts, run.plan.drawn))
    if draws and backend.is_slow:
        yield "It is slow, so it got fewer cases, and its failing cases were reduced less"
    elif draws and (share := share_of(run.plan.work, backend.milliseconds)) < 1:
        yield f"At {backend.milliseconds:g} ms a case, it got {share:.0%} of the profile's cases"
    if backend.guards == "none" and not backend.adapter.guards_itself:
        yield (
            f"The guarding allocator is off, as {allocator.why_off()}. An out-of-bounds write to "
            "memory that the backend allocates itself may show late, or not at all"
        )
    if backend.guards == "canaries":
        yield "Its buffers have canaries and no unmapped pages, so a stray read does not show"
    if backend.guards == "mpu":
        yield (
            "Its buffers have canaries and an MPU's fence in place of unmapped pages, so a stray "
            "read shows only close to a buffer"
        )
    if run.why_unguided:
        yield f"No case follows its own branches, as {run.why_unguided}"
    if counts.unfinished_tasks and run.plan.minutes:
        yield "Time was up before the suites had all run"
    if counts.skipped:
        skipped = counted(counts.skipped, "case")
        yield f"{skipped} did not run to the end, as others crashed or hung repeatedly"
    if counts.not_sampled:
        yield f"{counted(counts.not_sampled, 'case')} known to crash or hang did not run to the end"
    if counts.stalls:
        yield (
            f"{counted(counts.stalls, 'call')} ran out of time while busy, or got SIGKILL, and "
            "went well when run again. That is put down to the machine, and fails nothing"
        )
    groups = run.triage.groups.values()
    # A failure inside a known fault's region is left unshrunk on purpose.
    unshrunk = [
        g for g in groups if not g.is_shrunk and not g.inside and g.witness.outcome == "fail"
    ]
    if run.plan.shrinks and unshrunk:
        yield "Shrinking was cut short, so one finding may stand for several faults"
    if reached := [f"{name} ({n:,})" for name, n in run.tally.reached.items() if n]:
        yield f"Calls that reached its overrides: {', '.join(reached)}"
    if missed := [name for name, count in run.tally.reached.items() if not count]:
        yield f"Warning: no call reached {listed(missed)}, so that code was not tested"
    elif backend.spec.option("setup") and not reached:
        yield "Warning: its file overrides no op through torch.library"
    if backend.spec.runs_users_code and run.plan.drawn:
        yield from _on_supports(run)


def _on_supports(run: BackendRun) -> Iterator[str]:
    space = run.backend.space
    if undrawn := {*space.values.get("op", ())} - {variant.op for variant in space.variants}:
        yield (
            f"Its `supports` names {', '.join(sorted(undrawn))}, but rules out every case of it. "
            'An average of integers needs "quantization": [True]'
        )
    # A gate runs on every commit, and whoever recorded it has had this hint.
    is_gate = run.record.is_locked and not run.plan.is_update
    # A route is sent all that its models can say, without naming it.
    if not (is_gate or run.backend.spec.route) and (more := listed(space.could_name())):
        if run.backend.adapter.guards_itself:  # It describes itself in JSON.
            more = more.replace("False", "false").replace("True", "true")
        yield f"To test more, add to its `supports`: {more}"


def on_the_baseline(run: BackendRun) -> Iterator[str]:
    lock, schedule = run.record.lock, run.schedule
    if not lock.tasks and run.plan.drawn:
        yield (
            "The baseline has no pinned cases (recorded answers) for it, which is weaker: a new "
            f"fault can hide among the cases of a known one. {_UPDATE}"
        )
    elif lock.tasks and lock.is_of_old_format:
        yield (
            "Its record is of an earlier format, which is weaker: it has coarser pins, and lacks "
            f"the random cases. {_UPDATE}"
        )
    elif schedule.has_more_for_an_update():
        yield "There are cases for it that were not recorded. --update-baseline would add them"
    if pins_left_out(run):
        yield "The gate is partial, as your options leave out some of the pinned cases"
    if schedule.left_out and run.plan.drawn:
        yield (
            f"The baseline does not cover {', '.join(schedule.left_out)}, so the run left "
            "that out. --update-baseline adds it"
        )
    if flaky := [fault.id for fault in run.record.faults if fault.flaky]:
        excused = counted(run.tally.counts.flaky, "pinned case")
        yield f"flaky = true on {listed(flaky)} excused {excused}"
