"""What a run that records would write into the baseline.

Each new finding becomes an entry, unless it is more cases of a fault that has one. That entry's
region then grows. The pins are those of this run, and cases that the run left out keep theirs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from poolcheck.findings.notation import counted, listed
from poolcheck.oracles.rules import RULES
from poolcheck.runner.conclusion import Conclusion, NewFault
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.conditions import conditions_of
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.gate.lock import Exploration, Lock
from poolcheck.runner.gate.update import Revision
from poolcheck.runner.result import CaseResult
from poolcheck.runner.run import BackendRun
from poolcheck.runner.tasks import Kind, Part, Task
from poolcheck.runner.triage import findings, regions
from poolcheck.runner.triage.causes import follows
from poolcheck.suites.blocks import DRAWN_SUITES, GUIDED, listed_blocks


def revision_of(conclusion: Conclusion) -> Revision:
    run = conclusion.run
    revision = Revision(run.backend.spec, _lock(run), fixed=conclusion.fixed)
    faults = {f.id: f for f in run.record.faults if f.id not in conclusion.fixed}
    for new in conclusion.new:
        if new.finding.kind == "unsupported":  # That needs no entry: its pins will say so.
            continue
        if same := _entry_for(new, list(faults.values()), conclusion.witnesses):
            kinds = findings.in_order({*same.kinds, *new.finding.kinds})
            region = regions.joined(same.region, new.region)
            faults[same.id] = replace(same, region=region, kinds=kinds)
            revision.widened[same.id] = revision.widened.get(same.id, 0) + new.finding.count
        else:
            revision.added.append(fault := findings.as_fault(new.finding, new.region))
            if new.group.is_confirmed:
                revision.lock.cases[pins.digest_of([fault.witness])] = pins.pin_of(new.group.shown)
    # An entry that has a rule and no region adds nothing to one with that rule and a region.
    with_region = {fault.rule: fault.id for fault in faults.values() if fault.region}
    for fault in faults.values():
        if not fault.region and fault.rule in with_region:
            revision.merged[fault.id] = with_region[fault.rule]
        else:
            revision.kept.append(fault)
    witnesses = [fault.witness for fault in (*revision.kept, *revision.added)]
    for fault in run.record.faults:
        if fault.witness not in witnesses:
            revision.lock.cases.pop(pins.digest_of([fault.witness]), None)
    revision.remarks = list(_remarks(run))
    return revision


def _entry_for(new: NewFault, faults: list[Fault], shown: Mapping[str, CaseResult]) -> Fault | None:
    """The entry that a finding is more cases of. `shown` has what each entry's witness did."""
    witness, rule = new.group.witness, new.group.rule
    for fault in faults:
        if bool(fault.witness.quantization) != bool(witness.case.quantization):
            continue
        if rule and fault.rule and _main_rule(rule) == _main_rule(fault.rule):
            return fault
        is_alike = follows(witness, fault.rule) if fault.rule else witness.kind in fault.kinds
        if (own := shown.get(fault.id)) and own.kind == witness.kind == "rejects-valid":
            is_alike = own.signature == witness.signature  # Another error is another fault.
        if not rule and is_alike and (fault.id in new.finding.inside or not fault.region):
            return fault
    return None


def _main_rule(rule: str) -> str:
    """Some rules are only forms of another, and share its entry."""
    return RULES[rule].one_with or rule


