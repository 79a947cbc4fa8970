"""Time windows, against plain comparisons of Python's own datetimes."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError

START = datetime(2026, 3, 1, tzinfo=UTC)
TIMES = [START + timedelta(hours=6 * step) for step in range(40)]
WINDOW = {"time": "at", "since": "2026-03-03", "until": "2026-03-06T01:00+01:00"}
INSIDE = {(f"c{step}", "shop") for step in range(8, 20)}
TOKYO = timezone(timedelta(hours=9))
SECONDS = [int(time.timestamp()) for time in TIMES]
COLUMNS = {
    "timestamps": pa.array(TIMES, pa.timestamp("ns", "Asia/Tokyo")),
    "naive timestamps": pa.array([time.replace(tzinfo=None) for time in TIMES], pa.timestamp("ms")),
    "dates": pa.array([time.date() for time in TIMES]),
    "compact dates": pa.array([int(f"{time:%Y%m%d}") for time in TIMES], pa.int32()),
    "seconds": pa.array(SECONDS, pa.int32()),
    "milliseconds": pa.array([each * 1000 for each in SECONDS]),
    "nanoseconds": pa.array([each * 10**9 for each in SECONDS], pa.uint64()),
    "fractions": pa.array([each + 0.25 for each in SECONDS]),
    "offsets": pa.array([time.astimezone(TOKYO).isoformat() for time in TIMES]),
    "mixed text": pa.array(
        format(time, ["%F %T UTC", "%Y/%m/%d %H:%M", "%FT%T.000000001Z", "%F"][step % 4])
        for step, time in enumerate(TIMES)
    ),
}


def payments(times, first=0):
    cards = [f"c{first + step}" for step in range(len(times))]
    return pa.table({"card": cards, "shop": ["shop"] * len(times), "at": times})


def write_days(root, folder, keep_times=True, first=START):
    for day in range(10):
        times = [first + timedelta(days=day, hours=hour) for hour in (0, 6, 12, 18)]
        (home := root / format(times[0], folder)).mkdir(parents=True)
        table = payments(times, 4 * day)
        pq.write_table(table if keep_times else table.drop_columns("at"), home / "0.parquet")
    return root


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_kind_of_time_gives_the_same_window(load, tmp_path, kind):
    pq.write_table(payments(COLUMNS[kind]), file := tmp_path / "p.parquet", row_group_size=7)
    assert set(load(file, **WINDOW).edges) == INSIDE
    if kind not in ("timestamps", "naive timestamps"):
        rows = [f"c{step},shop,{time}\n" for step, time in enumerate(COLUMNS[kind].to_pylist())]
        assert set(load.text("card,shop,at\n" + "".join(rows), **WINDOW).edges) == INSIDE


def test_the_third_column_is_no_weight_when_it_is_the_time(load):
    graph = load.text("1 2 10\n2 3 20\n3 4 30\n", time="3", since="20")
    assert graph.edges == {(2, 3): None, (3, 4): None}


@pytest.mark.parametrize(
    "folder", ["date=%F", "dt=%Y%m%d/region=eu", "year=%Y/month=%-m/day=%d", "at=%F"]
)
@pytest.mark.parametrize("limit", [None, "1"])
def test_partitions_outside_the_window_are_never_opened(load, tmp_path, folder, limit):
    root = write_days(tmp_path / "in", folder, keep_times=folder != "at=%F")
    for day in (1, 5):
        (root / format(START + timedelta(day), folder) / "0.parquet").write_bytes(b"PAR1\0\0cut")
    graph = load(root, {"memory_limit": limit, "workers": 1}, **WINDOW)
    assert (set(graph.edges), graph.metrics["files"], graph.warnings) == (INSIDE, 3, [])
    assert graph.metrics["window"]["oldest"] == "2026-03-03T00:00:00+00:00"
    with pytest.raises(InputError, match="truncated"):
        load(root, partition_key="none", **WINDOW)


def test_folders_that_disagree_with_their_rows_get_a_warning(load, tmp_path):
    root = write_days(tmp_path / "in", "date=%F", first=START.replace(tzinfo=TOKYO))
    assert "outside its folder's time" in load(root, **WINDOW).warnings[0]
    found = set(load(root, partition_key="none", **WINDOW).edges)
    assert found == {(f"c{step}", "shop") for step in range(10, 22)}


def test_a_file_moved_to_another_day_is_read_again(run_stage, tmp_path):
    root = write_days(tmp_path / "in", "at=%F", keep_times=False)
    run_stage("load", root, load={"time": "at"})
    (root / "at=2026-03-10").rename(root / "at=2026-04-01")
    newest = run_stage("load", root, load={"time": "at"}).metrics["window"]["newest"]
    assert newest.startswith("2026-04-01")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b,2026-01-01\nb,c,01/02/2026\n", {}, "line 3: the time '01/02/2026' could be day-"),
        ("a,b,2026-01-01\nb,c,2026-02-30\n", {}, "line 3: the time '2026-02-30' cannot be read"),
        ("a,b,2026-01-01\nb,c,\n", {}, "line 3: the time is empty"),
        ("a,b,2025-01-01\nb,,2026-01-01\n", {"since": "2026-01-01"}, "line 3: the target is empty"),
        ("a,b,2025-01-01\n", {"since": "2026-01-01"}, "holds no edge from 2026-01-01 00:00:00 UTC"),
        ("a,b,2025-01-01\n", {"time": "when"}, "--time 'when' is none of the columns"),
        ("a,b,2025-01-01\n", {"time": None, "since": "3d"}, "--since needs the edges' times"),
        ("a,b,2025-01-01\n", {"since": "3m"}, "cannot read '3m' as a time"),
        ("a,b,2025-01-01\n", {"since": "30"}, "write an age with its unit"),
        ("a,b,2025-01-01\n", {"partition_key": "dat"}, "'dat' is the key of none of its folders"),
        ("a,b,2025-01-01\n", {"since": "1d", "until": "2d"}, "the window is empty"),
        ("a,b,2025-01-01\nb,c,2999-01-01\n", {"max_age": "1d"}, "in the future"),
    ],
)
def test_refusals(load, content, options, message):
    with pytest.raises(InputError, match=message):
        load.text("src,dst,at\n" + content, **{"time": "at"} | options)


def test_a_late_feed_fails_even_when_its_output_is_in_the_store(run_stage, tmp_path):
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    root = write_days(tmp_path / "in", "date=%F", first=midnight - timedelta(13))

    def load(**options):
        return run_stage("load", root, load={"time": "at"} | options)

    assert not load().cached
    assert load(max_age="5d").cached
    with pytest.raises(
        InputError, match=r"stale: .* is [34]\.\d days old, and --max-age allows 36h"
    ):
        load(max_age="36h")
    with pytest.raises(InputError, match="has no partition from"):
        load(since="2d")
    with pytest.raises(InputError, match="stale"):
        load(until=midnight - timedelta(3), max_age="36h")
    assert load(since=timedelta(6), until=date.max).metrics["edges"] in range(7, 13)


@pytest.mark.parametrize("directed", [False, True])
def test_edge_counts_include_repeats_and_no_loops(load, directed):
    edges = ["ab", "ab", "ba", "bc", "cc", "ab"]
    graph = load.text("src,dst\n" + "".join(f"{a},{b}\n" for a, b in edges), directed=directed)
    leaving, entering = (Counter(e[end] for e in edges if e != "cc") for end in (0, 1))
    wanted = {"edge_count": leaving + entering}
    if directed:
        wanted = {"out_edge_count": leaving, "in_edge_count": entering}
    for name, counts in wanted.items():
        assert graph.column("edge_counts", name) == {vertex: counts[vertex] for vertex in "abc"}
