"""Rings, `inspect` and the report's cases, against plain loops over the input's rows."""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill import InputError
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.parties import shortened
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import findings_of
from graphmill.tasks.runtime.runner import run_stage
from graphmill.tasks.runtime.settings import read_settings
from tests.support.browser import browser_page
from tests.support.transfers import HOSTILE, HOUR, HUB, IDS, PLANTED, transfers, write_transfers

ROWS = transfers()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    return write_transfers(folder) | {"store": folder / "store"}


def stage(name, job, **changes):
    return run_stage(name, read_settings(None, job, changes), Listener())


@pytest.fixture(scope="module")
def ranked(job):
    return stage("rank", job)


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Cards and shops with the same numbers, and neither amounts nor times."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("shops")
    pairs = [(card, shop) for card in range(400) for shop in rng.integers(12, 90, 4)]
    pairs += [(card, 4 * (card // 10) + shop) for card in range(30) for shop in range(4)]
    pairs += [(399, 1000)]
    edges = pa.table(list(zip(*pairs, strict=True)), ["src", "dst"])
    pq.write_table(pa.table({"id": range(26), "label": ["bad"] * 26}), folder / "bad.parquet")
    options = {"positive": "bad", "unlabelled": "negative", "models": "trees", "threads": 1}
    options |= {"nodes": folder / "bad.parquet", "store": folder / "store", "quiet": True}
    return set(pairs), graphmill.rank(edges, bipartite=True, **options)


def inspect(id, ranked, **options):
    return graphmill.inspect(id, ranked, quiet=True, **options)


def with_times(table):
    for name in {"first", "last", "time"} & set(table.column_names):
        table = table.set_column(table.column_names.index(name), name, table[name].cast("int64"))
    return table.to_pylist()


def totals(rows):
    times = [row[3] for row in rows]
    amount = pytest.approx(sum(row[2] for row in rows))
    return {"amount": amount, "payments": len(rows), "first": min(times), "last": max(times)}


def test_rings_are_the_planted_ones_with_their_amounts_and_dates(ranked):
    members, shared = defaultdict(set), defaultdict(set)
    for name, by_ring in (("rings", members), ("ring_counterparties", shared)):
        for row in ranked.table(name).to_pylist():
            by_ring[row["ring"]].add(row["id"])
    for planted in PLANTED:
        assert max(len(planted & ring) / len(planted | ring) for ring in members.values()) >= 0.5
    assert sum(planted in members.values() for planted in PLANTED) >= 8
    summary = with_times(ranked.table("ring_summary"))
    assert ranked.metrics["rings"] == len(summary) == len(members)
    assert (np.diff([row["total_score"] for row in summary]) <= 0).all()
    inside = {
        ring: [r for r in ROWS if {*r[:2]} & own and {*r[:2]} <= own | shared[ring]]
        for ring, own in members.items()
    }
    for row in summary:
        assert row == row | totals(inside[row["ring"]]) | {"members": len(members[row["ring"]])}
    scores = {row["id"]: row["score"] for row in ranked.table("ranking").to_pylist()}
    for row in with_times(ranked.table("rings")):
        own = [r for r in inside[row["ring"]] if row["id"] in r[:2]]
        assert row == row | totals(own) | {"score": pytest.approx(scores[row["id"]])}
    for row in with_times(ranked.table("ring_edges")):
        assert row == row | totals([r for r in ROWS if r[:2] == (row["src"], row["dst"])])


@pytest.mark.parametrize("id", [HOSTILE[0], HOSTILE[4], IDS[700], HUB])
def test_a_case_has_the_lists_rank_and_the_inputs_payments(ranked, id):
    case = inspect(id, ranked)
    listed = {row["id"]: row for row in ranked.table("ranking").to_pylist()}
    payments = defaultdict(list)
    for row in (row for row in ROWS if id in row[:2]):
        payments[(row[1], "out") if row[0] == id else (row[0], "in")].append(row)
    found = {(row["id"], row["direction"]): row for row in with_times(case.table("neighbours"))}
    assert found.keys() == payments.keys()
    for key, row in found.items():
        standing = {name: listed[row["id"]][name] for name in ("rank", "score")}
        assert row == row | totals(payments[key]) | standing | {"weight": row["amount"]}
    degrees = {f"{way}_degree": sum(key[1] == way for key in payments) for way in ("in", "out")}
    standing = {name: listed[id][name] for name in ("rank", "score")}
    assert case.metrics == case.metrics | degrees | standing
    # Most of these are past the reasons that are stored, so theirs are worked out.
    explained = sum(case.table("reasons")["contribution"].to_pylist())
    assert explained + ranked.metrics["reasons_base"] == pytest.approx(
        listed[id]["log_odds"], abs=1e-4
    )


def cycles_by_brute_force(id, within):
    graph = nx.DiGraph(row[:2] for row in ROWS)
    times, found = defaultdict(list), set()
    for src, dst, _, time in ROWS:
        times[src, dst].append(time)
    for path in nx.all_simple_paths(graph, id, set(graph.predecessors(id)), cutoff=4):
        for turn in range(len(path)):
            route, walks = path[turn:] + path[:turn], [()]
            for arc in pairwise([*route, route[0]]):
                walks = [(*w, t) for w in walks for t in times[arc] if not w or t > w[-1]]
            found |= {(tuple(route), walk) for walk in walks if walk[-1] - walk[0] <= within}
    return found


@pytest.mark.parametrize(("id", "hours"), [(IDS[12], None), (IDS[12], 4), (IDS[110], None)])
def test_cycles_are_those_of_a_brute_force_search(ranked, id, hours):
    case, found = inspect(id, ranked, within=hours and f"{hours}h"), defaultdict(list)
    for step in with_times(case.table("cycles")):
        assert (step["src"], step["dst"], step["amount"], step["time"]) in ROWS
        found[step["cycle"]].append((step["src"], step["time"]))
    expected = cycles_by_brute_force(id, (hours or 10**6) * HOUR)
    assert expected
    assert {tuple(zip(*steps, strict=True)) for steps in found.values()} == expected
    assert case.metrics["cycles"] == len(expected)


def test_further_hops_are_networkxs_but_do_not_pass_through_a_hub(ranked):
    case = inspect(IDS[700], ranked, hops=3)
    graph = nx.Graph(row[:2] for row in ROWS)
    graph.remove_node(HUB)
    expected = nx.single_source_shortest_path_length(graph, IDS[700], 3) | {HUB: 1}
    found = {row["id"]: row["hop"] for row in case.table("neighbours").to_pylist()}
    assert found | {IDS[700]: 0} == expected
    assert "1 hub" in case.warnings[0]


@pytest.mark.parametrize("typed", ["ACCT-0700", "acct-700", "acct-0700 ", "acct_0700", "cact-0700"])
def test_an_unknown_id_gets_the_near_one(ranked, typed):
    with pytest.raises(InputError, match=r"did you mean 'acct-0700'"):
        inspect(typed, ranked)


def test_an_id_on_both_sides(shops):
    pairs, ranked = shops
    card, shop = inspect(3, ranked), inspect("3", ranked, side="dst")
    assert "--side dst gives the other" in card.warnings[0]
    assert set(card.table("neighbours")["id"].to_pylist()) == {b for a, b in pairs if a == 3}
    assert set(card.table("ring")["id"].to_pylist()) == set(range(10))
    assert set(shop.table("neighbours")["id"].to_pylist()) == set(range(10))
    assert [shop.metrics[name] for name in ("rank", "in_degree", "out_degree")] == [None, 10, 0]
    assert inspect("3 (dst)", ranked).metrics["side"] == "dst"
    with pytest.raises(InputError, match="dst side only"):
        inspect(1000, ranked, side="src")
    with pytest.raises(InputError, match="did you mean '1000'"):
        inspect(10000, ranked)
    shared = ranked.table("ring_counterparties").to_pylist()
    own = {(r["id"], r["members"]) for r in shared if r["ring"] == card.metrics["ring"]}
    assert own == {(shop, 10) for shop in range(4)}


def test_the_command_follows_the_last_ranking_even_a_reused_one(job, ranked, cli, tmp_path):
    store = ["--store", job["store"]]
    other = stage("rank", job, seed=1)
    assert cli.json("inspect", HUB, *store)["metrics"]["ranking"] == other.key
    stage("rank", job)
    summary = cli.json("inspect", HUB, *store, "--html", "hub.html", "--output", "out", "--csv")
    assert summary["metrics"]["ranking"] == ranked.key
    assert len(pq.read_table(summary["outputs"]["neighbours"])) == 1240
    assert (tmp_path / "hub.html").stat().st_size < 50_000
    assert (tmp_path / "out/neighbours.csv").exists()
    assert "acct-0700" in cli.refusal("inspect", "acct-700", *store, "--run", other.key)
    assert "\x1b" not in cli("inspect", HOSTILE[0], *store).stdout
    assert any(name.startswith("inspect/") for name in gc_folders(cli, store))


def test_another_cases_ring_in_the_output_folder_is_named(shops, tmp_path, capsys):
    graphmill.inspect(5, shops[1], side="src", output=tmp_path)
    assert "left from" not in capsys.readouterr().err
    graphmill.inspect(1000, shops[1], output=tmp_path)
    assert "case_reasons.parquet, ring.parquet" in " ".join(capsys.readouterr().err.split())


def test_an_id_cannot_reorder_what_is_shown():
    assert shortened("\u202ec01\u2066", 25) == r"\u202ec01\u2066"


def test_ids_keep_their_column_whatever_the_input_called_it(shops, monkeypatch):
    monkeypatch.setattr(StoredGraph, "columns", {"src": "rank", "dst": "members"})
    found = findings_of(inspect(7, shops[1], side="src").output)
    members, shared = (table for table in found if table.topic == "ring")
    assert (members.columns[:2], shared.columns) == (["rank id", "rank"], ["members id", "members"])
    assert {row[0] for row in members.rows} == set("0123456789")


def test_a_rings_drawing_keeps_the_account_and_says_what_it_leaves_out(ranked, monkeypatch):
    monkeypatch.setattr("graphmill.tasks.data.cases.drawing._RING_MEMBERS", 2)
    last = [row for row in ranked.table("rings").to_pylist() if row["ring"] == 1][-1]
    page = Path(inspect(last["id"], ranked, hops=3, within="999d").metrics["page"])
    drawn = page.read_text("utf-8").partition("Who pays whom")[2]
    assert 'class="self"' in drawn
    assert re.search(r"Only \d+ of these \d+ accounts are drawn", drawn)


def gc_folders(cli, store):
    return cli.json("gc", *store, "--keep", "0", "--days", "0", "--dry-run")["folders"]


def test_a_case_of_payments_to_shops_loads_no_heavy_library(shops):
    script = "import graphmill, sys; graphmill.inspect(5, store=sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-P", "-c", script, shops[1].origin.store]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "jinja2" in loaded
    assert not {"numba", "torch", "xgboost", "scipy", "prefect", "matplotlib"} & set(loaded)


def test_what_cannot_be_inspected_says_why(shops, tmp_path):
    store = shutil.copytree(shops[1].origin.store, tmp_path / "store")
    with pytest.raises(InputError, match="1 to 3"):
        graphmill.inspect(1, hops=0, store=store)
    with pytest.raises(InputError, match="--within 0d: give a time above 0"):
        graphmill.inspect(1, within="0d", store=store)
    with pytest.raises(InputError, match="cannot be written"):
        graphmill.inspect(1, html=tmp_path, store=store, quiet=True)
    next(store.glob("load/*/*/edges.parquet")).write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"edges\.parquet has 7 bytes"):
        graphmill.inspect(2, store=store)
    shutil.rmtree(store / "rank")
    with pytest.raises(InputError, match="there is no ranking"):
        graphmill.inspect(1, store=store)


def test_a_list_is_compared_with_the_one_it_replaces_however_often_it_is_written(job, tmp_path):
    def ranks(result):
        return {row["id"]: row["rank"] for row in result.table("ranking").to_pylist()}

    out = {"output": tmp_path, "csv": True}
    (tmp_path / "ranking.parquet").write_text("not a list")
    before = ranks(stage("rank", job, seed=1, **out))
    stage("rank", job, seed=1, **out)
    assert "previous_rank" not in pq.read_schema(tmp_path / "ranking.parquet").names
    # As if that list had lacked one id.
    replaced = pq.read_table(tmp_path / "ranking.parquet")
    pq.write_table(replaced.slice(1), tmp_path / "ranking.parquet")
    before[replaced["id"][0].as_py()] = None

    reports = []
    for _ in range(2):
        reports.append(stage("report", job, **out))
        now = ranks(stage("rank", job, **out))
        written = pq.read_table(tmp_path / "ranking.parquet").to_pylist()
        assert {row["id"]: row["previous_rank"] for row in written} == before
    assert (tmp_path / "ranking.csv").read_text().partition("\n")[0].endswith('"previous_rank"')
    assert (
        "previous_ranking.parquet" in json.loads((tmp_path / "manifest.json").read_text())["files"]
    )
    assert reports[1].cached
    entered = sum(rank <= 100 < (before[id] or 101) for id, rank in now.items())
    assert f"Of the first 100, {entered} were not" in Path(reports[0].metrics["report"]).read_text()


def test_the_report_opens_with_suspects_whose_links_lead_to_their_cases(job, ranked):
    html = Path(stage("report", job).metrics["report"]).read_text("utf-8")
    rows = ranked.table("ranking").to_pylist()
    suspects = [row for row in rows if not row["known"]][:25]
    with browser_page(width=390) as page:
        page.set_default_timeout(20_000)
        page.route("**/report", lambda route: route.fulfill(body=html, content_type="text/html"))
        page.goto("http://127.0.0.1/report")
        assert page.locator("main h2").all_inner_texts()[:2] == ["New suspects", "Rings"]
        assert not page.locator("script, img[onerror], .attached:visible").count()
        targets = page.eval_on_selector_all("main a", "all => all.map(a => a.hash)")
        assert {f"#case-{row['rank']}" for row in [*suspects, *rows[:25]]} <= set(targets)
        assert page.evaluate("hashes => hashes.every(h => document.querySelector(h))", targets)
        page.locator("main td a", has_text=HOSTILE[1]).first.click()
        assert page.locator("h1:visible").all_inner_texts() == [HOSTILE[1]]
        assert HOSTILE[3] in page.locator("svg:visible title").all_text_contents()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_role("link", name="Back to the report").click()
        assert page.locator("#suspects").is_visible()
