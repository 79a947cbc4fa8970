"""Queries against real SQLite and PostgreSQL databases."""

import random
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from graphmill.configs.addresses import masked
from graphmill.configs.errors import InputError
from graphmill.storage.databases import sqlite
from graphmill.storage.faults import ReadInterrupted
from graphmill.tasks.runtime.settings import read_settings
from tests.support.postgres import PASSWORD, execute
from tests.tasks.stages.load import writers
from tests.tasks.stages.load.support import simple_graph

PAYMENTS = """
CREATE TABLE pay (src bigint, dst bigint, weight numeric(9, 2));
INSERT INTO pay VALUES (1, 2, 1.5), (2, 3, 2), (3, 1, 10.25);
CREATE TABLE cards (id bigint, label text, age numeric);
INSERT INTO cards VALUES (1, 'fraud', 30), (2, NULL, 41.5), (3, 'fine', 7), (9, 'fine', 1);
"""
EDGES = "SELECT * FROM pay"
TRIANGLE = {(1, 2): 1.5, (2, 3): 2.0, (1, 3): 10.25}


def in_sqlite(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        path = tmp_path / "pay #1.db"
        found = SimpleNamespace(url=f"sqlite:///{path}", run=lambda sql: in_sqlite(path, sql))
    else:
        url = request.getfixturevalue("postgres")
        found = SimpleNamespace(url=url, run=lambda sql: execute(url, sql))
    found.run(PAYMENTS)
    return found


def test_edges_and_nodes(load, database):
    graph = load(database.url, query=f"{EDGES};\n-- all\n", nodes_query="SELECT * FROM cards -- x")
    assert (graph.edges, graph.metrics["format"]) == (TRIANGLE, "sql")
    assert graph.column("labels", "label") == {1: "fraud", 2: None, 3: "fine", 9: "fine"}
    assert graph.column("features", "features") == {1: [30], 2: [41.5], 3: [7], 9: [1]}


def test_a_node_table_beside_a_file(load, database):
    query = "SELECT id, label FROM cards"
    graph = load(load.write("1 2\n"), nodes=database.url, nodes_query=query)
    assert graph.metrics["labelled"] == 3


def test_round_trip(load, database):
    for seed in range(5):
        rng = random.Random(seed)
        ids = writers.INTEGERS if seed % 2 else ["007", "7", "é", "O'Neil", "a b", "1e3", "🙂"]
        edges = writers.random_edges(rng, ids)
        kind = "bigint" if seed % 2 else "text"
        rows = ", ".join(
            "({})".format(", ".join("'{}'".format(str(cell).replace("'", "''")) for cell in row))
            for row in ((at, *edge) for at, edge in enumerate(edges))
        )
        database.run(
            f"CREATE TABLE t{seed} (n int, src {kind}, dst {kind}, weight double precision);"
            f"INSERT INTO t{seed} VALUES {rows};"
        )
        graph = load(database.url, query=f"SELECT src, dst, weight FROM t{seed} ORDER BY n")
        assert graph.edges == pytest.approx(simple_graph(edges, False), rel=1e-14, abs=0)


def test_only_an_unchanged_result_is_reused(run_stage, database):
    def run():
        return run_stage("load", database.url, load={"query": EDGES})

    assert (run().cached, run().cached) == (False, True)
    database.run("UPDATE pay SET dst = 4 WHERE src = 3")
    assert (run().cached, run().metrics["vertices"]) == (False, 4)


def test_resume_reads_the_first_result(resumed, database):
    options = {"graph": database.url, "query": EDGES}
    assert resumed(options, lambda: database.run("DROP TABLE pay")).metrics["edges"] == 3


@pytest.mark.parametrize(
    "query",
    ["DELETE FROM pay", "DELETE FROM pay RETURNING *", "DROP TABLE pay", "COMMIT; DELETE FROM pay"],
)
def test_queries_only_read(load, database, query):
    with pytest.raises(InputError, match="--query"):
        load(database.url, query=query)
    assert load(database.url, query=EDGES).edges == TRIANGLE


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "is a database, so say what to read: --query"),
        ({"query": "SELECT * FROM nowhere"}, "--query: .*nowhere"),
        ({"query": f"{EDGES} WHERE src = 0"}, "the result is empty"),
        ({"query": "SELECT src, dst, src FROM pay"}, "two columns are called 'src'"),
        ({"query": "SELECT src, nullif(dst, 3) AS dst FROM pay"}, "--query, row 2"),
    ],
)
def test_refusals(load, database, options, words):
    with pytest.raises(InputError, match=words) as refusal:
        load(database.url, **options)
    assert PASSWORD not in str(refusal.value)


