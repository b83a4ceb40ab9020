"""Running tasks on a Dask cluster. Each of its workers loads a backend when it first needs it."""

from __future__ import annotations

import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from poolcheck.adapters.spec import Spec
from poolcheck.errors import UsageError
from poolcheck.runner.executors import Jobs
from poolcheck.workers.backend import Backend, Loader
from poolcheck.workers.session import Pulse

T = TypeVar("T")


class _Cluster(Jobs):
    def __init__(self, client: Any, address: str) -> None:
        width = 2 * sum(client.nthreads().values())
        super().__init__(client.get_executor(pure=False), width, Pulse())
        self.client, self.address = client, address
        self.run = uuid.uuid4().hex  # The cluster outlives this run, and may serve others.

    def submit(self, work: Callable[[Backend], T], backend: Backend) -> Future[T]:
        with self.telling_trouble():
            return self.executor.submit(_with_local_server, self.run, work, backend)

    def check_is_alive(self, futures: list[Future[Any]]) -> None:
        if self.client.status != "running" or any(each.cancelled() for each in futures):
            raise CancelledError

    @contextmanager
    def telling_trouble(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise UsageError(f"one task killed several Dask workers: {error}") from None
        except Exception as error:
            if (
                isinstance(error, CancelledError | ConnectionError)
                or self.client.status != "running"
            ):
                raise UsageError(f"the Dask scheduler at {self.address} has gone") from None
            raise


@contextmanager
def dask_jobs(address: str) -> Iterator[Jobs]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "--scheduler needs Dask: in a poolcheck checkout, pip install '.[dask]'"
        ) from None
    logging.disable(logging.ERROR)  # Dask logs tracebacks for trouble that we name in one line.
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    try:
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError:
            raise UsageError(f"the Dask scheduler at {address} has no workers") from None
        jobs = _Cluster(client, address)
        try:
            yield jobs
        finally:
            if client.status == "running":
                with suppress(Exception):  # It may go at this very moment.
                    client.run(_stop_servers, jobs.run, on_error="ignore")
    finally:
        with suppress(Exception):
            client.close(timeout=2)


def described(jobs: Jobs, spec: Spec, timeout: float) -> Backend:
    """The backend, as one of the cluster's workers finds it."""
    assert isinstance(jobs, _Cluster)
    return jobs.result(jobs.executor.submit(_loaded_here, jobs.run, spec, timeout))


def _loaded_here(run: str, spec: Spec, timeout: float) -> Backend:
    from distributed import get_worker

    own = vars(get_worker())
    loaded: dict[Spec, tuple[Loader, Backend]] = own.setdefault(f"poolcheck {run}", {})
    with own.setdefault("poolcheck lock", threading.Lock()):
        if spec not in loaded:
            loader = Loader(spec, timeout)
            try:
                loaded[spec] = loader, loader.backend(lambda _: None)
            except BaseException:
                loader.stop()
                raise
    return loaded[spec][1]


def _with_local_server(run: str, work: Callable[[Backend], T], backend: Backend) -> T:
    return work(replace(backend, address=_loaded_here(run, backend.spec, backend.timeout).address))


def _stop_servers(run: str, dask_worker: Any) -> None:
    for loader, _ in vars(dask_worker).pop(f"poolcheck {run}", {}).values():
        loader.stop()
