import subprocess
import sys

import pyarrow as pa
import pytest

from graphmill.storage.cleanup import collect
from graphmill.storage.leases import Lease
from graphmill.storage.runs import Run, Runs
from graphmill.storage.scratch import Scratch
from graphmill.storage.store import Store


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "store")


def publish(store, key):
    draft = store.draft("mine", key)
    draft.write("counts", pa.table({"count": [1]}))
    return store.publish(draft, {"metrics": {}})


def record(store, day, stage, state="completed", **fields):
    when = f"2020-01-{day:02d}T00:00:00+00:00"
    run = Run("pipeline", {}, state=state, started=when, stages={"mine": stage}, **fields)
    Runs(store).save(run)
    return run


def finished(output):
    return {"state": "completed", "key": output.key, "attempt": output.folder.name}


def gc(store, keep, days=0, dry_run=False):
    return collect(store, ["mine"], keep, days, dry_run)


def test_only_what_the_kept_runs_need_stays(store):
    old = record(store, 1, finished(publish(store, "old")))
    record(store, 2, finished(used := publish(store, "new")))
    superseded, current = publish(store, "new"), publish(store, "new")
    publish(store, "stray")
    before = store.root.files()

    foreseen = gc(store, keep=1, dry_run=True)
    assert store.root.files() == before
    assert gc(store, keep=1) == foreseen

    assert foreseen.runs == [old.id]
    assert (store.root / "mine").children() == ["new"]
    assert store.find("mine", "new") == current
    assert used.folder.exists()
    assert not superseded.folder.exists()


def test_recent_outputs_stay_without_a_run(store):
    publish(store, "stray")
    assert gc(store, keep=0, days=1).folders == {}


def test_a_kept_unfinished_run_keeps_its_checkpoints(store):
    for key in ("mine", "nobody's"):
        store.checkpoints("mine", key).put("chunk", b"1")
    record(store, 1, {"state": "running", "key": "mine"}, state="crashed")
    gc(store, keep=1)
    assert store.checkpoints("mine", "mine").get("chunk") == b"1"
    assert store.checkpoints("mine", "nobody's").get("chunk") is None


def test_a_running_process_loses_nothing(store):
    publish(store, "read")
    draft = store.draft("mine", "written")
    draft.attach("half", b"1")
    with Lease(store) as lease:
        lease.claim("mine", "read")
        lease.claim("mine", "written")
        run = record(store, 1, {"state": "running"}, state="running", lease=lease.name)
        garbage = gc(store, keep=0)
        assert (garbage.runs, garbage.folders) == ([], {})
    assert Runs(store).state(run) == "crashed"
    assert len(gc(store, keep=0).folders) == 2


def test_a_kept_run_keeps_its_copied_input(store):
    for name in ("used", "unused"):
        (store.root / "inputs" / name / "edges.parquet").replace(b"1")
    files = {"load": {"graph": [f"{store.root}/inputs/used/edges.parquet"]}}
    record(store, 1, {"state": "skipped"}, files=files)
    gc(store, keep=1)
    assert (store.root / "inputs").children() == ["used"]


def test_scratch_goes_at_any_age_once_its_stage_has_stopped(store):
    killed, output = Scratch.of(store.draft("mine", "killed")), publish(store, "done")
    # A cancelled piece of work may write after its stage has published.
    late = Scratch.of(output)
    for scratch in (killed, late):
        scratch.attach("piece", b"123")
    record(store, 1, finished(output))
    with Lease(store) as lease:
        lease.claim("mine", "killed")
        lease.claim("mine", "done")
        assert gc(store, keep=1, days=7).folders == {}

    foreseen = gc(store, keep=1, days=7, dry_run=True)
    assert list(foreseen.folders.values()) == [3, 3]
    assert killed.folder.exists()
    assert gc(store, keep=1, days=7) == foreseen
    assert not killed.folder.exists()
    assert not late.folder.exists()
    assert store.find("mine", "done") == output


def test_a_store_that_cannot_be_written_is_named(tmp_path):
    # Root may write anywhere, so the child gives that up once it has imported everything.
    program = """
import os, sys
from graphmill.storage.leases import Lease
from graphmill.storage.store import Store
lease = Lease(Store.open(sys.argv[1]))
os.chmod(sys.argv[1], 0o555)
if os.geteuid() == 0:
    os.seteuid(65534)
lease.__enter__()
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert f"InputError: store {tmp_path}: cannot be written: Permission denied" in done.stderr