def _lock(run: BackendRun) -> Lock:
    old, plan, backend = run.record.lock, run.plan, run.backend
    repeated = {id(task) for task in run.tasks}
    not_repeated = [task for task in old.tasks if id(task) not in repeated]
    lock = replace(old, tasks=list(not_repeated), cases=dict(old.cases))
    _add_pins(lock, run)

    is_whole = not (plan.is_narrowed or run.tally.is_stopped)
    if not old.tasks or (is_whole and not not_repeated):
        lock.conditions = conditions_of(backend)
    # Until all suites have been drawn within a new offer, its new cases stay "newly offered".
    redrawn = plan.drawn and all(s in plan.drawn for s in old.suites if s in DRAWN_SUITES)
    if not old.offers or (is_whole and redrawn):
        lock.offers = [backend.space]
    if {"search", GUIDED}.intersection(plan.suite_names) and (is_whole or old.seed is None):
        lock.seed = plan.seed
    if GUIDED not in lock.suites:
        lock.exploration = None
    elif GUIDED in plan.suite_names and (is_whole or not old.exploration):
        lock.exploration = Exploration(plan.asked, plan.profile, plan.seed or 0)
    if plan.drawn and (not old.profile or (is_whole and redrawn)):
        lock.profile = plan.profile
    if plan.drawn:
        was_covered = {str(v) for v in backend.space.variants} - {*old.left_out}
        covered = {*map(str, run.schedule.variants), *(was_covered if old.tasks else ())}
        lock.left_out = [str(v) for v in backend.space.variants if str(v) not in covered]
    return lock


def _add_pins(lock: Lock, run: BackendRun) -> None:
    """A suite's pins go with its tasks. Those of a witness or a replayed case go by its digest."""
    by_digest: dict[str, str] = {}
    for _, task in sorted(run.recorded.items()):
        first, is_single = task.parts[0], task.kind in (Kind.WITNESS, Kind.REPLAY)
        own = pins.decoded(first.pins or "")
        for position, case in enumerate(first.block.listed):
            lock.cases.pop(digest := pins.digest_of([case]), None)
            if is_single and own.get(position) != pins.NO_PIN:
                by_digest[digest] = own.get(position, pins.RIGHT)
        if not is_single and (current := _without_stale(task, run)):
            lock.tasks.append(current._replace(kind=Kind.RECORDED))
    lock.cases |= by_digest
    if run.plan.of_a_model:
        return
    # Replayed cases are stored too, so that later gates run them.
    stored = {case.digest for task in lock.tasks for case in task.parts[0].block.listed}
    replayed = [task for task in run.tasks if task.kind == Kind.REPLAY and not task.earlier]
    cases = {case.digest: case for task in replayed for case in task.parts[0].block.listed}
    for block in listed_blocks("replay", (cases[key] for key in cases if key not in stored)):
        part = Part(block, lock.pins_for(block.listed) or "")
        lock.tasks.append(Task(Kind.RECORDED, "replay", (part,), is_from_user=True))


def _without_stale(task: Task, run: BackendRun) -> Task | None:
    """The task without the cases that its suite has dropped, as when the backend offers less."""
    plan = run.plan
    if plan.is_narrowed or task.suite not in plan.suite_names or run.tally.is_stopped:
        return task
    if plan.keeps_answers:  # Another CPU may still offer it.
        return task
    kept = [number for number, key in enumerate(task.keys()) if key in run.schedule.planned]
    if not kept:
        return None
    if any(fault.earlier for fault in run.record.faults):  # An answer may depend on what would go.
        return task
    first = task.parts[0]
    if first.block.variant:
        return task._replace(parts=tuple(task.parts[number] for number in kept))
    own = pins.decoded(first.pins or "")
    block = replace(first.block, size=len(kept), listed=tuple(first.block.listed[n] for n in kept))
    encoded = pins.encoded({new: own.get(old, pins.RIGHT) for new, old in enumerate(kept)})
    return task._replace(parts=(Part(block, encoded),))


def _remarks(run: BackendRun) -> Iterator[str]:
    counts = run.tally.counts
    moved = {
        "newly failed or became unsupported": counts.broke,
        "went wrong in another way": counts.moved,
        "no longer failed": counts.mended,
        "got a first pin": counts.newly_pinned,
        "did not run to the end, and so got no pin": counts.skipped,
    }
    if parts := [f"{counted(count, 'case')} {words}" for words, count in moved.items() if count]:
        yield listed(parts)
    outputs = run.tally.outputs
    variants = (run.learnt or run.schedule.space).variants if run.plan.drawn else ()
    if silent := [str(variant) for variant in variants if not outputs[str(variant)]]:
        yield f"warning: {listed(silent)} never gave an output, so the gate can see no wrong one"
