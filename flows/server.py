"""The embedded Prefect server: a child process on 127.0.0.1 that dies with its parent.

Prefect's own temporary server is stopped only by `atexit`, so `kill -9` would orphan it.
"""

import gc
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from filelock import FileLock
from platformdirs import user_data_path

from graphmill.configs.errors import InputError

HOST = "127.0.0.1"
_START_SECONDS = 600
_STOP_SECONDS = 10
_MADE = "database-made"


class Server(NamedTuple):
    """How this process came by its Prefect server. By default, Prefect's settings name it."""

    # Whether it is this process's own, and dies with it.
    embedded: bool = False
    # The API's address, if a `serve` has lent it. Prefect's settings then name a relay.
    lent: str | None = None


def home() -> Path:
    """Where the run history is. Not ~/.prefect, which may belong to another version of Prefect."""
    return Path(os.environ.get("PREFECT_HOME") or user_data_path("graphmill") / "prefect")


def api_at(port: int) -> str:
    return f"http://{HOST}:{port}/api"


def port_of(api: str) -> int:
    return urlsplit(api).port or 80


@contextmanager
def embedded_server(port: int = 0, *, full: bool = False) -> Iterator[Callable[[], str]]:
    """Start it, and yield a function that waits for it and gives the API's address.

    A `full` server also has the UI and the scheduler.
    """
    home().mkdir(parents=True, exist_ok=True)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"--port {port}: {os.strerror(error.errno or 0)}") from None
    port = listener.getsockname()[1]
    environment = os.environ | {
        "PREFECT_HOME": str(home()),
        "PREFECT_UI_API_URL": "/api",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port},http://localhost:{port}",
    }
    if full:
        # Prefect would unpack the UI inside its own package, which may be read-only.
        environment.setdefault("PREFECT_UI_STATIC_DIRECTORY", str(home() / "ui"))
    else:
        environment |= {
            "PREFECT_UI_ENABLED": "0",
            "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",
            # Even to register nothing, it would import every installed Prefect integration.
            "PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION": "0",
        }
    command = [sys.executable, "-P", "-m", __name__, str(listener.fileno()), str(int(full))]
    # Two servers must not create or migrate the database at once.
    starting = FileLock(home() / "starting.lock")
    with tempfile.TemporaryFile() as log, listener, starting:
        _drop_half_made_database()
        environment |= {} if full else _needless_work()
        server = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            # Ctrl-C must leave it up, to hear how the run ended.
            start_new_session=True,
        )
        listener.close()

        def ready() -> str:
            if not _answers(port):
                log.seek(0)
                said = log.read().decode(errors="replace")[-2000:]
                raise OSError(f"Prefect's server, with data in {home()}, did not start:\n{said}")
            (home() / _MADE).write_text(_schema())
            starting.release()
            return api_at(port)

        try:
            yield ready
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=_STOP_SECONDS)
            server.kill()
            server.wait()


def _drop_half_made_database() -> None:
    """A first start that was killed can leave one. A folder that the user chose is left alone."""
    if not os.environ.get("PREFECT_HOME") and not (home() / _MADE).exists():
        for file in home().glob("prefect.db*"):
            file.unlink()


def _needless_work() -> dict[str, str]:
    """Settings that turn off what this database does not need. Each saves half a second."""
    settings = {}
    if _query("SELECT count(*) FROM automation") == 0:
        settings["PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED"] = "0"
    with suppress(FileNotFoundError):
        if (home() / _MADE).read_text() == _schema() != "":
            settings["PREFECT_API_DATABASE_MIGRATE_ON_START"] = "0"
    return settings


def _schema() -> str:
    """This Prefect's version and the database's revision, or nothing if that is not known."""
    revision = _query("SELECT version_num FROM alembic_version")
    return f"{version('prefect')} {revision}" if revision else ""


def _query(sql: str) -> object:
    """One value from Prefect's database, or None unless that is sure to be the default file."""
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH") or home() / "profiles.toml")
    configs = (profiles.expanduser(), Path("prefect.toml"), Path("pyproject.toml"), Path(".env"))
    if any(name.startswith("PREFECT_") and "DATABASE" in name for name in os.environ) or any(
        file.is_file() and b"database" in file.read_bytes().lower() for file in configs
    ):
        return None
    address = f"{(home() / 'prefect.db').absolute().as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        return (database.execute(sql).fetchone() or [None])[0]
    return None


def _answers(port: int) -> bool:
    """The socket listens already, so a request waits until the server is up or dead."""
    connection = HTTPConnection(HOST, port, timeout=_START_SECONDS)
    try:
        connection.request("GET", "/api/health")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()


def _follow_parent(parent: int) -> None:
    sys.stdin.buffer.read()
    # A parent that closed the pipe itself has asked for an orderly stop.
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def _serve(descriptor: int, full: bool) -> None:
    threading.Thread(target=_follow_parent, args=[os.getppid()], daemon=True).start()
    # Starting makes millions of objects that all stay; collecting among them is time lost.
    gc.disable()
    import uvicorn

    from graphmill.flows.server_app import application

    app = application(full)
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])
    # The database is closed, and the caller would wait while Python took its objects apart.
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), bool(int(sys.argv[2])))
