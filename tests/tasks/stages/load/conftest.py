import json

import pytest

from graphmill.storage import merging
from graphmill.storage.readers.tables import parquet
from graphmill.storage.readers.text import file as text
from graphmill.storage.store import Store
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.runtime.plan import Plan
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.runner import Runner
from graphmill.tasks.runtime.settings import read_settings
from graphmill.tasks.stages.load import STAGE, chunks, in_memory, shuffle, tables
from tests.tasks.stages.load.support import Loader


@pytest.fixture
def load(run_stage, tmp_path):
    return Loader(run_stage, tmp_path)


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Make small inputs span many blocks, pieces, chunks, ranges and parts."""
    monkeypatch.setattr(text, "BLOCK_BYTES", 700)
    monkeypatch.setattr(text, "PIECE_BYTES", 4000)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 500)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(in_memory, "RUN_ROWS", 100)
    monkeypatch.setattr(merging, "RANGE_ITEMS", 128)
    monkeypatch.setattr(merging, "SLICE_ITEMS", 8)
    monkeypatch.setattr(shuffle, "RANGE_EDGES", 256)
    monkeypatch.setattr(shuffle, "SAMPLE_STEP", 8)
    monkeypatch.setattr(tables, "PART_EDGES", 300)


@pytest.fixture
def resumed(tmp_path):
    """`resumed(options, change)` lists load's files as a run does, makes a change to the input,
    and loads with that list, as resume does."""

    def load(options, change):
        settings = read_settings(None, {"store": tmp_path / "store", "load": options})
        recorded = json.loads(json.dumps(STAGE.sources(settings)))
        change()
        store = Store.open(settings.store)
        with Cluster(settings.cluster, store.root) as cluster:
            runner = Runner(Plan(settings, "load"), store, cluster, lambda *_: None)
            return runner.run("load", Listener(), recorded)

    return load
