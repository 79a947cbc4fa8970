"""Running pieces of work on Dask workers, or in this process when the work is small."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from graphmill.tasks.cluster.memory import is_host_out_of_memory, oom_error, workers_killed
from graphmill.tasks.cluster.resident import trim_heaps

if TYPE_CHECKING:
    from distributed import Client, Future

Piece = TypeVar("Piece")
R = TypeVar("R")


@dataclass(frozen=True)
class Pool:
    """`workers` processes of `threads` kernel threads each. With no client, it is this process.

    If it `trims`, the memory that a piece has freed goes back to the system before the next.
    """

    workers: int
    threads: int
    client: Client | None = None
    trims: bool = False

    def map(
        self, work: Callable[..., R], pieces: Iterable[Piece], *shared: Any
    ) -> Iterator[tuple[Piece, R]]:
        """Yield each piece with `work(piece, *shared)`, as they finish.

        Pieces are submitted in order, a few ahead of the workers, and a lost worker's run again.
        `shared` travels with every piece, so pass outputs and let `work` cache what it reads.
        """
        if self.client is None:
            for piece in pieces:
                yield piece, _Call(work, (piece, *shared), self.trims)()
            return

        from distributed import as_completed

        client, waiting, running = self.client, iter(pieces), {}
        finishing = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for piece in islice(waiting, count):
                future = client.submit(_WorkerCall(work, (piece, *shared), self.trims), pure=False)
                running[future] = piece
                finishing.add(future)

        try:
            submit(2 * self.workers)
            for future in finishing:
                result, piece = _result(future), running.pop(future)
                submit(1)
                yield piece, result
        finally:
            if running and client.status == "running":
                client.cancel(list(running))

    def pinned(self, work: Callable[..., R], pieces: Sequence[Any], *shared: Any) -> list[R]:
        """`work(piece, *shared)` for each piece, in order. A piece goes to the same worker in every
        call, where it finds what it cached, and to another if that one is lost.

        This is for the many short steps of an iteration, so it never `trims`.
        """
        if self.client is None:
            return [_Call(work, (piece, *shared))() for piece in pieces]
        addresses = sorted(self.client.nthreads())
        futures = [
            self.client.submit(
                _WorkerCall(work, (piece, *shared)),
                workers=[addresses[at % len(addresses)]] if addresses else None,
                allow_other_workers=bool(addresses),
                pure=False,
            )
            for at, piece in enumerate(pieces)
        ]
        return [_result(future) for future in futures]

    def on_each(self, work: Callable[..., R], *shared: Any) -> list[R]:
        """Run `work(*shared)` once in every worker: to read a graph or compile ahead of timing."""
        if self.client is None:
            return [_Call(work, shared, self.trims)()]
        futures = [
            self.client.submit(
                _Call(work, shared, self.trims),
                workers=[address],
                allow_other_workers=True,
                pure=False,
            )
            for address in self.client.nthreads()
        ]
        return [_result(future) for future in futures]


def _result(future: Future[R]) -> R:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise workers_killed(error.allowed_failures + 1) from error


class _Call:
    """Hides arguments from Dask, which would search lists and dataclasses for tasks."""

    def __init__(
        self, work: Callable[..., Any], arguments: tuple[Any, ...], trims: bool = False
    ) -> None:
        self.work, self.arguments, self.trims = work, arguments, trims
        self.__name__ = getattr(work, "__name__", "work")

    def __call__(self) -> Any:
        try:
            return self.work(*self.arguments)
        except Exception as error:
            if is_host_out_of_memory(error):
                raise oom_error(error) from error
            raise
        finally:
            if self.trims:
                trim_heaps()


class _WorkerCall(_Call):
    """Dask lets a cancelled task run on, which on a shared scheduler could be for hours."""

    def __call__(self) -> Any:
        from graphmill.engines.stopping import stop_when

        with stop_when(is_cancelled):
            return super().__call__()


def is_cancelled() -> bool:
    """Whether the Dask task that runs in this thread is no longer wanted."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"
