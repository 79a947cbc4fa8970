"""What the timed sections of gpu.py share."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from benchmarks.gpu_runner import Figures
from benchmarks.harness import Timing, best_of, timed
from graphmill.engines import generators
from graphmill.engines.graph import Graph
from graphmill.engines.machine import available_cores

CORES = available_cores()


@cache
def kronecker(scale: int) -> Graph:
    return generators.kronecker(scale, threads=CORES)


def warm(runs: int, work: Callable[[], Any]) -> Timing:
    """The best time after a first run, which compiles kernels and fills memory pools."""
    work()
    return best_of(runs, partial(timed, work))


def beside(ours: Timing, peer: Timing, peer_name: str = f"{CORES} threads") -> Figures:
    """A side that was stopped gives its limit, so `speedup` is then only a bound."""
    sides = {"gpu": ours, "peer": peer}
    stopped = [side for side, timing in sides.items() if timing.stopped]
    return {
        "gpu_seconds": ours.seconds,
        "peer": peer_name,
        "peer_seconds": peer.seconds,
        "speedup": None if ours.stopped else peer.seconds / ours.seconds,
        **({"stopped": stopped} if stopped else {}),
    }
