"""What a run that records would write into the baseline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from poolcheck.notation import counted, listed
from poolcheck.oracles.rules import RULES
from poolcheck.runner.conclusion import Conclusion, NewFault
from poolcheck.runner.gate import pins
from poolcheck.runner.gate.decision import Fault
from poolcheck.runner.gate.lock import Lock
from poolcheck.runner.gate.update import Revision
from poolcheck.runner.plan import keys_of
from poolcheck.runner.result import CaseResult
from poolcheck.runner.run import BackendRun
from poolcheck.runner.tasks import REPLAY, WITNESS, Part, Task
from poolcheck.runner.triage import findings, regions
from poolcheck.runner.triage.causes import follows
from poolcheck.suites.blocks import listed_blocks


def revision_of(conclusion: Conclusion) -> Revision:
    run = conclusion.run
    revision = Revision(run.backend.spec, _lock(run), fixed=conclusion.fixed)
    known = {f.id: f for f in run.gate.faults if f.id not in conclusion.fixed}
    faults = dict(known)
    _give_true_regions(run, faults, revision)
    for new in conclusion.new:
        if new.finding.kind == "unsupported":  # That needs no entry: its pins will say so.
            continue
        if twin := _twin(new, list(faults.values()), run.witnesses):
            kinds = findings.in_order({*twin.kinds, *new.finding.kinds})
            region = regions.joined(twin.region, new.region)
            faults[twin.id] = replace(twin, region=region, kinds=kinds)
        else:
            revision.added.append(fault := findings.as_fault(new.finding, new.region))
            group = new.group
            shown = (each for each in (group.death, group.worst, group.witness) if each)
            if group.is_confirmed:
                witness = next(r for r in shown if r.case.written_out() == fault.witness)
                revision.lock.cases[pins.digest_of([fault.witness])] = pins.pin_of(witness)
    revision.widened = [fault for id_, fault in faults.items() if fault != known[id_]]
    for fault in run.gate.faults:
        if fault.id not in faults and all(fault.witness != f.witness for f in faults.values()):
            revision.lock.cases.pop(pins.digest_of([fault.witness]), None)
    revision.remarks = list(_remarks(run))
    return revision


def _twin(new: NewFault, faults: list[Fault], shown: Mapping[str, CaseResult]) -> Fault | None:
    """The entry that a finding is more cases of. `shown` has what each one's witness did."""
    witness, rule = new.group.witness, new.group.rule
    for fault in faults:
        if fault.also_needs or bool(fault.witness.quantization) != bool(witness.case.quantization):
            continue
        if rule and fault.rule and _one_with(rule) == _one_with(fault.rule):
            return fault
        is_alike = follows(witness, fault.rule) if fault.rule else witness.kind in fault.kinds
        if (own := shown.get(fault.id)) and own.kind == witness.kind == "rejects-valid":
            is_alike = own.signature == witness.signature  # Another error is another fault.
        if not rule and is_alike and fault.id in new.finding.inside:
            return fault
    return None


def _one_with(rule: str) -> str:
    return RULES[rule].one_with or rule


def _give_true_regions(run: BackendRun, faults: dict[str, Fault], revision: Revision) -> None:
    """To entries with rough ones, once the whole grid has run. Those of one rule become one."""
    if "grid" not in run.plan.drawn or run.plan.asked.allowed or run.tally.is_stopped:
        return
    heirs: dict[str, str] = {}
    for fault in [each for each in faults.values() if each.id in run.tally.rough]:
        region = regions.simplified([regions.clause_around(run.tally.rough[fault.id])])
        heir = heirs.setdefault(fault.rule or fault.id, fault.id)
        if heir == fault.id:
            faults[heir] = replace(fault, region=region, also_needs=None)
        else:
            kinds = findings.in_order({*faults[heir].kinds, *fault.kinds})
            region = regions.joined(faults[heir].region, region)
            faults[heir] = replace(faults[heir], region=region, kinds=kinds)
            revision.merged[faults.pop(fault.id).id] = heir


def _lock(run: BackendRun) -> Lock:
    old, plan = run.gate.lock, run.plan
    was_run = {id(task) for task in run.tasks}
    lock = Lock(old.profile, old.left_out, [t for t in old.tasks if id(t) not in was_run])
    lock.cases = dict(old.cases)
    alone: dict[str, str] = {}
    for task in filter(None, (run.done[number].recorded for number in sorted(run.done))):
        block, encoded, _ = task.parts[0]
        own = pins.decoded(encoded or "")
        for position, case in enumerate(block.listed):
            lock.cases.pop(digest := pins.digest_of([case]), None)
            if task.suite in (WITNESS, REPLAY) and own.get(position) != pins.NONE:
                alone[digest] = own.get(position, pins.RIGHT)
        if task.suite not in (WITNESS, REPLAY) and (current := _without_stale(task, run)):
            lock.tasks.append(current)
    lock.cases |= alone
    if plan.runs_every_pin:  # So that later runs have the replayed cases too.
        stored = {case.digest for task in lock.tasks for case in task.parts[0].block.listed}
        replayed = (t for t in run.tasks if t.suite == REPLAY and not t.earlier)
        cases = {case.digest: case for task in replayed for case in task.parts[0].block.listed}
        for block in listed_blocks("replay", (cases[key] for key in cases if key not in stored)):
            lock.tasks.append(Task("replay", (Part(block, lock.pins_for(block.listed) or ""),)))
    if plan.drawn:
        lock.profile = plan.profile
        was_covered = {str(v) for v in run.backend.space.variants} - {*old.left_out}
        covered = {*map(str, run.schedule.variants), *(was_covered if old.tasks else ())}
        lock.left_out = [str(v) for v in run.backend.space.variants if str(v) not in covered]
    return lock


def _without_stale(task: Task, run: BackendRun) -> Task | None:
    """Less what its suite no longer holds, as the backend offers or costs something else now."""
    if run.plan.asked.allowed or task.suite not in run.plan.suite_names or run.tally.is_stopped:
        return task
    if run.plan.keeps_answers:  # Another CPU may still offer it.
        return task
    kept = [n for n, key in enumerate(keys_of(task)) if key in run.schedule.planned]
    if not kept or any(fault.earlier for fault in run.gate.faults):
        return task if kept else None
    block, encoded, _ = task.parts[0]
    if block.variant:
        return task._replace(parts=tuple(task.parts[n] for n in kept))
    own = pins.decoded(encoded or "")
    block = replace(block, size=len(kept), listed=tuple(block.listed[n] for n in kept))
    encoded = pins.encoded({new: own.get(n, pins.RIGHT) for new, n in enumerate(kept)})
    return task._replace(parts=(Part(block, encoded),))


def _remarks(run: BackendRun) -> Iterator[str]:
    counts = run.tally.counts
    moved = {
        "broke": "failed for a fault that was not known",
        "moved": "went wrong in another way",
        "lost": "became unsupported",
        "mended": "no longer failed",
        "unpinned": "got a first pin",
        "skipped": "did not run, and so got no new pin",
    }
    if parts := [f"{counted(counts[key], 'case')} {moved[key]}" for key in moved if counts[key]]:
        yield listed(parts)
    outputs = run.tally.outputs
    variants = (run.learnt or run.schedule.space).variants if run.plan.drawn else ()
    if silent := [str(variant) for variant in variants if not outputs[str(variant)]]:
        yield f"warning: {listed(silent)} never gave an output, so the gate can see no wrong one"
