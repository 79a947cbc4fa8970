"""Running one rank on each of several Dask workers at once.

Dask would wait for ever to rerun a task pinned to a dead worker, and the peers of a failed rank
see only a closed connection. So the driver watches the workers and the results itself.
"""

import queue
import secrets
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, TypeVar

from distributed import Client, KilledWorker

from graphmill.configs.errors import StageFailed
from graphmill.engines.errors import Refusal
from graphmill.tasks.cluster.rendezvous import TOPIC, Failure, Member, RankTask, RendezvousServer

A = TypeVar("A")
R = TypeVar("R")

_POLL_SECONDS = 0.2


class GangFailed(StageFailed):
    """A rank raised, or the gang lost its workers too often."""


class _Restartable(Exception):
    """No rank is at fault, so a new gang may succeed."""


@dataclass
class Gang(Generic[A, R]):
    """Runs `work(member, arguments[rank])` on each rank. If a worker is lost, all start again."""

    client: Client
    work: Callable[[Member, A], R]
    arguments: Sequence[A]
    timeout: float = 600
    restarts: int = 3
    on_progress: Callable[[float], None] = lambda _: None
    on_restart: Callable[[str], None] = lambda _: None
    name: str = "the job"
    """What error messages call the work."""
    memory_advice: str = "use a machine with more memory"
    replacement_seconds: float = 120
    """How long to wait for a lost worker to be replaced."""
    grace_seconds: float = 30
    """How long the other ranks have to report their own errors once one has lost a peer."""

    def run(self) -> list[R]:
        for left in range(self.restarts, -1, -1):
            try:
                return self._attempt(self._wait_for_workers())
            except _Restartable as error:
                cause = str(error)
                if left:
                    self.on_restart(cause)
        raise GangFailed(
            f"{cause}, after {self.restarts} restarts, most likely for lack of memory; raise "
            f"--memory-limit if you gave one, or {self.memory_advice}"
        )

    def _wait_for_workers(self) -> list[str]:
        deadline, wanted = time.monotonic() + self.replacement_seconds, len(self.arguments)
        while len(workers := sorted(self.client.nthreads())) < wanted:
            if time.monotonic() > deadline:
                raise GangFailed(f"{self.name} needs {wanted} workers, and {len(workers)} are left")
            time.sleep(_POLL_SECONDS)
        return workers[:wanted]

    def _attempt(self, workers: list[str]) -> list[R]:
        client, token = self.client, secrets.token_hex(8)
        events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        client.subscribe_topic(TOPIC, lambda event: events.put(event[1]))

        def submit(name: str, worker: str, *call: Any) -> Any:
            with warnings.catch_warnings():
                # An argument goes to one worker once, so scattering it would gain nothing.
                warnings.filterwarnings("ignore", "Sending large graph")
                return client.submit(*call, key=f"{name}-{token}", workers=[worker])

        server = submit("rendezvous", workers[0], RendezvousServer)
        address = submit("address", workers[0], attrgetter("address"), server)
        ranks = []
        for rank, (worker, argument) in enumerate(zip(workers, self.arguments, strict=True)):
            task = RankTask(Member(rank, len(workers), self.timeout, token), self.work, argument)
            ranks.append(submit(f"rank{rank}", worker, task.run, address))
        # Fetching a result blocks if its worker dies just then, so threads do it.
        fetchers = futures.ThreadPoolExecutor(len(ranks))
        results = [fetchers.submit(rank.result) for rank in ranks]
        try:
            deadline = float("inf")
            while not self._all_succeeded(results, workers, deadline):
                futures.wait([r for r in results if not r.done()], _POLL_SECONDS, "FIRST_COMPLETED")
                if any(_failure(result) for result in results):
                    deadline = min(deadline, time.monotonic() + self.grace_seconds)
                while not events.empty():
                    if (item := events.get())[0] == token:
                        self.on_progress(item[1])
            return [result.result() for result in results]
        finally:
            if client.status == "running":
                client.cancel([*ranks, address, server])
                client.unsubscribe_topic(TOPIC)
            fetchers.shutdown(wait=False)

    def _all_succeeded(
        self, results: Sequence[futures.Future[Any]], workers: list[str], deadline: float
    ) -> bool:
        """Whether every rank has succeeded. Raises once it is clear why one will not."""
        waiting = [rank for rank, result in enumerate(results) if not result.done()]
        failures = {rank: f for rank, result in enumerate(results) if (f := _failure(result))}
        for rank, failure in failures.items():
            if failure.refused:
                raise Refusal(failure.message)
            if not failure.secondary:
                error = GangFailed(f"rank {rank} on {workers[rank]} failed: {failure.message}")
                error.add_note(failure.details)
                raise error
        alive = self.client.nthreads()
        for rank in (*waiting, *failures):
            if workers[rank] not in alive:
                raise _Restartable(f"the worker of rank {rank} ({workers[rank]}) was lost")
        if not failures:
            return not waiting
        rank, failure = next(iter(failures.items()))
        if not waiting:
            raise _Restartable(f"rank {rank} lost its peers ({failure.message})")
        if time.monotonic() > deadline:
            raise GangFailed(
                f"rank {waiting[0]} on {workers[waiting[0]]} does not answer; "
                f"rank {rank} saw {failure.message}"
            )
        return False


def _failure(result: futures.Future[Any]) -> Failure | None:
    if not result.done():
        return None
    if error := result.exception():
        lost = isinstance(error, KilledWorker | futures.CancelledError)
        return Failure(f"{type(error).__name__}: {error}", "", refused=False, secondary=lost)
    outcome = result.result()
    return outcome if isinstance(outcome, Failure) else None
