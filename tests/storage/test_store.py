import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location
from graphmill.storage.sources import identify
from graphmill.storage.store import FORMAT, DamagedOutput, Store


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "store")


def publish(store, values):
    draft = store.draft("mine", "k")
    draft.write("whole", pa.table({"x": values}))
    for part, value in enumerate(values):
        draft.write("split", pa.table({"x": [value]}), part)
    return store.publish(draft, {"metrics": {"model": draft.attach("model.bin", b"weights")}})


def test_a_draft_is_invisible_until_published(store):
    store.draft("mine", "k").write("whole", pa.table({"x": [1]}))
    assert store.find("mine", "k") is None


def test_tables_open_without_graphmill(store):
    publish(store, list(range(12)))
    for place in store.find("mine", "k").tables.values():
        assert pq.read_table(place.url)["x"].to_pylist() == list(range(12))


def test_publishing_again_leaves_the_earlier_files_for_their_readers(store):
    first = publish(store, [1])
    publish(store, [2])
    assert first.read("whole")["x"].to_pylist() == [1]
    assert store.find("mine", "k").read("whole")["x"].to_pylist() == [2]


def test_a_store_can_be_moved(store, tmp_path):
    publish(store, [1])
    shutil.move(store.root.url, tmp_path / "moved")
    output = Store.open(tmp_path / "moved").find("mine", "k")
    assert Location(output.metrics["model"]).read() == b"weights"


@pytest.mark.parametrize("damage", ["removed", "truncated", "flipped", "manifest"])
def test_damage_is_noticed_and_named(store, damage):
    output = publish(store, [1, 2])
    path = output.parts("split")[1].url
    content = Location(path).read()
    if damage == "removed":
        os.remove(path)
    elif damage == "manifest":
        path = f"{output.folder.parent}/manifest.json"
        os.truncate(path, 20)
    else:
        Location(path).replace(content[:-9] if damage == "truncated" else b"X" + content[1:])
    with pytest.raises(DamagedOutput, match=path):
        store.find("mine", "k")


def test_a_damaged_checkpoint_reads_as_missing(store):
    kept = store.checkpoints("mine", "k")
    kept.put("chunk", b"12345")
    assert (kept.names(), kept.get("chunk")) == (["chunk"], b"12345")
    os.truncate(f"{kept.folder}/chunk", 35)
    assert kept.get("chunk") is None


def test_a_later_format_is_refused_and_left_alone(store):
    marker = store.root / "store.json"
    marker.write_json({"format": FORMAT + 1})
    with pytest.raises(InputError, match="upgrade graphmill"):
        Store.open(store.root.url)
    assert marker.read_json() == {"format": FORMAT + 1}


def test_a_file_cannot_be_a_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be a store"):
        Store.open(tmp_path / "file")


def test_a_checksum_is_remembered_until_the_file_changes(store, tmp_path, monkeypatch):
    monkeypatch.setattr("graphmill.storage.sources.SETTLING_SECONDS", 0)
    path = tmp_path / "edges.txt"
    path.write_text("1 2\n")
    os.utime(path, (1e9, 1e9))
    true = identify(str(path), store).checksum
    (memo,) = (tmp_path / "store" / "sources").iterdir()
    memo.write_text(json.dumps(json.loads(memo.read_text()) | {"sha256": "remembered"}))
    assert identify(str(path), store).checksum == "remembered"

    # The same size and modification time, as `cp -p` or rsync would leave.
    (tmp_path / "new").write_text("1 3\n")
    os.utime(tmp_path / "new", (1e9, 1e9))
    os.replace(tmp_path / "new", path)
    assert identify(str(path), store).checksum not in (true, "remembered")
