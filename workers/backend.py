"""A loaded backend, as a value that can be sent to any process, and how it comes to be loaded."""

from __future__ import annotations

import os
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import psutil

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.registry import install_hint
from poolcheck.adapters.spec import Spec
from poolcheck.case import Case
from poolcheck.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.space import Space
from poolcheck.workers.host import Loaded, runs_users_code
from poolcheck.workers.process import Forked, Process, Spawned, describe_exit

_LOAD_MEMORY = 4 * 2**30


@dataclass(frozen=True)
class Backend:
    spec: Spec
    timeout: float
    version: str
    dialect: Dialect
    space: Space
    has_backward: bool
    milliseconds: float
    rejects_by_abort: bool
    interface: dict[str, Any]  # What a native or `exec:` backend says of its calls.
    is_guarded: bool
    memory: int  # What it takes once it is loaded.
    address: str  # Of its fork server. Without one, each worker is a new interpreter.

    @cached_property
    def adapter(self) -> Adapter:
        adapter = self.spec.adapter()
        adapter.adopt(self.dialect)
        return adapter

    @property
    def is_slow(self) -> bool:
        """Too slow for checks that take further calls or processes."""
        return self.milliseconds >= 20

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "adapter"}

    @property
    def states_limit(self) -> bool:
        """Then it may not refuse a huge argument within that."""
        return self.space.limit is not None and not self.adapter.takes_int64

    def asked(self, case: Case) -> Case:
        """The case less what this backend has no notion of, and so is not judged on."""
        changes: dict[str, object] = {}
        if case.gradient and not self.has_backward:
            changes["gradient"] = False
        if case.gradient_layout != "contiguous" and (changes or not self.adapter.has_layouts):
            changes["gradient_layout"] = "contiguous"
        if case.layout != "contiguous" and not self.adapter.has_layouts:
            changes["layout"] = "contiguous"
        if (
            case.spelling
            and (known := tuple(self.space.only("spelling", case.spelling))) != case.spelling
        ):
            changes["spelling"] = known
        return case.replace(**changes, label=case.label) if changes else case

    def new_worker(self) -> Process:
        if self.address:
            process: Process = Forked(self.address)
        else:
            process = Spawned(self.spec)
            try:
                process.pid = _await(process, "loaded", self.spec, self.timeout, lambda _: None).pid
            except BaseException:
                process.kill()
                raise
        process.send(self.dialect)
        return process


def can_fork() -> bool:
    """Elsewhere than on Linux, system libraries do not survive a fork."""
    return sys.platform == "linux" and hasattr(os, "fork")


class Loader:
    """It starts at once and loads in the background. `stop` it when the run is over."""

    def __init__(self, spec: Spec, timeout: float) -> None:
        self.spec, self.timeout, wanted = spec, timeout, spec.option("workers")
        if wanted == "fork" and not can_fork():
            raise UsageError(f"backend {spec.text!r}: workers=fork needs Linux")
        forks = wanted == "fork" or (not wanted and can_fork() and spec.adapter().forks)
        self.address = f"poolcheck-{uuid.uuid4().hex}" * forks
        self.process = Spawned(spec, self.address)

    def backend(self, say: Callable[[str], None]) -> Backend:
        spec, process = self.spec, self.process
        loaded: Loaded = _await(process, "loaded", spec, self.timeout, say)
        process.pid = loaded.pid
        memory = process.memory()
        if self.address:
            _await(process, "serving", spec, self.timeout, say)
        # A fork would lose the threads of a user's code and might hang, through no fault of its.
        users_code = runs_users_code(spec) and not spec.option("workers")
        if not self.address or (users_code and psutil.Process(process.pid).num_threads() > 1):
            self.address = ""
            self.stop()
        dialect = loaded.dialect or spec.adapter().rules()
        return Backend(
            spec, self.timeout, loaded.version, dialect, *loaded[2:-1], memory, self.address
        )

    def stop(self) -> None:
        self.process.stop()


def _await(
    process: Process, due: str, spec: Spec, timeout: float, say: Callable[[str], None]
) -> Any:
    seconds = max(timeout, 1) * (60 if spec.home else 6)
    deadline, reason = time.monotonic() + seconds, ""
    while not reason:
        kind, content = process.next_message(0.1)
        if kind == due:
            return content
        if kind == "say":
            say(content)
        elif kind == "error":
            reason = content
        elif kind == "exit":
            reason = describe_exit(content) + process.last_words()
        elif process.memory() > _LOAD_MEMORY:
            reason = f"it took more than {_LOAD_MEMORY >> 30} GiB of memory"
        elif time.monotonic() > deadline:
            reason = f"it was not ready after {seconds:.0f} s; see --timeout"
    if "ModuleNotFoundError" in reason and spec.home and not runs_users_code(spec):
        python = spec.option("python")
        reason += (
            f". Install it for {python}"
            if python
            else f". To install it: {install_hint(spec.name)}"
        )
    raise UsageError(f"backend {spec.text!r} cannot be loaded: {reason}")
