import math
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import graphmill
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import Store
from tests.support.tastes import GENRES, tastes

EDGES = tastes()
TRAIN, TEST = (EDGES[rows][["src", "dst"]] for rows in (EDGES.time < 9, EDGES.time >= 9))
QUICK = {"embedding_dim": 16, "temperature": 0.2, "epochs": 12, "top": 10}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recommend")
    TRAIN.to_csv(folder / "train.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def here(folder):
    return {"store": folder / "store", "quiet": True, "threads": 1}


@pytest.fixture(scope="module")
def recommend(folder, here):
    def run(graph=folder / "train.csv", **options):
        return graphmill.recommend(graph, **here | QUICK | options)

    return run


def frame(result, table="recommendations"):
    return result.table(table).to_pandas()


def lists(result):
    return frame(result).groupby("id")["item"].agg(list).to_dict()


def owned(edges):
    return edges.groupby("src")["dst"].agg(set).to_dict()


def plain_metrics(listed, test, top):
    recalls, ndcgs = [], []
    for user, wanted in owned(test).items():
        places = [place for place, item in enumerate(listed.get(user, [])) if item in wanted]
        ideal = sum(1 / math.log2(place + 2) for place in range(min(top, len(wanted))))
        recalls.append(len(places) / len(wanted))
        ndcgs.append(sum(1 / math.log2(place + 2) for place in places) / ideal)
    return pytest.approx([np.mean(recalls), np.mean(ndcgs)])


@pytest.mark.parametrize("model", ["auto", "embedding", "filter"])
def test_the_test_file_changes_no_list_and_its_metrics_are_the_plain_ones(recommend, folder, model):
    # An item never seen, a user never seen, and an item that the user already has.
    odd = pd.DataFrame([(0, 999), (999, 0), tuple(TRAIN.iloc[-1])], columns=["src", "dst"])
    test = pd.concat([TEST[TEST.src != 5], odd])
    test.to_csv(folder / "test.csv", index=False)
    without, result = recommend(model=model), recommend(model=model, test=folder / "test.csv")
    assert not result.cached
    pd.testing.assert_frame_equal(frame(result), frame(without), check_exact=True)
    assert without.metrics["recall"] is None

    found, has, listed = result.metrics, owned(TRAIN), lists(result)
    assert [found["recall"], found["ndcg"]] == plain_metrics(listed, test, 10)
    counts = TRAIN.dst.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    popular = {user: [i for i in counts.index if i not in has[user]][:10] for user in has}
    assert [found["popular_recall"], found["popular_ndcg"]] == plain_metrics(popular, test, 10)
    assert found["coverage"] == frame(result)["item"].nunique() / len(counts)
    assert found["recall"] > 2 * found["popular_recall"]
    assert sum("count as misses" in each for each in result.summary()["warnings"]) == 3
    assert found["model"] == max(found["candidates"], key=found["candidates"].get)
    for user, rows in frame(result).groupby("id"):
        assert rows["rank"].tolist() == list(range(1, 11))
        assert rows["score"].is_monotonic_decreasing
        assert len({*rows["item"]} - has[user]) == 10


def test_the_test_files_ends_are_found_as_the_graphs_were(recommend, folder):
    def recall(graph, test, **options):
        return recommend(graph, test=test, model="filter", **options).metrics["recall"]

    expected = recall(TRAIN, TEST)
    assert expected > 0.5
    train, test = (each.set_axis(["fan", "band"], axis=1) for each in (TRAIN, TEST))
    assert recall(train, test[["band", "fan"]]) == expected
    assert recall(train, TEST[["dst", "src"]]) == expected
    timed = {"time": "day", "time_format": "days", "weight": "stars"}
    assert recall(train.assign(day=20_000, stars=5), test, **timed) == expected
    with pytest.raises(graphmill.InputError, match=r"--test: .* 'fan' is none of the columns"):
        recall(train, TEST, src="fan", dst="band")

    pd.concat([test, pd.DataFrame({"fan": ["?"], "band": [0]})]).to_csv(
        gaps := folder / "gaps.csv", index=False
    )
    assert recall(train, gaps) < expected
    assert recall(train, gaps, null_values=["?"], missing_ends="drop") == expected


def test_little_memory_and_a_small_tier_change_no_list(recommend):
    whole = recommend()
    expected, vectors = frame(whole), whole.table("embeddings")
    for options in ({"working_memory": "8KB", "force": True}, {"embedding_cache": 0.1}):
        result = recommend(**options)
        pd.testing.assert_frame_equal(frame(result), expected, check_exact=True)
        assert result.table("embeddings").equals(vectors)
        assert result.metrics["embedding_hit_rate"] < 0.2
    assert recommend(force=True).metrics["embedding_hit_rate"] == 1


def test_the_embeddings_give_the_embedding_models_scores(recommend):
    result = recommend(model="embedding")
    vectors = frame(result, "embeddings").set_index(["side", "id"])["embedding"]
    rows = frame(result)
    rows["log_degree"] = np.log(rows["item"].map(TRAIN.dst.value_counts()))
    rows = rows[rows["log_degree"] > 0]
    cosines = [
        vectors["src", user] @ vectors["dst", item] for user, item in rows[["id", "item"]].values
    ]
    bonus = (rows["score"] - cosines) / rows["log_degree"]
    assert np.ptp(bonus) < 1e-4


@pytest.mark.parametrize("model", ["auto", "embedding", "filter"])
def test_a_user_with_every_item_and_one_with_a_single_item(recommend, model):
    items = sorted({*TRAIN.dst})
    added = [(900, item) for item in items] + [(901, item) for item in items[2:]] + [(902, 0)]
    result = recommend(pd.concat([TRAIN, pd.DataFrame(added, columns=["src", "dst"])]), model=model)
    listed = lists(result)
    assert 900 not in listed
    assert sorted(listed[901]) == items[:2]
    assert np.mean(np.array(listed[902]) % GENRES == 0) >= 0.7
    assert result.metrics["short_lists"] == 2
    assert np.isfinite(frame(result)["score"]).all()


@pytest.mark.parametrize("model", ["auto", "embedding", "filter"])
@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ("a,x", {}),
        ("a,x a,y", {}),
        ("a,x b,y c,y d,z", {"a": ["y", "z"], "b": ["x", "z"], "c": ["x", "z"], "d": ["y", "x"]}),
    ],
)
def test_too_few_interactions_to_learn_from(recommend, model, edges, expected):
    edges = pd.DataFrame([pair.split(",") for pair in edges.split()], columns=["src", "dst"])
    result = recommend(edges, model=model)
    assert lists(result) == expected
    assert "too few edges" in result.summary()["warnings"][0]


