"""Sharing users among threads."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.stopping import on_stoppable_threads, raise_if_stopped

Arrays = tuple[NDArray[Any], ...]


def by_users(work: Callable[[slice], Arrays], users: int, size: int, threads: int) -> Arrays:
    """Run `work` on blocks of at most `size` users, and join its arrays in the users' order."""
    size = max(1, min(size, -(-users // threads)))
    blocks = [slice(first, first + size) for first in range(0, max(users, 1), size)]
    waiting: Iterator[int] = iter(range(len(blocks)))
    results: list[Arrays] = [()] * len(blocks)

    def drain(_: int) -> None:
        for number in waiting:
            raise_if_stopped()
            results[number] = work(blocks[number])

    on_stoppable_threads(drain, min(threads, len(blocks)))
    return tuple(np.concatenate(column) for column in zip(*results, strict=True))
