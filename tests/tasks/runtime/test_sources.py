"""Inputs that change, or cannot be read, while a stage reads them."""

import gzip
import io
import socket
import struct
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from graphmill.configs.errors import InputError
from graphmill.storage.faults import ReadInterrupted, is_transient
from graphmill.storage.leases import Lease
from graphmill.storage.sources import SourceChanged, copy_into, identify
from graphmill.storage.store import Store
from graphmill.tasks.runtime import runner, source_checks
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.settings import read_settings

TRIANGLE, PATH = "1 2\n2 3\n3 1\n", "1 2\n2 3\n3 4\n"


class Heard(Listener):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


@pytest.fixture
def after_hashing(monkeypatch):
    """Runs the next of its actions each time that a stage has its key, and has read nothing."""
    actions, claim = {}, Lease.claim

    def claim_then_act(lease, stage, key):
        claim(lease, stage, key)
        if actions.get(stage):
            actions[stage].pop(0)()

    monkeypatch.setattr(Lease, "claim", claim_then_act)
    monkeypatch.setattr(source_checks.time, "sleep", lambda _: None)
    return actions


def triangles(run_stage, file, **options):
    mined = run_stage("mine", file, mine={"patterns": ["triangle"]}, **options)
    return mined.metrics["counts"]["triangle"]


@pytest.mark.parametrize("replacement", [PATH, "1 2\n3"], ids=["whole", "cut short"])
def test_a_replaced_input_is_never_stored_under_the_old_checksum(
    tmp_path, run_stage, after_hashing, replacement
):
    file, heard = tmp_path / "g.txt", Heard()
    file.write_text(TRIANGLE)
    after_hashing["load"] = [
        lambda: file.write_text(replacement),
        lambda: file.write_text(PATH * 2),
    ]
    assert triangles(run_stage, file, listener=heard) == 0
    assert "g.txt changed while it was read" in heard.warnings[0]
    file.write_text(TRIANGLE)
    assert triangles(run_stage, file) == 1


def test_an_input_that_keeps_growing_is_refused(tmp_path, run_stage, after_hashing):
    file = tmp_path / "g.txt"
    file.write_text(TRIANGLE)
    after_hashing["load"] = [lambda: file.write_text(file.read_text() + "3 4\n")] * 3
    with pytest.raises(InputError, match=r"g\.txt: changed .* still being written"):
        run_stage("load", file)
    assert not list((tmp_path / "store" / "load").glob("*/manifest.json"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a file's writers")
def test_an_input_that_is_open_for_writing_is_pointed_out(tmp_path, run_stage, after_hashing):
    heard = Heard()
    with open(tmp_path / "g.txt", "w") as file:
        print(TRIANGLE, file=file, flush=True)
        run_stage("load", file.name, listener=heard)
    run_stage("load", file.name, listener=heard, force=True)
    assert heard.warnings == [f"{file.name}: is open for writing, and may be incomplete"]


def test_a_copy_for_workers_is_of_the_file_that_was_hashed(tmp_path):
    file, store = tmp_path / "g.txt", Store.open(tmp_path / "store")
    file.write_text(TRIANGLE)
    source = identify(str(file), store)
    file.write_text(PATH)
    with pytest.raises(SourceChanged):
        copy_into(store, source)
    file.write_text(TRIANGLE)
    assert copy_into(store, source).file.read().decode() == TRIANGLE


def test_a_replaced_hardware_file_is_read_again(tmp_path, run_stage, after_hashing):
    file = tmp_path / "times.csv"

    def measured(microseconds):
        file.write_text(f"bytes,time_us\n1024,{microseconds}\n2048,{microseconds}\n")

    def seconds():
        timed = run_stage("allreduce", allreduce={"calibrate": str(file), "bytes": ["1024"]})
        (row,) = (r for r in timed.table("times").to_pylist() if r["algorithm"] == "calibrated")
        return row["seconds"]

    measured(10)
    after_hashing["allreduce"] = [lambda: measured(500)]
    assert seconds() == pytest.approx(500e-6)
    measured(10)
    assert seconds() == pytest.approx(10e-6)


class Flaky(MemoryFileSystem):
    """A file system whose connection is reset once a file has been opened `sound` times."""

    protocol, sound = "flaky", 0

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def _open(self, path, mode="rb", **options):
        if mode != "rb":
            return super()._open(path, mode, **options)
        Flaky.sound -= 1
        return (Reset if Flaky.sound == -1 else io.BytesIO)(self.cat_file(path))


class Reset(io.BytesIO):
    def read(self, *_):
        raise ConnectionResetError("Connection reset by peer")


@pytest.mark.parametrize("name", ["g.txt", "g.txt.gz", "g.parquet"])
def test_a_reset_at_any_reading_is_worth_a_retry_and_is_no_damage(tmp_path, name):
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    content = {"g.txt": TRIANGLE.encode(), "g.txt.gz": gzip.compress(TRIANGLE.encode())}.get(name)
    if content is None:
        pq.write_table(pa.table({"src": [1, 2, 3], "dst": [2, 3, 1]}), sink := io.BytesIO())
        content = sink.getvalue()
    Flaky().pipe_file(f"/{name}", content)
    for sound in range(20):
        Flaky.sound = sound
        values = {"store": tmp_path / str(sound), "load": {"graph": f"flaky://{name}"}}
        try:
            loaded = runner.run_stage("load", read_settings(None, values), Listener())
            break
        except ReadInterrupted as error:
            caught = error
        assert is_transient(caught)
        assert str(caught).startswith(f"flaky://{name}: reading was interrupted")
    assert sound > 2
    assert loaded.metrics["edges"] == 3


@contextmanager
def failing_server(fail):
    class Handler(BaseHTTPRequestHandler):
        do_GET = do_HEAD = fail

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/g.txt.gz"
        server.shutdown()


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.connection.close()


def cut_short(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", "1000")
    handler.end_headers()
    handler.wfile.write(b"" if handler.command == "HEAD" else b"\x1f\x8b")


@pytest.mark.parametrize("fail", [reset, cut_short, lambda handler: handler.send_error(503)])
def test_a_web_server_that_fails_is_not_a_missing_or_damaged_file(run_stage, fail):
    with failing_server(fail) as url, pytest.raises(ReadInterrupted, match=url):
        run_stage("load", url)
