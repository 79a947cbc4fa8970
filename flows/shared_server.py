"""A running `serve` lends its Prefect server to this user's other runs on the same machine.

The offer is a locked file in Prefect's home. A lock ends with its process, so a killed `serve`
offers nothing.

A run must not depend on that `serve` staying up, and Prefect's clients cannot change their address
in mid-run. So they talk to a relay, which turns to a server of the run's own if the lent one goes.
Both use one database, and Prefect repeats a request that was cut off.
"""

import fcntl
import glob
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from graphmill.flows.server import HOST, api_at, embedded_server, home, port_of
from graphmill.tasks.runtime.progress import Listener


@contextmanager
def offered(api: str) -> Iterator[None]:
    """Offer the embedded server at this address until the block ends."""
    _folder().mkdir(parents=True, exist_ok=True)
    offer = _folder() / f"{socket.gethostname()}-{port_of(api)}.offer"
    with offer.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            offer.unlink(missing_ok=True)


def on_offer() -> str | None:
    """The API's address of a server that is on offer."""
    for offer in sorted(_folder().glob(f"{glob.escape(socket.gethostname())}-*.offer")):
        with suppress(OSError), offer.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return api_at(int(offer.stem.rpartition("-")[2]))
    return None


@contextmanager
def borrowed(api: str, listener: Listener) -> Iterator[str]:
    """An address that leads to the lent server, or to one of our own once that has stopped."""
    own: str | None = None
    ended, starting = threading.Event(), threading.Lock()

    def connect() -> socket.socket:
        nonlocal own
        with starting:
            if own is None:
                with suppress(ConnectionError):
                    return socket.create_connection((HOST, port_of(api)))
                if ended.is_set():
                    raise ConnectionAbortedError
                listener.note("`serve` has stopped; starting a Prefect server")
                ready = held.enter_context(embedded_server())
                try:
                    own = ready()
                except OSError as error:
                    ended.set()
                    listener.warn(str(error))
                    raise
            return socket.create_connection((HOST, port_of(own)))

    with ExitStack() as held, _relay(connect) as port:
        try:
            yield api_at(port)
        finally:
            with starting:
                ended.set()


def _folder() -> Path:
    return home() / "serving"


@contextmanager
def _relay(connect: Callable[[], socket.socket]) -> Iterator[int]:
    """Listen on a free port, and join each connection to one that `connect` makes."""
    closed = threading.Event()

    def join(client: socket.socket) -> None:
        with client, suppress(OSError), connect() as server:
            answers = _in_background(_copy, server, client)
            _copy(client, server)
            answers.join()

    def accept() -> None:
        while not closed.is_set():
            _in_background(join, listening.accept()[0])

    with socket.create_server((HOST, 0)) as listening:
        accepting = _in_background(accept)
        try:
            yield listening.getsockname()[1]
        finally:
            closed.set()
            # Closing a socket does not wake a thread that waits in `accept`.
            socket.create_connection(listening.getsockname()).close()
            accepting.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    # This also ends the copy in the other direction.
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="graphmill-relay", daemon=True)
    thread.start()
    return thread
