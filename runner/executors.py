"""Where tasks run on this machine: in this process, or in several."""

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


class Task(NamedTuple):
    label: Any  # It stays in this process.
    run: Callable[[Backend], Any]
    backend: Backend


class Pool:
    def __init__(self, executor: Executor, width: int) -> None:
        self.executor, self.width = executor, width  # How many tasks to keep in flight.

    def completed(self, tasks: Iterator[Task]) -> Iterator[tuple[Any, Any]]:
        """Each task's label and result as it comes. `tasks` is asked again after each."""
        running: dict[Future[Any], Any] = {}
        with self.telling_trouble():
            while True:
                while len(running) < self.width and (task := next(tasks, None)):
                    running[self.submit(task)] = task.label
                if not running:
                    return
                for future in self.next_done(list(running)):
                    yield running.pop(future), future.result()

    def submit(self, task: Task) -> Future[Any]:
        return self.executor.submit(task.run, task.backend)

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
        executor = ProcessPoolExecutor(jobs, context, _become_job, (os.getpid(),))
        executor.submit(int).result()  # Fork them all now, before any thread is started.
    except OSError as error:
        raise UsageError(f"the job processes cannot be started ({error}): try --jobs 1") from None
    try:
        yield Pool(executor, jobs + 1)
    finally:
        for job in set(multiprocessing.active_children()) - others:
            job.kill()
        executor.shutdown(cancel_futures=True)


def _become_job(parent: int) -> None:
    """The main process handles signals, and a job never outlives it."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    die_with(parent, getattr(signal, "SIGKILL", signal.SIGTERM))
