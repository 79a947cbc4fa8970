"""A load from the parse cache gives what a load into an empty store gives."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from graphmill.storage import sources
from graphmill.storage.cleanup import collect
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import Store
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.stages.load import parse_cache, reading
from tests.tasks.stages.load.support import Loaded
from tests.tasks.stages.load.test_remote import bucket, files  # noqa: F401

PAST_MEMORY = {"memory_limit": "1", "workers": 1}
HEADER = "src,dst,weight,at\n"


class Recorder(Listener):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


def write_day(folder, day, name="v{}".format):
    rng = random.Random(day)
    rows = (
        f"{name(rng.randrange(30))},{name(rng.randrange(30))},{rng.random()},"
        f"2026-03-{day:02d}T{rng.randrange(24):02d}:00\n"
        for _ in range(120)
    )
    (file := folder / f"date=2026-03-{day:02d}" / "part.csv").parent.mkdir(parents=True)
    file.write_text(HEADER + "".join(rows))
    return file


@pytest.fixture
def days(tmp_path):
    for day in (1, 2, 3):
        write_day(tmp_path / "days", day)
    return tmp_path / "days"


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "store")


@pytest.fixture
def parse(run_stage, tmp_path, monkeypatch):
    """Gives `parsed_files`, once the load has been compared with one into an empty store."""
    numbers, parses, encode = count(), [], reading.encode_chunks
    monkeypatch.setattr(reading, "encode_chunks", lambda *args: parses.append(1) or encode(*args))

    def run(graph, how=None, **options):
        options, empty = {"time": "at"} | options, tmp_path / f"empty-{next(numbers)}"
        cold = Loaded(run_stage("load", str(graph), load=options, store=empty))
        parses.clear()
        warm = Loaded(run_stage("load", str(graph), load=options, **how or {}))
        parsed = warm.metrics["parsed_files"]
        assert not warm.result.cached
        assert (warm.checksums, warm.warnings) == (cold.checksums, cold.warnings)
        assert warm.metrics == cold.metrics | {"parsed_files": parsed}
        assert bool(parses) == bool(parsed)
        return parsed

    return run


@pytest.mark.parametrize("cluster", [{}, PAST_MEMORY])
@pytest.mark.parametrize("bipartite", [False, True])
def test_only_what_is_new_is_parsed(parse, days, tiny_pieces, cluster, bipartite):
    def parsed(**options):
        return parse(days, {"cluster": cluster}, bipartite=bipartite, **options)

    assert parsed(since="2026-03-01T12:00") == 3
    write_day(days, 4, int)
    assert parsed(since="2026-03-02T07:00") == 1
    assert parsed(since="2026-03-01T03:00", until="2026-03-04T09:00") == 0
    assert parsed(since="2026-03-04", duplicates="min") == 0
    with (days / "date=2026-03-02/part.csv").open("a") as file:
        file.write("late,v1,2,2026-03-02T23:59\n")
    assert parsed() == 1


def test_workers_and_threads_share_entries(parse, run_stage, days, scheduler):
    cluster = {"memory_limit": "1", "scheduler": scheduler}
    run_stage("load", days, load={"time": "at"}, cluster=cluster)
    assert parse(days, duplicates="sum") == 0
    assert parse(days, {"cluster": cluster}, since="2026-03-02T07:00") == 0


def test_a_setting_that_decides_parsing_parses_again(parse, days):
    assert parse(days) == 3
    assert parse(days, src="dst", dst="src") == 3
    assert parse(days, duplicates="count") == 3
    assert parse(days, bipartite=True) == 3
    assert parse(days, time="date", src="src", dst="dst") == 3


def test_a_moved_file_is_not_parsed_and_warnings_name_it(parse, load, run_stage):
    first = load.write("# Nodes: 3 Edges: 5\n1 2\n2 3\n", "monday.txt")
    assert parse(first, time=None) == 1
    moved = shutil.move(first, first.with_name("tuesday.txt"))
    assert parse(moved, time=None) == 0
    assert "tuesday.txt, line 1: the header promises" in run_stage("load", moved).warnings[0]


def test_an_error_names_its_line_from_the_cache_too(parse, load, run_stage):
    edges = load.write(HEADER + "a,z,1,2026-03-01\na,b,1,2026-03-02\nb,z,1,2026-03-03\n")
    assert parse(edges) == 1
    options = {"time": "at", "since": "2026-03-02", "nodes": load.write("id,x\na,1\nb,2\n")}
    with pytest.raises(InputError, match="line 4: the vertex 'z' has no row"):
        run_stage("load", edges, load=options)


@pytest.mark.parametrize("cluster", [{}, PAST_MEMORY])
def test_rows_outside_the_window_decide_nothing(run_stage, load, store, cluster):
    def loaded(file, since):
        return Loaded(run_stage("load", file, load={"time": "at", "since": since}, cluster=cluster))

    inside = "10,9,1,2026-03-02\n9,2,1,2026-03-02\n"
    broken = load.write(HEADER + "1,2,oops,2026-03-01\n" + inside)
    assert loaded(broken, "2026-03-02").edges == {(9, 10): 1, (2, 9): 1}
    with pytest.raises(InputError, match="line 2: the weight 'oops'"):
        loaded(broken, "2026-03-01")
    assert not (store.root / "parsed").files()
    named = load.write(HEADER + "x,2,1,2026-03-01\n" + inside)
    assert loaded(named, "2026-03-01").ids == ["10", "2", "9", "x"]
    assert loaded(named, "2026-03-02").edges == {(9, 10): 1, (2, 9): 1}


def test_a_small_window_of_a_long_file_skips_row_groups(parse, tmp_path, monkeypatch):
    times = pa.array(range(0, 100 * 86400, 8640), pa.timestamp("s"))
    table = pa.table({"src": range(1000), "dst": range(1, 1001), "at": times})
    pq.write_table(table, file := tmp_path / "years.parquet", row_group_size=50)
    monkeypatch.setattr(parse_cache, "MOST_EXTRA_BYTES", 0)
    assert [parse(file, since=f"1970-04-0{day}") for day in (1, 2)] == [1, 1]
    assert [parse(file, since=f"1970-01-1{day}") for day in (1, 2)] == [1, 0]


@pytest.mark.parametrize("damage", ["flip", "truncate", "remove", "manifest"])
def test_a_damaged_entry_is_rebuilt(parse, days, tmp_path, damage):
    parse(days)
    file = next((tmp_path / "store/parsed").glob("*/*/*.arrow"))
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    if damage == "remove":
        file.unlink()
    elif damage == "manifest":
        (file.parents[1] / "manifest.json").write_text("{")
    else:
        file.write_bytes(content if damage == "flip" else content[:100])
    assert parse(days, {"listener": (heard := Recorder())}, duplicates="sum") == 1
    assert "part.csv is damaged, and will be rebuilt" in heard.warnings[0]
    assert parse(days, duplicates="min") == 0


def test_force_parses_again(parse, days):
    assert [parse(days, {"force": force}) for force in (False, True)] == [3, 3]
    assert parse(days, {"force": True}, since="2026-03-02") == 2


def test_a_file_that_changes_while_it_is_parsed_leaves_no_entry(run_stage, load, monkeypatch):
    file, encode = load.write("1 2\n"), reading.encode_chunks

    def overwrite(*arguments):
        monkeypatch.setattr(reading, "encode_chunks", encode)
        file.write_text("3 4\n")
        return encode(*arguments)

    monkeypatch.setattr(sources, "SETTLING_SECONDS", 0.01)
    monkeypatch.setattr(reading, "encode_chunks", overwrite)
    assert Loaded(run_stage("load", file)).ids == [3, 4]
    file.write_text("1 2\n")
    assert Loaded(run_stage("load", file)).ids == [1, 2]


def test_loads_share_a_store(parse, run_stage, days):
    def checksums(_):
        return Loaded(run_stage("load", days, load={"time": "at"})).checksums

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(checksums, range(3))
    assert others == [first, first]
    assert parse(days, duplicates="sum") == 0


def test_gc_keeps_the_entries_of_kept_runs_only(parse, run_stage, days, store):
    run_stage("load", days, load={"time": "at"})
    kept = run_stage("load", days, load={"time": "at", "since": "2026-03-02"}).output
    stage = {"state": "completed", "key": kept.key, "attempt": kept.folder.name}
    Runs(store).save(Run("pipeline", {}, state="completed", stages={"load": stage}))

    assert collect(store, ["load"], keep=0, days=1, dry_run=False).folders == {}
    foreseen = collect(store, ["load"], keep=1, days=0, dry_run=True)
    assert collect(store, ["load"], keep=1, days=0, dry_run=False) == foreseen
    assert len((store.root / "parsed").children()) == 2
    assert parse(days) == 1
    collect(store, ["load"], keep=0, days=0, dry_run=False)
    assert (store.root / "parsed").children() == []


def test_gc_spares_what_a_running_load_reads_and_writes(parse, run_stage, days, store, monkeypatch):
    parse(days)
    write_day(days, 4)
    read = reading.ChunkReader.read

    def read_beside_gc(*arguments, **keywords):
        result = read(*arguments, **keywords)
        collect(store, ["load"], keep=0, days=0, dry_run=False)
        return result

    with monkeypatch.context() as patch:
        patch.setattr(reading.ChunkReader, "read", read_beside_gc)
        warm = run_stage("load", days, load={"time": "at"}, cluster=PAST_MEMORY)
    assert warm.metrics["parsed_files"] == 1
    assert parse(days, duplicates="sum") == 0


def test_on_object_storage(parse, days, bucket):  # noqa: F811
    how = {"store": f"{bucket}/store"}
    assert parse(days, how, until="2026-03-03") == 2
    assert parse(days, how | {"cluster": PAST_MEMORY}, since="2026-03-01T12:00") == 1
    collect(store := Store.open(how["store"]), ["load"], keep=0, days=0, dry_run=False)
    assert not (store.root / "parsed").files()
