import shutil
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import graphmill
from graphmill.configs.errors import InputError
from graphmill.tasks.data.features.table import FeatureTable
from graphmill.tasks.data.ranker.stored import StoredFeatures
from graphmill.tasks.runtime import planner
from graphmill.tasks.runtime.plan import Plan
from graphmill.tasks.runtime.settings import read_settings
from graphmill.tasks.stages.features import body, report, timing, whole

START, LENGTH, VERTICES = 1_700_000_000, 50, 40
TIMED = {"directed": True, "time": "time", "duplicates": "sum"}
ALONE = {"workers": 1, "mine": {"enabled": False}, "traverse": {"enabled": False}}


def transfers(seed=0, count=260):
    """With repeats, tied times, and vertices that only send or only receive."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "src": (random.uniform(size=count) ** 2 * (VERTICES - 3)).astype(int),
            "dst": random.integers(2, VERTICES, count),
            "weight": random.lognormal(3, 1, count).round(2),
            "time": START + random.integers(LENGTH + 1, size=count),
        }
    )
    rows = rows[rows.src != rows.dst].reset_index(drop=True)
    rows.loc[:1, "time"] = [START, START + LENGTH]
    return rows


def node_table(**columns):
    return pd.DataFrame({"id": range(VERTICES), **columns})


def frame(result):
    return result.table("features").to_pandas().set_index("id")


@pytest.fixture
def make(tmp_path):
    return lambda graph, **options: graphmill.features(
        graph, **{"store": tmp_path / "store", "quiet": True, **options}
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    store, nodes = tmp_path_factory.mktemp("store"), node_table(age=np.arange(VERTICES) * 1.5)
    return graphmill.features(transfers(), nodes=nodes, store=store, quiet=True, **TIMED)


def assert_column(table, name, expected, missing=np.nan):
    wanted = pd.Series(expected, dtype=float).reindex(table.index, fill_value=missing)
    assert_allclose(table[name], wanted, rtol=1e-4, atol=1e-5, err_msg=name)


def rhythm(times):
    times = np.sort(times) - START
    gaps = pd.Series(np.diff(times) / LENGTH)
    spread, mean = gaps.std(ddof=0), gaps.mean()
    return {
        "first_time": times[0] / LENGTH,
        "last_time": times[-1] / LENGTH,
        "span": np.ptp(times) / LENGTH,
        "gap_mean": mean,
        "gap_max": gaps.max(),
        "burstiness": (spread - mean) / (spread + mean) if len(gaps) > 1 and mean else np.nan,
        "peak_share": max(((times >= t) & (times <= t + LENGTH / 10)).mean() for t in times),
    }


def assert_events(table, way, rows, own, other):
    grouped = rows.groupby(own)
    assert_column(table, f"{way}degree", grouped[other].nunique(), 0)
    assert_column(table, f"{way}count", grouped.size(), 0)
    assert_column(table, f"{way}count_per_partner", grouped.size() / grouped[other].nunique())
    assert_column(table, f"{way}amount_sum", grouped.weight.sum(), 0)
    assert_column(table, f"{way}amount_std", grouped.weight.std(ddof=0))
    for name in ("mean", "min", "max"):
        assert_column(table, f"{way}amount_{name}", grouped.weight.agg(name))
    expected = pd.DataFrame({vertex: rhythm(group.time) for vertex, group in grouped}).T
    for name in expected:
        assert_column(table, way + name, expected[name])


def test_counts_amounts_and_timing_are_pandas(made):
    assert_events(frame(made), "out_", transfers(), "src", "dst")
    assert_events(frame(made), "in_", transfers(), "dst", "src")


def test_an_undirected_graph_takes_both_ends_together(make):
    rows = transfers()
    table = frame(make(rows, time="time", directed=False))
    both = pd.concat([rows, rows.rename(columns={"src": "dst", "dst": "src"})])
    assert_events(table, "", both, "src", "dst")


def test_without_events_amounts_are_those_of_the_merged_edges(make):
    rows = transfers().drop(columns="time")
    table = frame(make(rows, directed=True, duplicates="sum", hops=0))
    merged = rows.groupby(["src", "dst"]).weight.sum()
    assert_column(table, "out_amount_max", merged.groupby("src").max())
    assert_column(table, "in_count", rows.groupby("dst").size(), 0)
    assert not [name for name in table if "time" in name or "neighbours" in name]


def test_forwarding_is_the_wait_for_the_next_event_out(made):
    table, rows = frame(made), transfers()
    waits = [
        rows.time[(rows.src == r.dst) & (rows.time >= r.time)].min() for r in rows.itertuples()
    ]
    delays = ((pd.Series(waits) - rows.time) / LENGTH).groupby(rows.dst)
    assert_column(table, "forward_delay_mean", delays.mean())
    assert_column(table, "forward_delay_min", delays.min())
    assert_column(table, "forwarded_share", delays.count() / delays.size())
    sent, received = table.out_amount_sum, table.in_amount_sum
    assert_column(table, "out_amount_share", sent / (sent + received))


def test_offered_columns_are_networkx(made):
    table = frame(made)
    arcs = nx.from_pandas_edgelist(transfers(), "src", "dst", create_using=nx.DiGraph)
    assert_column(table, "triangle", nx.triangles(nx.Graph(arcs)))
    assert_column(table, "cores", nx.core_number(nx.Graph(arcs)))
    assert_column(table, "pagerank", pd.Series(nx.pagerank(arcs, tol=1e-10)) * len(arcs))
    assert_column(table, "mutual_degree", dict(arcs.to_undirected(reciprocal=True).degree))


def test_every_neighbour_column_is_what_its_name_says(made, make):
    further = ["out_in_neighbours_max__in_span", "in_in_in_neighbours_mean__out_degree"]
    table = frame(made).join(frame(make(transfers(), columns=further, **TIMED)))
    edges = transfers().drop_duplicates(["src", "dst"])
    ends, checked = {"out": (edges.src, edges.dst), "in": (edges.dst, edges.src)}, 0
    for name in table.filter(like="__"):
        prefix, base = name.split("__")
        *steps, _, statistic = prefix.split("_")
        values = table[base]
        for near, far in map(ends.get, reversed(steps)):
            values = values.reindex(far).groupby(near.to_numpy()).agg(statistic)
        assert_column(table, name, values)
        checked += 1
    assert checked > 200


def test_each_column_is_described(made):
    columns = made.table("feature_columns").to_pandas().set_index("name")
    assert list(columns.index) == list(frame(made))
    assert made.metrics["columns"] == len(columns)
    assert list(columns.index[columns.own]) == ["age"]
    assert columns.description.is_unique
    assert columns.description["out_in_neighbours_mean__in_amount_mean"] == (
        "mean amount received, averaged over the senders to those it sends to"
    )
    (section,) = report.sections(made.output)
    assert "1 from the node table" in section.summary
    assert ["cores", "core number"] in map(list, section.folded[0].rows)


def test_pieces_parts_and_workers_change_nothing(made, make, monkeypatch, scheduler):
    monkeypatch.setattr(timing, "PIECE_ENDS", 200)
    monkeypatch.setattr(whole, "PART_BYTES", 4 * made.metrics["columns"] * 15)
    nodes = node_table(age=np.arange(VERTICES) * 1.5)
    divided = make(transfers(), nodes=nodes, scheduler=scheduler, **TIMED)
    assert_frame_equal(frame(divided), frame(made), check_exact=True)
    table, rows = FeatureTable.of(divided.output), np.array([0, 14, 15, 39])
    assert len(table.parts("features")) == 3
    assert set(table.tables) == set(made.output.tables)
    stored = StoredFeatures(table.table("features"), table.names, np.zeros(len(table.names)))
    assert_array_equal(stored.take(rows), frame(made).iloc[rows])


@pytest.mark.parametrize(
    ("options", "workers"),
    [
        (TIMED | {"hops": 3}, 2),
        ({"time": "time", "directed": False}, 1),
        ({"bipartite": True, "duplicates": "sum", "hops": 1}, 1),
        (TIMED | {"columns": ["out_in_neighbours_max__in_span", "in_neighbours_mean__opened"]}, 1),
        ({"directed": True, "weight": "none", "hops": 0}, 1),
    ],
)
def test_ranges_of_vertices_give_the_same_table(make, tmp_path, scheduler, options, workers):
    nodes = node_table(age=np.arange(VERTICES) * 1.5, opened=START + np.arange(VERTICES))
    if options.get("bipartite"):
        nodes = pd.concat([nodes.assign(side=side) for side in ("src", "dst")])
    rows = transfers() if "time" in options else transfers().drop(columns="time")
    cluster = {"scheduler": scheduler} if workers == 2 else {"workers": 1}
    first = make(rows, nodes=nodes, **options)
    table, columns = first.table("features"), first.table("feature_columns")
    shutil.rmtree(tmp_path / "store" / "features")
    divided = make(rows, nodes=nodes, working_memory="4KB", **cluster, **options)
    assert len(divided.output.parts("features")) > 5
    assert divided.table("features").schema == table.schema
    assert_frame_equal(frame(divided), table.to_pandas().set_index("id"), check_exact=True)
    assert divided.table("feature_columns") == columns


def test_labels_are_not_read(make):
    first, second = (
        make(transfers(), nodes=node_table(label=np.arange(VERTICES) % classes), hops=1, **TIMED)
        for classes in (2, 3)
    )
    assert not first.cached
    assert second.cached


def test_rows_depend_on_neither_the_graphs_size_nor_its_dates_nor_listed_vertices(make):
    rows = transfers()
    copy = rows.assign(src=rows.src + 100, dst=rows.dst + 100)
    later = pd.concat([rows, copy]).assign(time=lambda both: 3 * both.time - 2 * START)
    listed = pd.DataFrame({"id": range(500, 560), "label": 1})
    table = frame(make(rows, **TIMED))
    larger = frame(make(later, nodes=listed, **TIMED))
    assert_frame_equal(larger.loc[table.index], table, rtol=1e-4, atol=1e-6)


def test_a_recipe_reproduces_its_columns_on_another_graph(make):
    first = make(transfers(), patterns=["diamond"], traverse={"damping": 0.5}, hops=1, **TIMED)
    stored = first.output.manifest["recipe"]["inputs"]
    settings = read_settings(None, {"mine": {"patterns": ["diamond"]}})
    settings = settings.changed("traverse", damping=0.5, algorithms=["pagerank", "cores"])
    plan = replace(Plan(settings), table_offers=dict.fromkeys({*stored} - {"load"}))
    recipe = FeatureTable.of(first.output).recipe(plan)
    kept = ["pagerank", "in_neighbours_max__diamond", "cores", "in_span"]
    recipe["features"]["columns"] = kept
    followed = planner._with_feature_recipe(read_settings(), recipe, "model")
    again = make(transfers(), **{name: followed.section(name) for name in recipe}, **TIMED)
    assert_frame_equal(frame(again), frame(first)[kept], check_exact=True)


def test_a_column_that_the_graph_cannot_give_is_named(make):
    with pytest.raises(InputError, match=r"no column 'in_span'.*timing needs --time"):
        make(transfers(), directed=True, columns=["in_degree", "in_span"])


def test_a_category_that_a_later_graph_lacks_is_zero(make):
    nodes = node_table(country=["FR", "DE"] * (VERTICES // 2))
    wanted = ["country=DE", "country=IT", "neighbours_mean__country=ES"]
    table = frame(make(transfers(), nodes=nodes, features=["country"], columns=wanted))
    assert table.sum().to_dict() == dict(zip(wanted, [VERTICES // 2, 0, 0], strict=True))


def test_large_values_keep_their_differences(make):
    opened = START + np.arange(VERTICES)
    path = pd.DataFrame({"src": range(VERTICES - 1), "dst": range(1, VERTICES)})
    result = make(path, nodes=node_table(opened=opened, small=np.ones(VERTICES)), hops=1)
    assert_array_equal(frame(result).opened, opened)
    assert_array_equal(frame(result).neighbours_mean__opened[1:-1], opened[1:-1])
    assert "opened" in FeatureTable.of(result.output).exact
    shifted = StoredFeatures(result.output.table("features"), ["opened"], np.array([START], float))
    assert_array_equal(shifted.take(np.arange(VERTICES))[:, 0], range(VERTICES))


def test_the_users_names_are_kept_and_ours_give_way(make):
    nodes = node_table(degree=np.full(VERTICES, -1.0), side=np.ones(VERTICES))
    table = frame(make(transfers(), nodes=nodes, hops=1))
    assert (table.degree == -1).all()
    assert (table.graph_degree > 0).all()
    assert (table.neighbours_max__own_side == 1).all()


def test_a_wide_node_table_does_not_explode(make):
    vectors = np.zeros((VERTICES, 700), np.float32)
    vectors[:, 650] = 1
    result = make(transfers(), nodes=node_table(features=list(vectors)))
    assert result.metrics["own_columns"] == 700
    assert result.metrics["columns"] < 1200
    assert "hop2_neighbours_mean__features_650" in frame(result)


def test_a_bipartite_graph_has_one_set_of_columns_for_both_sides(make):
    rows = transfers()
    table = frame(make(rows, bipartite=True, hops=1, time="time"))
    assert_events(table[table.side == "src"], "", rows, "src", "dst")
    assert_events(table[table.is_dst == 1], "", rows, "dst", "src")


@pytest.mark.parametrize("room", [None, 100])
def test_amounts_past_float32_are_refused(make, room):
    rows = pd.DataFrame({"src": ["a", "c"], "dst": ["b", "d"], "weight": [1, 1e39]})
    with pytest.raises(InputError, match="vertex c: its amount_sum is too large"):
        make(rows, working_memory=room, **ALONE)


@pytest.mark.parametrize("room", [None, 100])
def test_a_graph_without_edges_has_its_own_columns(make, tmp_path, room):
    (file := tmp_path / "loop.csv").write_text("src,dst,weight,time\n1,1,2.5,2026-01-01\n")
    nodes = node_table(age=np.arange(VERTICES))
    table = frame(make(file, nodes=nodes, working_memory=room, **ALONE, **TIMED))
    assert_array_equal(table.age, range(VERTICES))
    assert table.filter(like="neighbours").isna().all(axis=None)


def test_features_is_still_loads_keyword_and_flag(make, cli, tmp_path):
    node_table(a=1.0, b=2.0).to_csv(nodes := tmp_path / "nodes.csv", index=False)
    transfers().to_csv(edges := tmp_path / "edges.csv", index=False)
    table = frame(make(edges, nodes=nodes, features=["a"], hops=0))
    assert "a" in table
    assert "b" not in table
    cli("features", edges, "--nodes", nodes, "--features", "a", "--hops", "0", "--output", "out")
    assert_frame_equal(pd.read_parquet(tmp_path / "out/features.parquet").set_index("id"), table)


def test_vertices_past_the_memory_limit_are_refused(make, monkeypatch):
    monkeypatch.setattr(body, "DRIVER_VERTEX_BYTES", 10**8)
    with pytest.raises(InputError, match=r"features needs at least .* --memory-limit"):
        make(transfers(), memory_limit="2GB")
