"""A real PostgreSQL server on 127.0.0.1. The `postgres` fixture gives a database of it."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

USER, PASSWORD = "mill", "s3cret-of-the-tests"


def _programs():
    """Debian keeps the server's programs off the PATH."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))]
    return next((Path(path).resolve().parent for path in found if path), None)


def execute(url, sql):
    """Run statements through psql, and give what they print."""
    command = [_programs() / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url]
    return subprocess.run(command, input=sql, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="session")
def postgres_server():
    """The server's URL, without a database."""
    if (programs := _programs()) is None:
        pytest.skip("PostgreSQL's server is not installed")
    # The server refuses to run as root, and another user cannot enter pytest's own folders.
    owner = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=owner, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        encoding = ["--encoding=UTF8", "--locale=C"]
        run("initdb", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-N", *encoding)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty database, with `PASSWORD` written in it."""
    url = f"{postgres_server}/postgres"
    # A database of its own would be hundreds of files for each test.
    execute(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url