def test_with_times_the_latest_edges_validate_and_recent_items_count_more(recommend):
    edges = tastes(each=16, drift=True)
    # Going back to an old item does not make it one of the latest.
    again = edges[edges.time == 0].assign(time=99)
    result = recommend(pd.concat([edges, again]), time="time", time_format="days")
    held = frame(result, "validation")
    assert {*map(tuple, held.values)} == {*map(tuple, edges[edges.time >= 13].values[:, :2])}
    timed, untimed = (
        np.mean((rows["item"] - rows["id"]) % GENRES == 1)
        for rows in map(frame, (result, recommend(edges[["src", "dst"]])))
    )
    assert timed > untimed + 0.1


@pytest.mark.parametrize("model", ["auto", "embedding", "filter"])
def test_predict_serves_old_users_new_users_and_users_without_items(recommend, here, folder, model):
    trained = recommend(model=model)
    saved = {"model_file": trained.metrics["model_file"], "top": 10, **here}
    again = graphmill.predict(folder / "train.csv", **saved)
    pd.testing.assert_frame_equal(frame(again), frame(trained), check_exact=True)

    before, has = lists(trained), owned(TRAIN)
    day = [("7", before[7][0]), ("stranger", 999), *(("twin", item) for item in has[3])]
    later = graphmill.predict(pd.DataFrame(day, columns=["src", "dst"]), **saved)
    listed, counts = lists(later), TRAIN.dst.value_counts()
    assert listed["twin"] == before[3]
    assert counts[listed["stranger"]].tolist() == counts.head(10).tolist()
    assert not {*listed["7"]} & {before[7][0], *has[7]}
    assert [later.metrics[n] for n in ("new_users", "new_items", "users_without_items")] == [
        2,
        1,
        1,
    ]


