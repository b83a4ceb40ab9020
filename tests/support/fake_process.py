"""A backend whose workers are not real: each does what a test's script says."""

from dataclasses import dataclass, field

import numpy as np

from poolcheck import Case
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.workers.backend import Backend
from poolcheck.workers.process import Exited, Message, Silent, Stopped
from poolcheck.workers.usage import Usage
from poolcheck.workers.wire import Answer, pack

RETURNED = Answer("returned", parts=(pack(np.zeros((1, 1, 1), "f4")), None, None, None))
ANSWERS = Message(("answer", tuple(RETURNED)))
ASLEEP, BUSY = Silent(10, 0, was_asleep=True), Silent(10, 10, was_asleep=False)
SEGFAULT, KILLED = Exited(-11), Exited(-9)


def raises(text):
    return Message(("answer", tuple(Answer("rejected", text, "call"))))


def case_of(length, **fields):
    return Case.from_dict({"op": "max", "input_shape": [1, 1, length], "kernel": 1} | fields)


class FakeProcess:
    """`script(item, request)` gives the event for each item. At exit both are None."""

    def __init__(self, script):
        self.script, self.family, self.last_wait = script, self, 0.0
        self.requests, self.allowances, self.is_killed = [], [], False

    def send(self, message, replies_due=0):
        self.requests.append(message)
        self._due = list(message or [None, None])

    def wait(self, allowance, is_stopped):
        if is_stopped():
            raise Stopped
        self.allowances.append(allowance)
        item = self._due.pop(0)
        event = self.script(item, self.requests[-1])
        return event or (ANSWERS if item else Message(("done", None)))

    def usage(self):
        return Usage()

    def last_words(self):
        return "; its last output: oops"

    def kill(self):
        self.is_killed = True


@dataclass(frozen=True)
class FakeBackend(Backend):
    script: object = None
    workers: list = field(default_factory=list)

    def new_worker(self):
        self.workers.append(FakeProcess(self.script))
        return self.workers[-1]


def fake_backend(script=lambda item, request: None, **fields):
    plain = {"spec": parse_spec("kernels"), "timeout": 10, "version": "", "dialect": PORTABLE}
    plain |= {"space": Space(), "has_backward": False, "milliseconds": 0.3, "batch": 1}
    plain |= {"rejects_by_abort": False, "interface": {}, "has_allocator": False, "memory": 0}
    return FakeBackend(**plain | {"address": "fork", "script": script} | fields)


def at_length(events):
    """A script: by a case's length, an event, or a list of those for one call after another."""

    def script(item, request):
        event = events.get(item and item.case.input_shape[2])
        if isinstance(event, list):
            return event.pop(0) if event else None
        return event

    return script
