"""A loaded backend, as a value that can be sent to any process, and how it comes to be loaded."""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import psutil

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.registry import install_hint
from poolcheck.adapters.spec import Spec
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.workers import allocator
from poolcheck.workers.host import Loaded, host
from poolcheck.workers.process import Allowance, Exited, Message, Overgrown, Process
from poolcheck.workers.starting import Forked, Spawned, can_fork
from poolcheck.workers.usage import Family

# A backend is slow if a case costs more than this. It then gets the cases that cover most in place
# of whole blocks, and is spared the checks that only describe it.
SLOW_MILLISECONDS = 20
_LOAD_MEMORY = 4 * 2**30
# Loading may take so many times --timeout. Importing a framework from a cold disk takes long.
_TIMEOUTS_FOR_A_FRAMEWORK, _TIMEOUTS_FOR_A_KERNEL = 60, 6


@dataclass(frozen=True)
class Backend:
    spec: Spec
    timeout: float
    version: str
    dialect: Dialect
    space: Space
    has_backward: bool
    milliseconds: float
    batch: int  # The most pools that it converts in one model.
    rejects_by_abort: bool
    interface: dict[str, Any]  # What a native or `exec:` backend says of its calls.
    has_allocator: bool
    memory: int  # What it takes once it is loaded.
    address: str  # Of its fork server. Without one, each worker is a new interpreter.

    @cached_property
    def adapter(self) -> Adapter:
        adapter = self.spec.adapter()
        adapter.adopt(self.dialect)
        return adapter

    @property
    def is_slow(self) -> bool:
        return self.milliseconds > SLOW_MILLISECONDS

    @property
    def guards(self) -> str:
        """What watches the memory that the backend allocates: our allocator, or its own server."""
        if self.adapter.guards_itself:
            return str(self.interface.get("guards", "none"))
        return "allocator" if self.has_allocator else "none"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "adapter"}

    @property
    def states_limit(self) -> bool:
        """Whether the backend declares a largest argument, and so must accept any up to that."""
        return self.space.limit is not None and not self.adapter.takes_int64

    def asked(self, case: Case) -> Case:
        """The case less what this backend has no notion of, and so is not judged on."""
        changes: dict[str, object] = {}
        if case.gradient and not self.has_backward:
            changes["gradient"] = False
        if case.gradient_layout != "contiguous" and (changes or not self.adapter.has_layouts):
            changes["gradient_layout"] = "contiguous"
        knows_layout = self.adapter.has_layouts or self.space.only("layout", [case.layout])
        if case.layout != "contiguous" and not knows_layout:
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
            process = _spawn(self.spec, address="")
            try:
                _await_loading(process, self.spec, self.timeout, lambda _: None)
            except BaseException:
                process.kill()
                raise
        process.send(self.dialect)
        return process


class Loader:
    """It starts at once and loads in the background. `stop` it when the run is over."""

    def __init__(self, spec: Spec, timeout: float) -> None:
        self.spec, self.timeout, wanted = spec, timeout, spec.option("workers")
        if wanted == "fork" and not can_fork():
            raise UsageError(f"backend {spec.text!r}: workers=fork needs Linux")
        forks = wanted == "fork" or (not wanted and can_fork() and spec.adapter().forks)
        self.address = f"poolcheck-{uuid.uuid4().hex}" if forks else ""
        self.process = _spawn(spec, self.address)

    def backend(self, say: Callable[[str], None]) -> Backend:
        spec, process = self.spec, self.process
        loaded = _await_loading(process, spec, self.timeout, say)
        memory = process.family.usage().memory
        if self.address:
            _await(process, "serving", spec, self.timeout, say)
        # A fork would lose the threads of a user's code and might hang, through no fault of its.
        users_code = spec.runs_users_code and not spec.option("workers")
        if not self.address or (users_code and psutil.Process(loaded.pid).num_threads() > 1):
            self.address = ""
            self.stop()
        return Backend(
            spec=spec,
            timeout=self.timeout,
            version=loaded.version,
            dialect=loaded.dialect or spec.adapter().rules(),
            space=loaded.space,
            has_backward=loaded.has_backward,
            milliseconds=loaded.milliseconds,
            batch=loaded.batch,
            rejects_by_abort=loaded.rejects_by_abort,
            interface=loaded.interface,
            has_allocator=loaded.has_allocator,
            memory=memory,
            address=self.address,
        )

    def stop(self) -> None:
        self.process.stop()


def _spawn(spec: Spec, address: str) -> Spawned:
    """With an `address` the process becomes a fork server. Without one it is a worker."""
    adapter = spec.adapter()
    variables = adapter.environment()
    # What is preloaded already may be another allocator, such as AddressSanitizer's.
    is_preloading = variables.get("LD_PRELOAD") or os.environ.get("LD_PRELOAD")
    if not is_preloading and not adapter.guards_itself and allocator.build().path:
        variables["LD_PRELOAD"] = allocator.build().path
    import_path = [str(Path.cwd())] if spec.runs_users_code else []
    if spec.pickled:  # It may come from the script that is running.
        import_path += sys.path[:1]
    main = partial(host, spec, address, os.getpid())
    return Spawned(main, spec.option("python"), variables, import_path)


def _await_loading(
    process: Process, spec: Spec, timeout: float, say: Callable[[str], None]
) -> Loaded:
    loaded: Loaded = _await(process, "loaded", spec, timeout, say)
    process.family = Family(loaded.pid)
    return loaded


def _await(
    process: Process, due: str, spec: Spec, timeout: float, say: Callable[[str], None]
) -> Any:
    """The content of the message that is due. Anything else is an error that the user is told."""
    seconds = max(timeout, 1) * (_TIMEOUTS_FOR_A_FRAMEWORK if spec.home else _TIMEOUTS_FOR_A_KERNEL)
    while isinstance(event := process.wait(Allowance(seconds, _LOAD_MEMORY)), Message):
        kind, content = event.content
        if kind == due:
            return content
        if kind == "error":
            raise _not_loaded(spec, content)
        say(content)
    if isinstance(event, Exited):
        raise _not_loaded(spec, f"{event}{process.last_words()}")
    if isinstance(event, Overgrown):
        raise _not_loaded(spec, f"it took more than {_LOAD_MEMORY >> 30} GiB of memory")
    raise _not_loaded(spec, f"it was not ready after {seconds:.0f} s; see --timeout")


def _not_loaded(spec: Spec, reason: str) -> UsageError:
    if "ModuleNotFoundError" in reason and spec.home and not spec.runs_users_code:
        if python := spec.option("python"):
            reason += f". Install it for {python}"
        else:
            reason += f". To install it: {install_hint(spec.name)}"
    return UsageError(f"backend {spec.text!r} cannot be loaded: {reason}")
