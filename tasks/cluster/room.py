"""Room: the bytes that a process may spend on arrays, after all else that it holds.

That is measured, since it depends on what ran before: the driver may hold Prefect, and a worker
that has trained keeps PyTorch. Unlike the estimates that refuse work, these figures err high.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from graphmill.engines.machine import total_memory
from graphmill.tasks.cluster.gpu.memory import torch_has_cuda
from graphmill.tasks.cluster.memory import CUDA_LIBRARY_BYTES, Libraries
from graphmill.tasks.cluster.resident import drop_held, resident_bytes

if TYPE_CHECKING:
    from distributed import Client, Worker

# What each import adds once it is in use. Arrow imports pandas, and Numba's figure includes LLVM.
# Cached kernels need only LLVM, but any kernel may have to be compiled.
_IMPORT_BYTES = {
    "distributed": 65_000_000,
    "pyarrow": 65_000_000,
    "pandas": 35_000_000,
    "numba": 115_000_000,
    "torch": 200_000_000,
}
_LAST_IMPORT: dict[Libraries, str] = {"arrow": "pandas", "numba": "numba", "torch": "torch"}
# The rest is for the compiler, read buffers, and memory that the allocators have not given back.
_USABLE_SHARE = 0.8
_LEAST_ROOM = 16 << 20
# A process below this share of its memory keeps earlier stages' graphs, for a repeated call.
_IDLE_SHARE = 1 / 8


@dataclass(frozen=True)
class Process:
    """A process as a stage begins. It may have `memory` bytes, and runs `tasks` pieces at once."""

    memory: int
    resident: int = 0
    imported: Collection[str] = ()
    tasks: int = 1

    @classmethod
    def this(cls, memory: int, tasks: int = 1) -> Process:
        """Measured once it has given back what earlier stages left."""
        drop_held(int(memory * _IDLE_SHARE))
        imported = [name for name in _IMPORT_BYTES if name in sys.modules]
        return cls(memory, resident_bytes(), imported, tasks)

    def room(self, libraries: Libraries) -> int:
        names = list(_IMPORT_BYTES)
        sizes = {
            name: _IMPORT_BYTES[name] for name in names[: names.index(_LAST_IMPORT[libraries]) + 1]
        }
        if "torch" in sizes and torch_has_cuda():
            sizes["torch"] += CUDA_LIBRARY_BYTES
        missing = sum(size for name, size in sizes.items() if name not in self.imported)
        taken = max(self.resident + missing, sum(sizes.values()))
        room = int((self.memory - taken) * _USABLE_SHARE) // self.tasks
        return max(room, _LEAST_ROOM)


def memory_of_each(processes: int, limit: int | None) -> int:
    """What each of this machine's `processes` may have."""
    share = total_memory() // processes
    return min(share, limit or share)


def measure_workers(client: Client) -> list[Process]:
    hosts = Counter(urlsplit(address).hostname for address in client.nthreads())
    return list(client.run(_measure_worker, hosts, on_error="ignore").values())


def _measure_worker(hosts: Counter[str | None], dask_worker: Worker) -> Process:
    manager = dask_worker.memory_manager
    # Dask pauses a worker at a share of its limit, unless it is one that we started.
    limit = int((manager.memory_limit or 0) * (manager.memory_pause_fraction or 1))
    memory = memory_of_each(max(1, hosts[urlsplit(dask_worker.address).hostname]), limit)
    # A pool sends two pieces for each worker, and a worker with threads runs both at once.
    return Process.this(memory, min(dask_worker.state.nthreads, 2))
