"""Running cuGraph on one GPU if the graph fits there, and otherwise on all of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu.memory import is_out_of_memory
from graphmill.tasks.runtime.context import Context

if TYPE_CHECKING:
    from distributed import Client

R = TypeVar("R")


def on_enough_gpus(
    context: Context, name: str, on_one: Callable[[], R], on_all: Callable[[Client], R]
) -> R | None:
    """None, after a warning, if it fits neither. Only trying shows what cuGraph will need."""
    cluster = context.cluster

    def spread() -> R:
        from graphmill.tasks.cluster.gpu.cugraph_comms import joined_workers

        with cluster.exclusive(), joined_workers(cluster.client()) as client:
            return on_all(client)

    if (found := _if_it_fits(on_one)) is not None:
        return found
    why = "the graph does not fit the GPU's memory"
    if cluster.workers > 1 and not devices.emulated() and devices.why_no_gpu():
        why += ", and to spread it over several, the machine that runs graphmill needs one too"
    elif cluster.workers > 1:
        context.note(f"{name}: {why}, so it is spread over {cluster.workers} of them")
        if (found := _if_it_fits(spread)) is not None:
            return found
    context.warn(f"{name} ran on the CPU: {why}")
    return None


def _if_it_fits(work: Callable[[], R]) -> R | None:
    try:
        return work()
    except Exception as error:
        if is_out_of_memory(error):
            return None
        raise
