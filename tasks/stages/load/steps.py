"""The steps of a shuffle: how their pieces are run, and how large those may be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.stages.load.scratch import LoadScratch

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]


@dataclass(frozen=True)
class Steps:
    """`room` is the bytes that any one process may spend on arrays."""

    pool: Pool
    scratch: LoadScratch
    room: int
    progress: Progress

    def each(self, label: str, work: Callable[..., R], items: Sequence[T], *extra: Any) -> list[R]:
        """`work(item, *extra)` for every item, with the results in order."""
        return list(self.in_order(label, work, items, len(items), *extra))

    def in_order(
        self, label: str, work: Callable[..., R], items: Iterable[T], count: int, *extra: Any
    ) -> Iterator[R]:
        """As `each`, for `count` items or results that are too large to hold all at once."""
        done, wanted = dict[int, R](), 0
        with self.progress(label, count) as advance:
            for (at, _), result in self.pool.map(_step, enumerate(items), work, *extra):
                done[at] = result
                advance(1)
                while wanted in done:
                    yield done.pop(wanted)
                    wanted += 1


def _step(item: tuple[int, Any], work: Callable[..., R], *extra: Any) -> R:
    return work(item[1], *extra)
