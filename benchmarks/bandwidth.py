"""The memory bandwidth that this machine's threads reach on plain streams."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import best_of, timed
from graphmill.engines.jit import kernel
from graphmill.engines.threads import on_threads


@kernel
def _read(words: NDArray[np.int64]) -> int:
    total = 0
    for i in range(len(words)):
        total += words[i]
    return total


def measure_bandwidth(threads: int, size: int = 1 << 30) -> dict[str, float]:
    """Bytes a second, over arrays far larger than the cache. A copy counts both ways."""
    words = np.ones((threads, 2, size // (16 * threads)), np.int64)
    _read(words[0, 0, :1])
    streams = {
        "read": lambda: on_threads(lambda thread: _read(words[thread].reshape(-1)), threads),
        "copy": lambda: on_threads(lambda thread: np.copyto(*words[thread]), threads),
    }
    return {
        name: words.nbytes / best_of(5, partial(timed, stream)).seconds
        for name, stream in streams.items()
    }
