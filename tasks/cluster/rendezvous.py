"""The workers' side of a gang: its ranks find each other through a TCPStore."""

import os
import socket
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any

from distributed import get_worker

from graphmill.configs.errors import InputError
from graphmill.engines.distributed.errors import PeerLost
from graphmill.engines.errors import Refusal
from graphmill.storage.faults import cause
from graphmill.tasks.cluster.memory import is_host_out_of_memory, oom_error
from graphmill.tasks.cluster.pool import is_cancelled

if TYPE_CHECKING:
    import torch

    from graphmill.engines.distributed.communicator import Communicator

TOPIC = "graphmill-gang"
_CONNECT_SECONDS = 20
_PROGRESS_SECONDS = 0.2


@dataclass(frozen=True)
class Failure:
    """A rank returns its error, so that one which cannot be pickled still arrives."""

    message: str
    details: str
    refused: bool
    """The input is at fault."""
    secondary: bool
    """The rank only lost a peer, so the cause is on another rank."""


def _store(host: str, port: int, **options: Any) -> Any:
    # A broken connection comes back as an exception; torch would also print a C++ stack for it.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    return import_module("torch.distributed").TCPStore(host, port, **options)


class RendezvousServer:
    """A TCPStore server on the first rank's worker. It lives as long as Dask holds this object."""

    def __init__(self) -> None:
        # Left to itself, TCPStore listens on every interface.
        host = get_worker().ip
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        self.address = host, listener.getsockname()[1]
        self._server = _store(
            *self.address,
            is_master=True,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
        )


@dataclass
class Member:
    """One rank of a gang, as its work sees it."""

    rank: int
    world_size: int
    timeout: float
    token: str
    store: Any = None
    _reported_at: float = 0.0

    def communicator(
        self, device: "torch.device | str" = "cpu", dtype: "torch.dtype | None" = None
    ) -> "Communicator":
        """Connect to the other ranks. Every rank calls this once, in a `with` statement."""
        import torch

        from graphmill.engines.distributed.communicator import Communicator, new_group

        device, group = torch.device(device), None
        if self.world_size > 1:
            if device.type == "cuda":
                # NCCL connects with no timeout, and would wait for ever for a rank that has failed.
                self._wait_for_all("opened their GPUs")
            # The address at which Dask reaches this worker: loopback in a local cluster.
            host = get_worker().ip
            group = new_group(self.store, self.rank, self.world_size, host, device, self.timeout)
        return Communicator(group, device, dtype or torch.float32)

    def report_progress(self, progress: float) -> None:
        """Send rank 0's progress to the driver. Raises if the driver has cancelled the gang."""
        self._raise_if_cancelled()
        if self.rank == 0 and time.monotonic() - self._reported_at > _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            get_worker().log_event(TOPIC, [self.token, progress])

    def rendezvous(self, address: tuple[str, int]) -> None:
        """Wait for all ranks here, where the wait can be cancelled, and not inside torch."""
        try:
            self.store = _store(*address, timeout=timedelta(seconds=_CONNECT_SECONDS))
            if self.store.add(f"rank-{self.rank}", 1) > 1:
                raise PeerLost("its worker was restarted")
            self._wait_for_all("started")
            # NCCL's ranks wait in the store for rank 0, under the store's own timeout.
            self.store.set_timeout(timedelta(seconds=self.timeout))
        except RuntimeError as error:
            raise PeerLost(f"rendezvous at {address[0]}:{address[1]}: {error}") from None

    def _wait_for_all(self, event: str) -> None:
        deadline = time.monotonic() + self.timeout
        try:
            self.store.add(event, 1)
            while (count := self.store.add(event, 0)) < self.world_size:
                self._raise_if_cancelled()
                if time.monotonic() > deadline:
                    raise PeerLost(f"only {count} of {self.world_size} ranks {event} in time")
                time.sleep(0.02)
        except RuntimeError as error:
            raise PeerLost(str(error)) from None

    def _raise_if_cancelled(self) -> None:
        if is_cancelled():
            raise PeerLost(f"rank {self.rank} stopped because its task was cancelled")


@dataclass(frozen=True)
class RankTask:
    """One rank's task. As an object, it keeps Dask from searching its argument for tasks."""

    member: Member
    work: Callable[[Member, Any], Any]
    argument: Any

    def run(self, address: tuple[str, int]) -> Any:
        try:
            if self.member.world_size > 1:
                self.member.rendezvous(address)
            return self.work(self.member, self.argument)
        except Exception as error:
            refused = isinstance(error, Refusal | InputError)
            message = str(error) if refused else cause(error)
            if is_host_out_of_memory(error):
                message = str(oom_error(error))
            return Failure(message, traceback.format_exc(), refused, isinstance(error, PeerLost))
        finally:
            self.member.store = None
