"""For the script of a user's kernel: the guarded memory that caught its stray access."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from poolcheck.arrays.guards import GUARDS, PLACEMENTS, fenced
from poolcheck.result import Array
from poolcheck.workers import allocator

_RESTARTED = "POOLCHECK_GUARDED_SCRIPT"


def restart_guarded(script: dict[str, Any]) -> None:
    """Runs the script with these globals again, under the allocator, where that can be done."""
    file = script.get("__file__", "")
    if script["__name__"] != "__main__" or not file.endswith(".py") or _RESTARTED in os.environ:
        return
    if library := allocator.build().path:
        preload = f"{library} {os.environ.get('LD_PRELOAD', '')}".strip()
        environment = os.environ | {"LD_PRELOAD": preload, _RESTARTED: "1"}
        status = subprocess.run([sys.executable, file], env=environment).returncode
        if status < 0:  # End as it did.
            os.kill(os.getpid(), -status)
        sys.exit(status)


def guarded_copies(x: Array, backend: object) -> Iterator[Array]:
    """`x` in each placement. After each turn of the loop, nothing may be written out of bounds."""
    GUARDS.alignment = getattr(backend, "alignment", 0)
    GUARDS.overread = getattr(backend, "overread", 0)
    heap = allocator.Allocator()
    for GUARDS.placement in PLACEMENTS:
        heap.begin_call()
        yield fenced(x)
        if damage := heap.end_call() or GUARDS.damage():
            sys.exit(damage)  # No Exception, which a script may take for a refusal.
