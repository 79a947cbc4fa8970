"""Collectives over a torch process group, with a record of their traffic."""

import os
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor

from graphmill.engines.distributed.errors import PeerLost
from graphmill.engines.distributed.traffic import Collective, Traffic

CPU = torch.device("cpu")
# NCCL's blocking wait sleeps a millisecond at a time, far longer than a small collective takes.
_SPIN_SECONDS = 0.002


class Communicator:
    """One rank's end of a process group. Without a group, it is the only rank.

    `device` is where the group's tensors live, and float32 tensors travel as `dtype`. A call that
    is given a `name` is counted under it in `traffic`. A failed call raises `PeerLost`.
    """

    def __init__(
        self, group: Any = None, device: torch.device = CPU, dtype: torch.dtype = torch.float32
    ) -> None:
        self._group, self.device, self.dtype = group, device, dtype
        self.rank: int = group.rank() if group else 0
        self.world_size: int = group.size() if group else 1
        self.traffic: dict[str, Traffic] = {}
        self.seconds = 0.0
        """Time spent in collectives."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Abort the group, so that peers fail at once instead of timing out."""
        group, self._group = self._group, None
        if group:
            group.abort()

    def all_reduce(self, values: Tensor, name: str | None = None) -> Tensor:
        """Sum over the ranks, in place."""
        world_size, dtype = self.world_size, self._transport_dtype(values)
        size = values.numel() * dtype.itemsize
        self._record(name, "allreduce", size, 2 * size * (world_size - 1) // world_size)
        if world_size == 1:
            return values
        if dtype == values.dtype:
            self._call(lambda: self._group.allreduce([values]))
            return values
        # A bfloat16 allreduce may also add in bfloat16, so each rank sums one chunk in float32.
        chunks = values.new_zeros(world_size, -(-values.numel() // world_size), dtype=dtype)
        chunks.view(-1)[: values.numel()] = values.view(-1)
        received = torch.empty_like(chunks)
        self._call(lambda: self._group.alltoall_base(received, chunks, [], []))
        total = received.sum(0, dtype=torch.float32).to(dtype)
        self._call(lambda: self._group.allgather([list(chunks)], [total]))
        return values.copy_(chunks.view(-1)[: values.numel()].view_as(values))

    def all_gather(self, values: Sequence[float]) -> Tensor:
        """A few numbers from every rank, as a float64 CPU tensor with one row per rank."""
        table = torch.zeros(self.world_size, len(values), dtype=torch.float64, device=self.device)
        table[self.rank] = torch.tensor(values, dtype=torch.float64)
        return self.all_reduce(table).cpu()

    def all_to_all(
        self, rows: Tensor, send_counts: list[int], recv_counts: list[int], name: str | None = None
    ) -> Tensor:
        """Send `send_counts[r]` of the rows to rank r, and receive `recv_counts[r]` from it."""
        dtype = self._transport_dtype(rows)
        row_bytes = rows.shape[1:].numel() * dtype.itemsize
        remote_rows = len(rows) - send_counts[self.rank]
        self._record(name, "all-to-all", len(rows) * row_bytes, remote_rows * row_bytes)
        if self.world_size == 1:
            return rows
        packed = rows.to(dtype).contiguous()
        out = packed.new_empty(sum(recv_counts), *rows.shape[1:])
        self._call(lambda: self._group.alltoall_base(out, packed, recv_counts, send_counts))
        return out.to(rows.dtype)

    def _transport_dtype(self, values: Tensor) -> torch.dtype:
        return self.dtype if values.dtype == torch.float32 else values.dtype

    def _record(self, name: str | None, collective: Collective, size: int, sent: int) -> None:
        if name:
            traffic = self.traffic.setdefault(name, Traffic(collective))
            traffic.calls += 1
            traffic.buffer_bytes += size
            traffic.sent_bytes += sent

    def _call(self, start: Callable[[], Any]) -> None:
        if cuda := self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        began = time.perf_counter()
        try:
            work = start()
            while cuda and not work.is_completed() and time.perf_counter() < began + _SPIN_SECONDS:
                pass
            work.wait()
        except RuntimeError as error:
            raise PeerLost(str(error)) from None
        self.seconds += time.perf_counter() - began


def new_group(
    store: Any, rank: int, world_size: int, host: str, device: torch.device, timeout: float
) -> Any:
    """A process group on the interface that has the IP address `host`: NCCL on a GPU, else Gloo.

    `init_process_group` is avoided because it names groups by a per-process counter. Once a rank
    has failed early, its counter differs from its peers', and every later group hangs.
    """
    arguments = store, rank, world_size, timedelta(seconds=timeout)
    try:
        return _nccl(arguments, host, device) if device.type == "cuda" else _gloo(arguments, host)
    except RuntimeError as error:
        raise PeerLost(str(error)) from None


def _nccl(arguments: tuple[Any, ...], host: str, device: torch.device) -> Any:
    if host.startswith("127."):
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    # Raise in the caller on a timeout. By default NCCL's watchdog kills the whole worker.
    os.environ.setdefault("TORCH_NCCL_BLOCKING_WAIT", "1")
    torch.cuda.set_device(device)
    group = dist.ProcessGroupNCCL(*arguments)
    # Otherwise it connects at the first collective, after a rank may have failed or filled its GPU.
    group.eager_connect_single_device(device)
    return group


def _gloo(arguments: tuple[Any, ...], host: str) -> Any:
    # Without this variable Gloo listens on the host name's address, even in a local cluster.
    previous = os.environ.get("GLOO_SOCKET_IFNAME")
    os.environ["GLOO_SOCKET_IFNAME"] = _interface(host)
    try:
        return dist.ProcessGroupGloo(*arguments)
    finally:
        if previous is None:
            os.environ.pop("GLOO_SOCKET_IFNAME", None)
        else:
            os.environ["GLOO_SOCKET_IFNAME"] = previous


def _interface(host: str) -> str:
    import psutil

    # The loopback interface lists only the first of its addresses.
    ip = "127.0.0.1" if host.startswith("127.") else host
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == ip for each in addresses):
            return name
    raise OSError(f"no network interface has the address {host}")