def test_sqlite_cells_of_any_type(load, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BATCH_ROWS", 2)
    rows = "(1, 2, 1), (2, 3, 2), (3, 'x', 0.5), ('x', 1, 3)"
    in_sqlite(
        tmp_path / "g.db", f"CREATE TABLE pay (src, dst, weight); INSERT INTO pay VALUES {rows}"
    )
    edges = {("1", "2"): 1, ("2", "3"): 2, ("3", "x"): 0.5, ("1", "x"): 3}
    assert load(tmp_path / "g.db", query=EDGES).edges == edges
    pairs = "SELECT key AS src, value AS dst FROM json_each('[5, 6]')"
    assert list(load(tmp_path / "g.db", query=pairs).edges) == [(0, 5), (1, 6)]


def test_sqlite_files(load, tmp_path):
    path, copy = tmp_path / "pay.db", tmp_path / "copy.db"
    with pytest.raises(InputError, match="no such file"):
        load(f"sqlite:///{path}", query=EDGES)
    in_sqlite(path, PAYMENTS)
    with pytest.raises(InputError, match=r"SQLite database.*--query"):
        load(path)
    for query in (f"VACUUM INTO '{copy}'", f"ATTACH '{copy}' AS other"):
        with pytest.raises(InputError, match="--query"):
            load(path, query=query)
    assert not copy.exists()
    content = path.read_bytes()
    for cut in (0, 50, 4096, 5000, len(content) - 4096):
        copy.write_bytes(content[:cut])
        with pytest.raises(InputError, match=r"copy\.db"):
            load(copy, query=EDGES)


def test_a_relative_path_starts_at_the_config(tmp_path):
    (tmp_path / "c.yaml").write_text("load: {graph: 'sqlite:///pay.db', nodes: '${CARDS}'}")
    settings = read_settings(tmp_path / "c.yaml").load
    assert (settings.graph, settings.nodes) == (f"sqlite:///{tmp_path}/pay.db", "${CARDS}")


def test_postgres_types(load, postgres):
    query = """
    SELECT '10.0.0.1'::inet AS src, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS dst,
           12.5::money AS weight, '2026-03-01 12:00+02'::timestamptz AS time,
           '{}'::jsonb AS j, interval '1 day' AS i, point(1, 2) AS p, NULL AS n
    """
    nodes = "SELECT '10.0.0.1'::inet AS id, ARRAY[1.5, 2]::numeric[] AS features"
    graph = load(postgres, query=query, nodes_query=nodes, time="time", missing_features="zero")
    assert graph.edges == {("10.0.0.1", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"): 12.5}
    assert graph.metrics["window"]["newest"] == "2026-03-01T10:00:00+00:00"
    assert graph.column("features", "features")["10.0.0.1"] == [1.5, 2]
    graph = load(postgres, query=f"SELECT {2**53 + 1}::numeric AS src, {10**30 + 1} AS dst")
    assert graph.ids == [str(10**30 + 1), str(2**53 + 1)]


def test_a_query_that_fails_midway_gives_no_graph(load, postgres):
    query = "SELECT n AS src, 1 / (50000 - n) AS dst FROM generate_series(1, 60000) AS n"
    with pytest.raises(InputError, match="division by zero"):
        load(postgres, query=query)
    lost = query.replace(
        "1 / (50000 - n)", "(n = 50000 AND pg_terminate_backend(pg_backend_pid()))::int"
    )
    with pytest.raises(ReadInterrupted):
        load(postgres, query=lost)


def test_a_server_that_is_down_is_worth_another_try(load):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ReadInterrupted, match="refused"):
            load(f"postgresql://127.0.0.1:{reserved.getsockname()[1]}/x", query=EDGES)


def holding(folder, secret):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return [file for file in files if secret.encode() in file.read_bytes()]


@pytest.mark.parametrize("form", ["variable", "whole", "plain", "parameter"])
def test_passwords_are_not_shown(run_stage, postgres, tmp_path, monkeypatch, form):
    execute(postgres, PAYMENTS)

    def address(password):
        real = postgres.replace(PASSWORD, password)
        monkeypatch.setenv("SECRET", real if form == "whole" else password)
        return {
            "variable": postgres.replace(PASSWORD, "${SECRET}"),
            "whole": "${SECRET}",
            "plain": real,
            "parameter": postgres.replace(f":{PASSWORD}", "") + f"?password={password}",
        }[form]

    result = run_stage("load", address(PASSWORD), load={"query": EDGES}, output=tmp_path / "out")
    warned = [warning for warning in result.warnings if "${secret:" in warning]
    assert len(warned) == (form in ("plain", "parameter"))
    assert not holding(tmp_path, PASSWORD)
    stale = {"query": "SELECT *, date '2020-01-01' AS t FROM pay", "time": "t", "max_age": "1d"}
    for password, options in [
        (PASSWORD, stale),
        (PASSWORD, {"query": "SELECT 1 AS src, 2 AS dst, 3 AS x", "weight": "y"}),
        ("wrong-one", {"query": EDGES}),
        ("wrong-%zz", {"query": EDGES}),
    ]:
        with pytest.raises(InputError) as refusal:
            run_stage("load", address(password), load=options)
        assert password not in str(refusal.value)


def test_a_password_with_marks_in_it(load, postgres):
    execute(postgres, "CREATE ROLE marks LOGIN PASSWORD 'a@b/c:d'")
    url = postgres.replace(f"mill:{PASSWORD}", "marks:a@b/c:d").replace("ql:", "ql+psycopg2:")
    assert list(load(url, query="SELECT 1 AS src, 2 AS dst").edges) == [(1, 2)]
    assert "://marks:***@127.0.0.1" in masked(url)


def test_a_missing_extra_is_named(load, postgres, monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql.dbapi", None)
    with pytest.raises(InputError, match=r"pip install 'graphmill\[postgres\]'"):
        load(postgres, query=EDGES)


def test_a_database_that_is_cut_inside_its_last_page_is_refused(load, tmp_path):
    in_sqlite(path := tmp_path / "pay.db", PAYMENTS)
    assert "truncated" in load.refusal(path.read_bytes()[:-1], "pay.db", query=EDGES)
