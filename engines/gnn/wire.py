"""The collectives between ranks, and the record of what they carried."""

import os
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from graphmill.engines.gnn.ops import DTYPES, Precision
from graphmill.engines.gnn.records import Collective, Flow, PeerLost


def connect(
    store: Any, rank: int, ranks: int, host: str, device: torch.device, timeout: float
) -> Any:
    """A process group over `host`'s interface, by NCCL on a GPU and else by Gloo.

    `init_process_group` is avoided: it names groups by a counter in the process, which differs
    between ranks for good once one of them has failed early.
    """
    api: Any = dist
    if device.type == "cuda":
        if host.startswith("127."):
            os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        # Raise in the caller on a timeout; the default takes the whole worker down.
        os.environ.setdefault("TORCH_NCCL_BLOCKING_WAIT", "1")
        torch.cuda.set_device(device)
        backend, options = api.ProcessGroupNCCL, api.ProcessGroupNCCL.Options()
    else:
        backend, options = api.ProcessGroupGloo, api.ProcessGroupGloo._Options()
        options._devices = [backend.create_device(hostname=host)]
    options._timeout = timedelta(seconds=timeout)
    try:
        return backend(store, rank, ranks, options)
    except RuntimeError as error:
        raise PeerLost(str(error)) from None


class Wire:
    """One rank's end of a group; alone if there is none. Named calls are recorded."""

    def __init__(self, group: Any = None, precision: Precision = "fp32") -> None:
        self._group = group
        self.rank: int = group.rank() if group else 0
        self.ranks: int = group.size() if group else 1
        self.dtype = DTYPES[precision]
        self.flows: dict[str, Flow] = {}
        self.seconds = 0.0

    def close(self) -> None:
        """Hang up, so that peers fail at once instead of waiting."""
        group, self._group = self._group, None
        if group:
            group.abort()

    def sum(self, values: Tensor, name: str | None = None) -> Tensor:
        """Sum over the ranks, in place. Only float32 is narrowed on the wire."""
        narrowed = values.dtype == torch.float32 and self.dtype != torch.float32
        size = values.numel() * (self.dtype if narrowed else values.dtype).itemsize
        self._record(name, "allreduce", size, 2 * size * (self.ranks - 1) // self.ranks)
        if self.ranks == 1:
            return values
        if not narrowed:
            self._call(values, lambda: self._group.allreduce([values]))
            return values
        # A bfloat16 allreduce may also add in bfloat16, so each rank adds up one slice itself.
        width = -(-values.numel() // self.ranks)
        slices = values.new_zeros(self.ranks, width, dtype=self.dtype)
        slices.view(-1)[: values.numel()] = values.view(-1)
        mine = torch.empty_like(slices)
        self._call(values, lambda: self._group.alltoall_base(mine, slices, [], []))
        total = mine.sum(0, dtype=torch.float32).to(self.dtype)
        self._call(values, lambda: self._group.allgather([list(slices)], [total]))
        return values.copy_(slices.view(-1)[: values.numel()].view_as(values))

    def gather(self, values: Sequence[float], device: torch.device) -> Tensor:
        """Every rank's few numbers, a row a rank."""
        table = torch.zeros(self.ranks, len(values), dtype=torch.float64, device=device)
        table[self.rank] = torch.tensor(values, dtype=torch.float64)
        return self.sum(table).cpu()

    def exchange(
        self, rows: Tensor, sent: list[int], received: list[int], name: str | None = None
    ) -> Tensor:
        """All-to-all: `sent[r]` of the rows go to rank r, and `received[r]` come from it."""
        dtype = self.dtype if rows.dtype == torch.float32 else rows.dtype
        row_bytes = rows.shape[1:].numel() * dtype.itemsize
        leaving = len(rows) - sent[self.rank]
        self._record(name, "all-to-all", len(rows) * row_bytes, leaving * row_bytes)
        if self.ranks == 1:
            return rows
        packed = rows.to(dtype).contiguous()
        out = packed.new_empty(sum(received), *rows.shape[1:])
        self._call(rows, lambda: self._group.alltoall_base(out, packed, received, sent))
        return out.to(rows.dtype)

    def _record(self, name: str | None, collective: Collective, size: int, sent: int) -> None:
        if name:
            flow = self.flows.setdefault(name, Flow(collective))
            flow.calls += 1
            flow.buffer_bytes += size
            flow.sent_bytes += sent

    def _call(self, operand: Tensor, start: Callable[[], Any]) -> None:
        if operand.is_cuda:
            torch.cuda.synchronize(operand.device)
        began = time.perf_counter()
        try:
            start().wait()
        except RuntimeError as error:
            raise PeerLost(str(error)) from None
        self.seconds += time.perf_counter() - began
