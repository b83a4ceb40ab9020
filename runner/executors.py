"""Where work on a backend is done: in a thread of this process, or in several job processes."""

from __future__ import annotations

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from poolcheck.errors import UsageError
from poolcheck.workers.backend import Backend
from poolcheck.workers.orphans import die_with
from poolcheck.workers.process import Stopped
from poolcheck.workers.session import Pulse, Session
from poolcheck.workers.starting import can_fork

T = TypeVar("T")
_SECONDS_TO_STOP = 3  # After an interrupt, running work has so long to hand in what it has found.
_LOOK_EVERY = 0.5


class Jobs:
    """All the backends of a run share it, each from a thread of its own.

    Work is a function of a `Backend`. It may be sent to another process, so it must be possible
    to pickle it.
    """

    def __init__(self, executor: Executor, width: int, pulse: Pulse = Session.pulse) -> None:
        self.executor, self.pulse = executor, pulse
        self.width = width  # How much work each backend keeps in flight.
        self._stopped_at = 0.0

    def submit(self, work: Callable[[Backend], T], backend: Backend) -> Future[T]:
        with self.telling_trouble():
            return self.executor.submit(work, backend)

    def result(self, future: Future[T]) -> T:
        """Raises `Stopped` if the run was interrupted and the work does not end by itself."""
        with self.telling_trouble():
            return self._done([future]).pop().result()  # type: ignore[no-any-return]

    def call(self, work: Callable[[Backend], T], backend: Backend) -> T:
        return self.result(self.submit(work, backend))

    def each(
        self, works: Sequence[Callable[[Backend], T]], backend: Backend
    ) -> Iterator[tuple[int, T]]:
        """The number and the result of each work, as it is done."""
        waiting, running = list(enumerate(works))[::-1], dict[Future[T], int]()
        while running or (waiting and not self.is_stopped):
            while waiting and len(running) < self.width and not self.is_stopped:
                number, work = waiting.pop()
                running[self.submit(work, backend)] = number
            with self.telling_trouble():
                done = [(running.pop(f), f.result()) for f in self._done(list(running))]
            yield from done

    @property
    def is_stopped(self) -> bool:
        return bool(self.pulse.stop)

    def stop(self) -> None:
        self.pulse.stop, self._stopped_at = True, time.monotonic()

    def _done(self, futures: list[Future[Any]]) -> set[Future[Any]]:
        while not (done := wait(futures, _LOOK_EVERY, FIRST_COMPLETED).done):
            self.check_is_alive(futures)
            if self.is_stopped and time.monotonic() > self._stopped_at + _SECONDS_TO_STOP:
                raise Stopped
        return done

    def check_is_alive(self, futures: list[Future[Any]]) -> None:
        """For an executor that may go away without failing its futures."""

    @contextmanager
    def telling_trouble(self) -> Iterator[None]:
        try:
            yield
        except BrokenProcessPool:
            raise UsageError(
                "a job process was killed, perhaps for memory: try fewer --jobs"
            ) from None


@contextmanager
def local_jobs(count: int) -> Iterator[Jobs]:
    if count == 1:
        jobs = Jobs(thread := ThreadPoolExecutor(1), 1)
        try:
            yield jobs
        finally:
            jobs.stop()
            thread.shutdown(cancel_futures=True)
            jobs.pulse.stop = False  # It belongs to this process, which may start another run.
        return
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork" if can_fork() else "spawn")
    try:
        pulse = context.RawValue(Pulse)
        executor = ProcessPoolExecutor(count, context, _become_job, (os.getpid(), pulse))
        executor.submit(int).result()  # Fork them all now, before any thread is started.
    except OSError as error:
        raise UsageError(f"the job processes cannot be started ({error}): try --jobs 1") from None
    try:
        yield Jobs(executor, count + 1, pulse)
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
