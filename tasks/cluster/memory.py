"""The host's memory: refusing work that cannot fit, and what to say when it runs out all the same.

Estimates are lower bounds, compared with total memory, so work that would fit is never refused.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from graphmill.configs.errors import InputError, StageFailed
from graphmill.configs.units import show_size
from graphmill.engines.machine import total_memory
from graphmill.tasks.cluster.gpu.memory import is_out_of_memory, torch_has_cuda

if TYPE_CHECKING:
    from distributed import Client, Worker

Libraries = Literal["arrow", "numba", "torch"]

# What a process holds once it has imported these, rounded down. Each includes those above it.
LIBRARY_BYTES: dict[Libraries, int] = {
    "arrow": 110_000_000,
    "numba": 170_000_000,
    "torch": 350_000_000,
}
# PyTorch's CUDA build maps this much more. Processes share it, but a limit counts it in each.
CUDA_LIBRARY_BYTES = 270_000_000
_MORE_MEMORY = (
    "Finished stages and checkpoints are kept. Raise --memory-limit if you gave one, use fewer "
    "--workers, or run on a machine with more memory"
)


def is_host_out_of_memory(error: Exception) -> bool:
    # PyTorch raises a plain RuntimeError.
    by_torch = type(error) is RuntimeError and "DefaultCPUAllocator" in str(error)
    return by_torch or (isinstance(error, MemoryError) and not is_out_of_memory(error))


def oom_error(error: Exception) -> StageFailed:
    cause = str(error).partition("\n")[0] or type(error).__name__
    return StageFailed(f"memory ran out ({cause}). {_MORE_MEMORY}")


def workers_killed(times: int) -> StageFailed:
    return StageFailed(
        f"a worker died {times:,} times on the same piece of work, most likely for lack of "
        f"memory. {_MORE_MEMORY}"
    )


def require_here(
    what: str, need: int, advice: str, processes: int, libraries: Libraries, limit: int | None
) -> None:
    """Refuse `processes` that would each pass `limit`, or together this machine's memory."""
    imported = LIBRARY_BYTES[libraries]
    if (total := total_memory()) < (need + imported) * processes:
        if not advice or (processes > 1 and need < imported):
            advice = "use fewer --workers"
        raise _refusal(what, need, imported, processes, f"this machine has {_show(total)}", advice)
    if limit and libraries == "torch" and torch_has_cuda():
        imported += CUDA_LIBRARY_BYTES
    if limit and limit < need + imported:
        bound = f"--memory-limit allows {_show(limit)}"
        if limit <= imported or not advice:
            advice = "raise --memory-limit"
        else:
            advice = f"raise --memory-limit, or {advice}"
        raise _refusal(what, need, imported, processes, bound, advice)


def require_of_workers(
    what: str, need: int, advice: str, processes: int, libraries: Libraries, client: Client
) -> None:
    """Refuse work that the `processes` workers with the most memory could not hold."""
    each = need + LIBRARY_BYTES[libraries]
    found: dict[str, tuple[int | None, int]] = client.run(_worker_memory)
    hosts = Counter(urlsplit(address).hostname for address in found)
    bounds = []
    for address, (limit, total) in found.items():
        # Of the workers on one host, this many must take part.
        sharing = max(1, processes - len(found) + hosts[urlsplit(address).hostname])
        if limit and limit < total // sharing:
            bounds.append((limit, f"worker {address} has a memory limit of {_show(limit)}"))
        else:
            shared = f" for {sharing:,} workers" if sharing > 1 else ""
            bounds.append((total // sharing, f"the host of {address} has {_show(total)}{shared}"))
    for room, bound in sorted(bounds, reverse=True)[:processes]:
        if room < each:
            advice = f"start workers with more memory, or {advice}"
            raise _refusal(what, need, LIBRARY_BYTES[libraries], processes, bound, advice)


def _worker_memory(dask_worker: Worker) -> tuple[int | None, int]:
    return dask_worker.memory_manager.memory_limit, total_memory()


def _refusal(
    what: str, need: int, imported: int, processes: int, bound: str, advice: str
) -> InputError:
    where = f" in each of {processes:,} workers" if processes > 1 else ""
    return InputError(
        f"{what} needs at least {_show(need + imported)} of memory{where} "
        f"({_show(imported)} of it for libraries), and {bound}; {advice}"
    )


def _show(size: int) -> str:
    # Absurd settings give needs that no float holds.
    return show_size(min(size, 10**21))
