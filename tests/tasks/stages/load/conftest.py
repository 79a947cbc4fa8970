import pytest

from graphmill.storage.readers.tables import parquet
from graphmill.storage.readers.text import file as text
from graphmill.tasks.stages.load import shuffle, tables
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
    monkeypatch.setattr(shuffle, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(shuffle, "RANGE_EDGES", 256)
    monkeypatch.setattr(shuffle, "SAMPLE_STEP", 8)
    monkeypatch.setattr(tables, "PART_EDGES", 300)
