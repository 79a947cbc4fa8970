"""The events table, against the rows that were written."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.tasks.data.graph import StoredGraph

START = datetime(2026, 3, 1, tzinfo=UTC)
SINCE = START + timedelta(hours=10)
PAST_MEMORY = {"memory_limit": "1", "workers": 1}


def random_rows(name):
    """Few vertices and times, so that there are loops, repeats and ties."""
    rng = random.Random(3)
    return [
        (
            *(name(rng.randrange(25)) for _ in "ab"),
            START + timedelta(hours=rng.randrange(50)),
            rng.random(),
        )
        for _ in range(900)
    ]


def as_csv(rows):
    return "src,dst,at,weight\n" + "".join(f"{a},{b},{at},{w}\n" for a, b, at, w in rows)


def events_of(graph):
    rows = graph.result.table("events").to_pylist()
    return [(graph.ids[r["src"]], graph.ids[r["dst"]], r["time"], r["weight"]) for r in rows]


@pytest.mark.parametrize("name", [int, "v{}".format])
@pytest.mark.parametrize("directed", [False, True])
def test_every_row_but_the_loops_is_kept_as_given(load, tiny_pieces, name, directed):
    rows = random_rows(name)
    graph = load.text(as_csv(rows), time="at", since=SINCE, directed=directed, duplicates="sum")
    assert events_of(graph) == [row for row in rows if row[0] != row[1] and row[2] >= SINCE]
    assert graph.result.table("events").schema == pa.schema(
        {"src": "int32", "dst": "int32", "time": pa.timestamp("us", "UTC"), "weight": "float64"}
    )


def test_equal_ids_on_two_sides_are_no_loop(load):
    rows = random_rows(int)
    graph = load.text(as_csv(rows), time="at", bipartite=True)
    assert events_of(graph) == [(("src", a), ("dst", b), at, w) for a, b, at, w in rows]


def test_times_change_no_other_table(load):
    text = as_csv(random_rows(int))
    plain, timed = load.text(text, src="src", dst="dst"), load.text(text, time="at")
    assert not StoredGraph.of(plain.result.output).has_events
    assert timed.checksums == plain.checksums | {"events": timed.checksums["events"]}


@pytest.mark.parametrize("cluster", [{}, PAST_MEMORY])
def test_loops_alone_give_an_empty_table(load, cluster):
    table = load.text("src,dst,at\na,a,2026-03-01\n", time="at", cluster=cluster).result.table
    assert table("events").to_pydict() == {"src": [], "dst": [], "time": []}


def test_the_bytes_are_the_same_however_the_work_is_split(load, tiny_pieces, tmp_path, scheduler):
    rows, options = random_rows("v{}".format), {"time": "at", "since": SINCE}
    table = pa.table(list(zip(*rows, strict=True)), names=["src", "dst", "at", "weight"])
    pq.write_table(table, file := tmp_path / "rows.parquet", row_group_size=70)
    wanted = load.text(as_csv(rows), cluster={"threads": 1}, **options)
    assert len(wanted.result.output.parts("events")) > 1
    for cluster in ({"threads": 3}, PAST_MEMORY, {"memory_limit": "1", "scheduler": scheduler}):
        assert load(file, cluster, **options).checksums == wanted.checksums


@pytest.mark.parametrize("duplicates", ["sum", "count"])
def test_stages_get_events_in_time_order(load, tiny_pieces, duplicates):
    rows = random_rows(int)
    loaded = load.text(as_csv(rows), time="at", duplicates=duplicates)
    graph = StoredGraph.of(loaded.result.output)
    events = graph.events(weights=True)
    src, dst, times, weights = zip(
        *sorted((row for row in rows if row[0] != row[1]), key=lambda row: row[2]), strict=True
    )
    assert [loaded.ids[index] for index in events.src] == list(src)
    assert [loaded.ids[index] for index in events.dst] == list(dst)
    assert events.time.tolist() == [time.timestamp() * 10**6 for time in times]
    if duplicates == "sum":
        assert events.weight.tolist() == list(weights)
    else:
        assert events.weight is None
    assert graph.events().weight is None


def test_output_holds_the_events(load, run_stage, tiny_pieces, tmp_path):
    file = load.write(as_csv(random_rows(int)))
    result = run_stage("load", file, load={"time": "at"}, output=tmp_path / "out", csv=True)
    assert pq.read_table(tmp_path / "out/events.parquet") == result.table("events")
    lines = (tmp_path / "out/events.csv").read_text().splitlines()
    assert len(lines) == len(result.table("events")) + 1
