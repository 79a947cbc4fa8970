"""Patterns in time order, through the stage."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.findings import Diagram
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import findings_of
from graphmill.tasks.stages.mine import colour_pieces, counting, matches
from graphmill.tasks.stages.report import diagrams
from tests.engines.mining.temporal import oracle
from tests.support.divided import TINY, assert_same_results

VERTICES, DAY = 30, 86400
EVENTS = oracle.random_events(5, vertices=VERTICES, events=400, times=20)
LABELS = ["mule" if vertex % 3 else "shop" for vertex in range(VERTICES)]
CYCLE = "0->1,1->2,2->0"
TIMED = {"directed": True, "time": "time", "time_format": "days", "duplicates": "sum"}


def name(vertex):
    return f"{vertex:03d}"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    # Not in time order, as files seldom are.
    src, dst, time, weight = zip(*sorted(EVENTS), strict=True)
    edges = {"src": map(name, src), "dst": map(name, dst), "time": time, "weight": weight}
    pq.write_table(
        pa.table({key: list(column) for key, column in edges.items()}), folder / "edges.parquet"
    )
    split = [("train", "val", "train", "test")[vertex % 4] for vertex in range(VERTICES)]
    nodes = {"id": list(map(name, range(VERTICES))), "label": LABELS, "split": split}
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    return folder


def held_by(result, column):
    table = result.output.read("per_vertex").to_pydict()
    return +Counter(dict(zip(table["id"], table[column], strict=True)))


def holders(found):
    return Counter(name(vertex) for vertices in found.values() for vertex in vertices)


@pytest.mark.parametrize(("where", "around"), [("here", []), ("workers", [4, 11])])
def test_counts_and_matches_come_in_the_users_ids(
    run_stage, graph, where, around, request, monkeypatch
):
    monkeypatch.setattr(matches, "PART_ROWS", 7)
    cluster = {"scheduler": request.getfixturevalue("scheduler")} if where == "workers" else {}
    patterns = [CYCLE, f"{CYCLE}:mule,shop,mule", "2-fan-in"]
    asked = {"patterns": patterns, "within": "6d", "around": list(map(name, around))}
    asked |= {"per_vertex": True, "list": True, "temporal_motifs": True}
    result = run_stage("mine", graph, load=TIMED, mine=asked, cluster=cluster)
    listed = result.output.read("matches").to_pylist()
    for text in patterns:
        found = oracle.matches(EVENTS, text, 6, LABELS)
        found = {e: held for e, held in found.items() if not around or set(held) & set(around)}
        assert result.metrics["counts"][text] == result.metrics["listed"][text] == len(found) > 0
        assert held_by(result, text) == holders(found)
        rows = [row for row in listed if row["pattern"] == text]
        assert {frozenset(row["weights"]) for row in rows} == {
            frozenset(event[3] for event in chosen) for chosen in found
        }
        for row in rows:
            events = [EVENTS[int(weight)] for weight in row["weights"]]
            assert row["times"] == [datetime.fromtimestamp(e[2] * DAY, UTC) for e in events]
            senders = row["vertices"][1:] if "fan" in text else row["vertices"]
            assert senders == [name(event[0]) for event in events]
    motifs = result.metrics["temporal_motifs"]
    assert motifs[CYCLE] == result.metrics["counts"][CYCLE]
    assert len(result.output.read("counts")) == len(patterns) + 36


def test_a_pattern_can_have_its_own_window_or_none(run_stage, graph):
    patterns = [CYCLE, f"{CYCLE} within 2w", "directed-3-cycle without times"]
    result = run_stage("mine", graph, load=TIMED, mine={"patterns": patterns, "within": "3d"})
    arcs = {event[:2] for event in EVENTS}
    walks = sum((a, b) in arcs and (c, a) in arcs for (b, c), a in product(arcs, range(VERTICES)))
    expected = [len(oracle.matches(EVENTS, CYCLE, days)) for days in (3, 14)]
    assert result.metrics["counts"] == dict(zip(patterns, [*expected, walks // 3], strict=True))
    assert not result.warnings

    drawn = {each.title: each for each in findings_of(result.output) if isinstance(each, Diagram)}
    for title, steps in ((CYCLE, ["t1", "t2", "t3"]), (patterns[2], [])):
        (axes,) = diagrams.draw_diagram(drawn[title]).axes
        assert len(axes.patches) == 3
        assert [text.get_text() for text in axes.texts] == ["0", "1", "2", *steps]


def test_a_limit_and_a_graph_without_weights(run_stage, graph):
    asked = {"patterns": [CYCLE], "within": "9d", "list": True, "limit": 3, "explain": True}
    result = run_stage("mine", graph, load=TIMED | {"weight": "none"}, mine=asked)
    assert result.output.read("matches")["weights"].to_pylist() == [None] * 3
    assert "from 2: scan" in result.metrics["plan"]


@pytest.mark.parametrize(("unit", "window"), [("days", "5d"), ("seconds", "5s")])
def test_times_that_are_whole_days_get_a_hint(run_stage, graph, unit, window):
    notes, listener = [], Listener()
    listener.note = notes.append
    asked = {"patterns": [CYCLE], "within": window, "per_vertex": True}
    run_stage("mine", graph, load=TIMED | {"time_format": unit}, mine=asked, listener=listener)
    assert any("--equal-times" in note for note in notes) == (unit == "days")


def test_an_interrupted_count_goes_on_from_its_chunks(run_stage, graph, monkeypatch):
    class Impatient(Listener):
        @contextmanager
        def progress(self, label, *_, **__):
            def advance(_):
                if label == "counting":
                    raise KeyboardInterrupt

            yield advance

    monkeypatch.setattr(counting, "_BATCH_SECONDS", 0)
    asked = {"patterns": [CYCLE], "within": "6d", "per_vertex": True}
    given = {"load": TIMED, "mine": asked, "cluster": {"workers": 1, "threads": 1}}
    with pytest.raises(KeyboardInterrupt):
        run_stage("mine", graph, listener=Impatient(), **given)
    result = run_stage("mine", graph, **given)
    assert 0 < result.metrics["chunks_reused"] < result.metrics["chunks"]
    assert held_by(result, CYCLE) == holders(oracle.matches(EVENTS, CYCLE, 6))


@pytest.mark.parametrize("ties", [False, True])
def test_patterns_of_three_vertices_are_divided_by_colours(run_stage, graph, monkeypatch, ties):
    monkeypatch.setattr(colour_pieces, "_MIN_PIECE", 150)
    patterns = ["feed-forward", "triangle", f"{CYCLE} within 6d", "2-fan-out within 1d"]
    given = {"load": TIMED, "mine": {"patterns": patterns, "per_vertex": True, "equal_times": ties}}
    whole = run_stage("mine", graph, **given)
    divided = run_stage("mine", graph, force=True, cluster=TINY | {"workers": 1}, **given)
    assert divided.metrics["chunks"] > 2 * (10 + 10 + 5) > whole.metrics["chunks"]
    assert_same_results(whole, divided, "counts", "per_vertex")


@pytest.mark.parametrize(
    ("load", "mine", "words"),
    [
        ({"directed": True}, {"patterns": [CYCLE], "within": "7d"}, "--time"),
        ({"time": "time"}, {"patterns": [CYCLE], "within": "7d"}, "add --directed"),
        ({"time": "time"}, {"temporal_motifs": True, "within": "7d"}, "add --directed"),
        (TIMED, {"temporal_motifs": True}, "add --within"),
        (TIMED, {"patterns": [CYCLE], "equal_times": True}, "add --within"),
        (TIMED, {"temporal_motifs": True, "within": "7d", "equal_times": True}, "strictly"),
        (TIMED, {"patterns": [CYCLE], "within": "7"}, "such as 90min"),
        (TIMED, {"patterns": [f"{CYCLE} within soon"]}, "such as 90min"),
        (TIMED, {"patterns": [CYCLE], "within": "7d", "induced": True}, "without times"),
        (TIMED, {"patterns": [CYCLE], "within": "7d", "around": ["4"]}, "unknown vertex"),
        (TIMED, {"patterns": ["13-fan-in"], "within": "7d", "list": True}, "up to 12 events"),
    ],
)
def test_refusals_name_the_cause(run_stage, graph, load, mine, words):
    with pytest.raises(InputError, match=words):
        run_stage("mine", graph, load={"duplicates": "sum"} | load, mine=mine)


def test_a_model_brings_its_own_windows(run_stage, graph):
    given = {"load": TIMED, "cluster": {"threads": 1}}
    trained = {"patterns": [CYCLE, "triangle without times"], "within": "6d"}
    rank = {"positive": "shop", "models": ["trees"]}
    ranked = run_stage("rank", graph, mine=trained, rank=rank, **given)
    other, model = {"patterns": [CYCLE], "within": "1d"}, ranked.metrics["model_file"]
    scored = run_stage("predict", graph, mine=other, predict={"model_file": model}, **given)
    before, after = (run.output.read("predictions")["log_odds"] for run in (ranked, scored))
    assert before == after
    table = run_stage("features", graph, mine=other, **given).output.read("features").to_pydict()
    counts = dict(zip(table["id"], table[f"{CYCLE} within 1d"], strict=True))
    assert +Counter(counts) == holders(oracle.matches(EVENTS, CYCLE, 1))


def test_counts_with_equal_times_are_no_features(run_stage, graph):
    asked = {"patterns": [CYCLE], "within": "6d", "equal_times": True}
    with pytest.raises(InputError, match="equal_times"):
        run_stage("features", graph, load=TIMED, mine=asked)


def test_features_take_directed_and_timed_counts_by_default(run_stage, graph):
    table = run_stage("features", graph, load=TIMED).output.read("features").to_pydict()
    counts = zip(table["id"], table["directed-2-cycle within 7d"], strict=True)
    assert +Counter(dict(counts)) == holders(oracle.matches(EVENTS, "0->1,1->0", 7))
    assert {"triangle", "4-cycle", "feed-forward", "directed-3-cycle"} <= set(table)
    for patterns in (["triangle"], ["triangle", "4-cycle"]):
        named = run_stage("features", graph, load=TIMED, mine={"patterns": patterns})
        assert "feed-forward" not in named.output.read("features").column_names


@pytest.mark.parametrize(("gap", "expected_triangles"), [(1, [300, 1]), (0, [313, 4])])
def test_the_cycles_of_simulated_laundering(run_stage, shared_data, gap, expected_triangles):
    """Its times are days, so ties matter."""
    file = shared_data / "ranking/aml_cycles/edges.parquet"
    patterns = {f"directed-3-cycle within {days}d": days for days in (9999, 7)}
    asked = {"patterns": [*patterns], "list": True, "equal_times": not gap}
    result = run_stage("mine", file, load=TIMED, mine=asked)
    rows = result.output.read("matches").to_pylist()
    triangles = [{frozenset(r["vertices"]) for r in rows if r["pattern"] == p} for p in patterns]
    assert list(map(len, triangles)) == expected_triangles

    sent = defaultdict(list)
    for row in pq.read_table(file).to_pylist():
        sent[row["src"]] += [(row["dst"], row["time"])] * (row["src"] != row["dst"])
    spans = [
        last - first
        for a in list(sent)
        for b, first in sent[a]
        for c, middle in sent[b]
        if c != a and middle >= first + gap
        for end, last in sent[c]
        # A cycle of one day has no first step, so it is taken from its least vertex.
        if end == a and last >= middle + gap and (last > first or a < min(b, c))
    ]
    expected = {name: sum(span <= days for span in spans) for name, days in patterns.items()}
    assert result.metrics["counts"] == expected
