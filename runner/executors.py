"""Where steps run on this machine: in this process, or in several."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, NamedTuple

from poolcheck.errors import UsageError
from poolcheck.workers.backend import Backend, can_fork
from poolcheck.workers.orphans import die_with
from poolcheck.workers.session import Pulse, Session

_SECONDS_TO_STOP = 3


class Step(NamedTuple):
    """Some work on a backend, which any process can do."""

    label: Any  # It stays in this process.
    run: Callable[[Backend], Any]
    backend: Backend


class Pool:
    def __init__(self, executor: Executor, width: int, pulse: Pulse = Session.pulse) -> None:
        self.executor, self.pulse = executor, pulse
        self.width = width  # How many steps to keep in flight.

    def completed(self, steps: Iterator[Step]) -> Iterator[tuple[Any, Any]]:
        """Each step's label and result as it comes. `steps` is asked again after each."""
        running: dict[Future[Any], Any] = {}
        with self.telling_trouble():
            try:
                while True:
                    while len(running) < self.width and (step := next(steps, None)):
                        running[self.submit(step)] = step.label
                    if not running:
                        return
                    for future in self.next_done(list(running)):
                        yield running.pop(future), future.result()
            except KeyboardInterrupt:  # What the running steps have found so far is kept.
                self.pulse.stop = True
                for future in wait(running, _SECONDS_TO_STOP).done:
                    if not future.cancelled() and not future.exception():
                        yield running[future], future.result()
                self.pulse.stop = False
                raise

    def submit(self, step: Step) -> Future[Any]:
        return self.executor.submit(step.run, step.backend)

    def next_done(self, futures: list[Future[Any]]) -> set[Future[Any]]:
        return wait(futures, return_when=FIRST_COMPLETED).done

    @contextmanager
    def telling_trouble(self) -> Iterator[None]:
        try:
            yield
        except BrokenProcessPool:
            raise UsageError(
                "a job process was killed, perhaps for memory: try fewer --jobs"
            ) from None


class _Inline(Executor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@contextmanager
def local_pool(jobs: int) -> Iterator[Pool]:
    if jobs == 1:
        yield Pool(_Inline(), 1)
        return
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork" if can_fork() else "spawn")
    try:
        pulse = context.RawValue(Pulse)
        executor = ProcessPoolExecutor(jobs, context, _become_job, (os.getpid(), pulse))
        executor.submit(int).result()  # Fork them all now, before any thread is started.
    except OSError as error:
        raise UsageError(f"the job processes cannot be started ({error}): try --jobs 1") from None
    try:
        yield Pool(executor, jobs + 1, pulse)
    finally:
        for job in set(multiprocessing.active_children()) - others:
            job.kill()
        executor.shutdown(cancel_futures=True)


def _become_job(parent: int, pulse: Pulse) -> None:
    """The main process handles signals, and a job never outlives it."""
    Session.pulse = pulse
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    die_with(parent, getattr(signal, "SIGKILL", signal.SIGTERM))
