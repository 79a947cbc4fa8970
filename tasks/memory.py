"""Refusing work that cannot fit in the host's memory, before it starts.

Needs are lower bounds and limits are whole ones, so that nothing which fits is refused.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from graphmill.configs.errors import InputError
from graphmill.configs.units import show_size
from graphmill.engines.machine import total_memory

if TYPE_CHECKING:
    from distributed import Client, Worker

Libraries = Literal["arrow", "numba", "torch"]

# What a process holds once it has imported these, rounded down. Each includes those above it.
LIBRARY_BYTES: dict[Libraries, int] = {
    "arrow": 110_000_000,
    "numba": 170_000_000,
    "torch": 350_000_000,
}


def require_here(
    what: str, need: int, advice: str, processes: int, libraries: Libraries, limit: int | None
) -> None:
    """Refuse `processes` that would each pass `limit`, or together this machine's memory."""
    each = need + LIBRARY_BYTES[libraries]
    if (there := total_memory()) < each * processes:
        bound = f"this machine has {_show(there)}"
        raise _refusal(what, each, processes, libraries, bound, advice)
    if limit and limit < each:
        bound = f"--memory-limit allows {_show(limit)}"
        if limit <= LIBRARY_BYTES[libraries] or not advice:
            advice = "raise --memory-limit"
        else:
            advice = f"raise --memory-limit, or {advice}"
        raise _refusal(what, each, processes, libraries, bound, advice)


def require_of_workers(
    what: str, need: int, advice: str, processes: int, libraries: Libraries, client: Client
) -> None:
    """Refuse what even the best-off `processes` of a scheduler's workers could not hold."""
    each = need + LIBRARY_BYTES[libraries]
    found: dict[str, tuple[int | None, int]] = client.run(_worker_memory)
    hosts = Counter(urlsplit(address).hostname for address in found)
    bounds = []
    for address, (limit, there) in found.items():
        # Of the workers on one host, this many must take part.
        sharing = max(1, processes - len(found) + hosts[urlsplit(address).hostname])
        if limit and limit < there // sharing:
            bounds.append((limit, f"worker {address} has a memory limit of {_show(limit)}"))
        else:
            shared = f" for {sharing:,} workers" if sharing > 1 else ""
            bounds.append((there // sharing, f"the host of {address} has {_show(there)}{shared}"))
    for room, bound in sorted(bounds, reverse=True)[:processes]:
        if room < each:
            advice = f"start workers with more memory, or {advice}"
            raise _refusal(what, each, processes, libraries, bound, advice)


def _worker_memory(dask_worker: Worker) -> tuple[int | None, int]:
    return dask_worker.memory_manager.memory_limit, total_memory()


def _refusal(
    what: str, each: int, processes: int, libraries: Libraries, bound: str, advice: str
) -> InputError:
    where = f" in each of {processes:,} workers" if processes > 1 else ""
    return InputError(
        f"{what} needs at least {_show(each)} of memory{where} "
        f"({_show(LIBRARY_BYTES[libraries])} of it for libraries), and {bound}; {advice}"
    )


def _show(size: int) -> str:
    # Absurd settings give needs that no float holds.
    return show_size(min(size, 10**21))
