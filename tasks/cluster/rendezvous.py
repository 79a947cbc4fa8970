"""The workers' side of a gang: finding each other over TCP, with no shared folder."""

import os
import socket
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any

from distributed import get_worker

from graphmill.configs.errors import InputError
from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.records import PeerLost
from graphmill.storage.faults import cause
from graphmill.tasks.cluster.memory import is_host_out_of_memory, ran_out
from graphmill.tasks.cluster.pool import is_cancelled

TOPIC = "graphmill-gang"
_CONNECT_SECONDS = 20
_TELL_SECONDS = 0.2


@dataclass(frozen=True)
class Failure:
    """A rank returns its error, so that one which cannot be pickled still arrives."""

    message: str
    details: str
    refused: bool
    """The input is at fault."""
    secondary: bool
    """It only saw that something had gone wrong elsewhere."""


def _store(host: str, port: int, **options: Any) -> Any:
    # A broken connection comes back as an exception; torch would also print a C++ stack for it.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    return import_module("torch.distributed").TCPStore(host, port, **options)


class Meeting:
    """A key-value server on the first rank's worker. It lives as long as Dask holds this object."""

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
    """What one rank of a gang is told."""

    rank: int
    ranks: int
    timeout: float
    token: str
    store: Any = None
    _told: float = 0.0

    @property
    def host(self) -> str:
        """The interface on which Dask reaches this worker: loopback in a local cluster."""
        return str(get_worker().ip)

    def tell(self, progress: float) -> None:
        """Report progress to the driver, and stop if it has gone or given up."""
        self._check()
        if self.rank == 0 and time.monotonic() - self._told > _TELL_SECONDS:
            self._told = time.monotonic()
            get_worker().log_event(TOPIC, [self.token, progress])

    def meet(self, address: tuple[str, int]) -> None:
        """Wait for the others here, where the wait can be called off, and not inside torch."""
        deadline = time.monotonic() + self.timeout
        try:
            self.store = _store(*address, timeout=timedelta(seconds=_CONNECT_SECONDS))
            if self.store.add(f"rank-{self.rank}", 1) > 1:
                raise PeerLost("its worker was restarted")
            self.store.add("arrived", 1)
            while (arrived := self.store.add("arrived", 0)) < self.ranks:
                self._check()
                if time.monotonic() > deadline:
                    raise PeerLost(f"only {arrived} of {self.ranks} ranks started in time")
                time.sleep(0.02)
        except RuntimeError as error:
            raise PeerLost(f"meeting at {address[0]}:{address[1]}: {error}") from None

    def _check(self) -> None:
        if is_cancelled():
            raise PeerLost("the gang was called off")


@dataclass(frozen=True)
class Role:
    """One rank's task. As an object, it keeps Dask from searching its argument for tasks."""

    member: Member
    work: Callable[[Member, Any], Any]
    argument: Any

    def play(self, address: tuple[str, int]) -> Any:
        try:
            if self.member.ranks > 1:
                self.member.meet(address)
            return self.work(self.member, self.argument)
        except Exception as error:
            refused = isinstance(error, Refusal | InputError)
            message = str(error) if refused else cause(error)
            if is_host_out_of_memory(error):
                message = str(ran_out(error))
            return Failure(message, traceback.format_exc(), refused, isinstance(error, PeerLost))
        finally:
            self.member.store = None