def test_bad_input_is_refused(recommend, here, folder):
    with pytest.raises(graphmill.InputError, match=r"absent\.csv"):
        recommend(test=folder / "absent.csv")
    model = Path(recommend().metrics["model_file"])
    with pytest.raises(graphmill.InputError, match="swapped"):
        graphmill.predict(folder / "train.csv", src="dst", dst="src", model_file=model, **here)
    (folder / "cut.safetensors").write_bytes(model.read_bytes()[:-9])
    with pytest.raises(graphmill.InputError, match="truncated"):
        graphmill.predict(folder / "train.csv", model_file=folder / "cut.safetensors", **here)
    wide = pd.DataFrame({"src": np.arange(9000) // 3, "dst": np.arange(9000)})
    with pytest.raises(graphmill.InputError, match="--embedding-cache"):
        recommend(wide, embedding_dim=65_536, embedding_cache=1, memory_limit="2GB")


def test_a_graph_that_was_loaded_without_sides_is_read_again_with_them(recommend, here, folder):
    loaded = graphmill.load(folder / "train.csv", directed=True, **here)
    assert lists(recommend(loaded)) == lists(recommend())


def test_place_simulates_the_measured_workload(recommend, here):
    trained, store = recommend(), Store.open(here["store"])
    run = Run("pipeline", {})
    run.stages["recommend"] = {"key": trained.output.key, "state": "done"}
    Runs(store).save(run)
    found, placed = trained.metrics, graphmill.place(run=run.id, **here).metrics
    assert placed["embedding_bytes"] == TRAIN.dst.nunique() * 16 * 4
    assert (placed["batch"], placed["read_bytes"]) == (
        found["batch"],
        found["embedding_read_bytes"],
    )
    larger = graphmill.place(run=run.id, batch=2 * found["batch"], **here).metrics
    assert larger["read_bytes"] == 2 * placed["read_bytes"]
    compute = [each["step_parts"]["dense compute"] for each in (placed, larger)]
    assert 0 < compute[0] == pytest.approx(compute[1] / 2)
    sent = frame(trained, "traffic").set_index("name").loc["embedding rows"]
    assert (sent["bytes"], sent["calls_per_step"]) == (placed["read_bytes"], 1)


def test_two_ranks_match_one_and_a_killed_rank_resumes(recommend, here, folder, scheduler):
    def die_once(marker):
        from graphmill.engines.recommending.training import EmbeddingTrainer

        def epoch(self, sampler):
            if self.comm.rank == 1 and self.epochs == 7 and not os.path.exists(marker):
                open(marker, "w").close()
                os._exit(1)
            original(self, sampler)

        original, EmbeddingTrainer._epoch = EmbeddingTrainer._epoch, epoch

    TEST.to_csv(folder / "held.csv", index=False)
    options = {"model": "embedding", "test": folder / "held.csv"}
    one, two = recommend(**options), recommend(scheduler=scheduler, **options)
    assert (two.metrics["ranks"], two.metrics["restarts"]) == (2, 0)
    assert two.metrics["recall"] == pytest.approx(one.metrics["recall"], abs=0.005)
    assert two.metrics["bytes_sent"]["all_to_all"] > one.metrics["bytes_sent"]["all_to_all"] == 0
    expected = frame(two)
    with Client(scheduler, set_as_default=False) as client:
        client.run(die_once, str(folder / "died"))
    killed = recommend(scheduler=scheduler, force=True, **options)
    assert (killed.metrics["restarts"], killed.metrics["resumed_from_epoch"]) == (1, 5)
    pd.testing.assert_frame_equal(frame(killed), expected, check_exact=True)


def test_embeddings_of_a_plain_graph_find_its_communities(here):
    graph = nx.planted_partition_graph(4, 30, 0.3, 0.01, seed=0)
    graph = nx.Graph(graph.edges)
    graph.add_node(120)
    result = graphmill.embeddings(graph, embedding_dim=16, epochs=8, **here)
    table = frame(result, "embeddings")
    vectors = np.stack(table["embedding"])
    assert table["id"].tolist() == list(range(121))
    assert not vectors[120].any()
    similar = vectors[:120] @ vectors[:120].T
    np.testing.assert_allclose(similar.diagonal(), 1, atol=1e-5)
    np.fill_diagonal(similar, -1)
    assert np.mean(similar.argmax(1) // 30 == np.arange(120) // 30) > 0.95
