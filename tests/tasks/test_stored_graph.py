"""Reading part of a stored graph gives what slicing the whole gives."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import graphmill
from graphmill.storage.files import Location
from graphmill.storage.outputs import Draft
from graphmill.storage.scratch import Scratch, bucket_batches
from graphmill.storage.store import Store
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.stages.load import tables

RELEASED = Path(__file__).parents[1] / "compatibility" / "store-1"


@pytest.fixture(params=["integers", "text", "bipartite", "released"])
def graph(request, tmp_path, monkeypatch):
    if request.param == "released":
        store = Store.open(RELEASED, create=False)
        return StoredGraph.of(store.peek("load", (store.root / "load").children()[0]))
    monkeypatch.setattr(tables, "PART_EDGES", 70)
    ends = np.random.default_rng(0).integers(-20, 60, (2, 400)) * 3
    src, dst = ends.tolist() if request.param != "text" else np.char.add("v", ends.astype(str))
    edges = pa.table({"src": src, "dst": dst})
    loaded = graphmill.load(edges, bipartite=request.param == "bipartite", store=tmp_path)
    return StoredGraph.of(loaded.output)


def test_a_range_of_vertices_equals_a_slice_of_the_whole(graph):
    ids, edges, n = graph.ids(), graph.read("edges"), graph.vertices
    src, dst = edges["src"].to_numpy(), edges["dst"].to_numpy()
    for some in (range(n), range(3, n // 2), range(n // 3, n), range(5, 5)):
        cut = slice(some.start, some.stop)
        assert graph.ids(some).equals(ids[cut])
        found = [end for (batch,) in graph.edge_batches(["dst"], sources=some) for end in batch]
        assert found == dst[(src >= some.start) & (src < some.stop)].tolist()
        counts = [np.bincount(end, minlength=n)[cut].tolist() for end in (src, dst)]
        assert graph.degrees_by_end(some).tolist() == counts
        if graph.bipartite:
            sides = ids["side"].to_pylist()[cut]
            assert graph.on_sides(["dst"], some).tolist() == [side == "dst" for side in sides]
        if graph.metrics["features"]:
            whole = graph.read("features")["features"].to_pylist()
            assert graph.node_features(some).tolist() == whole[cut]


def test_a_few_vertices_are_found_by_index_and_by_id(graph):
    ids, chosen = graph.ids(), [graph.vertices - 1, 0, 7, 7]
    assert graph.ids_at(chosen).equals(ids.take(chosen))
    assert graph.ids_at([]).equals(ids[:0])
    names = [str(each) for each in ids["id"].to_pylist()]
    for name in [names[0], names[7], names[-1], "0" + names[7], "nobody", "9" * 19]:
        assert graph.indices_of(name) == [at for at, each in enumerate(names) if each == name]


def test_rows_are_read_across_parts_and_row_groups(tmp_path):
    draft = Draft(Location.of(tmp_path))
    whole = pa.table({"a": range(100), "b": [f"row {at}" for at in range(100)]})
    for part, (start, stop) in enumerate([(0, 0), (0, 45), (45, 45), (45, 100)]):
        draft.write("t", whole[start:stop], part, row_group_size=10)
    table = draft.table("t")
    assert len(table) == 100
    for start, stop in [(0, 100), (9, 11), (44, 46), (99, 100), (50, 50), (95, 200)]:
        assert table.read(range(start, stop), ["b", "a"]).equals(whole[start:stop].select([1, 0]))
    batches = list(table.batches(range(13, 77), size=4))
    assert max(map(len, batches)) == 4
    assert pa.Table.from_batches(batches).equals(whole[13:77])
    assert table.take([99, 3, 45, 3]).equals(whole.take([99, 3, 45, 3]))


def test_a_shuffle_keeps_the_order_within_each_bucket(tmp_path):
    scratch = Scratch(Location.of(tmp_path))
    whole = pa.table({"a": range(60), "b": [str(at) for at in range(60)]})
    spills = [
        scratch.spill(f"s/{at}", whole[at : at + 20], np.arange(at, at + 20) % 3 * 2, 6)
        for at in (0, 20, 40)
    ]
    for bucket in range(6):
        found = [row for batch in bucket_batches(spills, bucket) for row in batch.to_pylist()]
        assert found == [row for row in whole.to_pylist() if row["a"] % 3 * 2 == bucket]
    assert len(spills[0].bucket(1)) == 0
