"""Whether a backend can be gated at all: it needs a record, made under today's conditions.

A pin says that a case was right by certain rules, with certain guards on its memory. Under other
rules or guards the same kernel has other outcomes, so the gate could be green or red for nothing.
Such a run gives no verdict, and says what has changed.
"""

from __future__ import annotations

from poolcheck.adapters.spec import Spec
from poolcheck.dialects.dialect import BUILT_IN, dialect_of
from poolcheck.errors import UsageError
from poolcheck.findings.notation import listed
from poolcheck.runner.gate.baseline import Baseline, lock_path
from poolcheck.runner.gate.lock import Conditions, Lock
from poolcheck.runner.gate.names import name_of
from poolcheck.workers import allocator
from poolcheck.workers.backend import Backend

_GUARDS = {
    "none": "not guarded",
    "allocator": "guarded by poolcheck's allocator",
    "pages": "guarded by unmapped pages",
    "canaries": "guarded by canaries alone",
    "mpu": "guarded by canaries and an MPU",
    "sanitizer": "guarded by a sanitizer",
}


def conditions_of(backend: Backend) -> Conditions:
    return Conditions(dict(backend.dialect.rules), backend.guards)


def check_is_recorded(baseline: Baseline, spec: Spec) -> None:
    record, name = baseline.record_for(spec), name_of(spec, baseline.path.parent)
    if record.is_locked:
        return
    lock = lock_path(baseline.path)
    locked = [other for other, each in baseline.records.items() if each.is_locked]
    there = f"It has records of {listed(locked)}" if locked else "It has no record at all"
    if record.faults:
        raise UsageError(
            f"{baseline.path} has entries for {name}, but {lock} has no pins for it, as after a "
            f"merge. {there}. Restore the pins, or record them again with --update-baseline"
        )
    raise UsageError(
        f"{baseline.path} has no record of {name}. {there}. If you renamed one, replace its name "
        f"in {baseline.path} and {lock}. If this is a new backend, add --update-baseline"
    )


def check_conditions(lock: Lock, backend: Backend, remedy: str) -> None:
    if not lock.conditions:
        return
    changes = _changed_rules(lock.conditions, backend)
    if (then := lock.conditions.guards) != (now := backend.guards):
        text = f"its memory was {_GUARDS.get(then, then)}, and is now {_GUARDS.get(now, now)}"
        if then == "allocator":
            text += f" ({allocator.why_off()})"
        changes.append(text)
    if changes:
        raise UsageError(
            f"{backend.spec.text} was recorded under other conditions: {'; '.join(changes)}. "
            f"Restore them, or {remedy}"
        )


def _changed_rules(recorded: Conditions, backend: Backend) -> list[str]:
    changes = []
    for rule, now in backend.dialect.rules.items():
        then = recorded.rules.get(rule)
        # A later poolcheck may add a rule. That is a change only if the user has chosen its value.
        if then is None and any(dialect_of(name).rules[rule] == now for name in BUILT_IN):
            continue
        if then != now:
            changes.append(f"{rule} was {'not set' if then is None else then} and is now {now}")
    return [f"in its dialect ({backend.dialect.name}), {listed(changes)}"] if changes else []
