"""The contract of every `Renumberer`, against plain Python."""

import random

import numpy as np
import pyarrow as pa
import pytest

from graphmill.storage.frame_renumbering import FrameRenumberer
from graphmill.storage.renumbering import HostRenumberer, imbalance, pack
from graphmill.tasks.cluster.gpu import paths

IDS = {
    "dense": range(3, 60),
    "dense and far from zero": range(2**63 - 50, 2**63),
    "negative": range(-(2**63), -(2**63) + 50),
    "sparse": [-(2**63), 0, 2**40, 2**63 - 1],
    "text": ["b", "B", "é", "z", "🙂", "\uffee", "10", "9"],
}
RULES = {"first": lambda weights: weights[0], "sum": sum, "min": min, "count": len}


@pytest.fixture(params=["arrow", "pandas", pytest.param("cudf", marks=pytest.mark.gpu)])
def renumberer(request):
    if request.param == "cudf" and (reason := paths.obstacle("load")):
        pytest.skip(reason)
    return HostRenumberer() if request.param == "arrow" else FrameRenumberer(request.param)


@pytest.mark.parametrize("kind", IDS)
def test_an_index_is_the_sorted_rank(renumberer, kind):
    rng = random.Random(1)
    columns = [rng.choices(list(IDS[kind]), k=count) for count in (40, 0, 7)]
    ids, ranks = renumberer.number([pa.array(c, None if c else pa.int64()) for c in columns])
    expected = sorted({value for column in columns for value in column})
    assert ids.to_pylist() == expected
    assert [r.tolist() for r in ranks] == [[expected.index(v) for v in c] for c in columns]


def test_integers_beside_text_are_ranked_as_text(renumberer):
    ids, ranks = renumberer.number([pa.array([9, 10]), pa.array(["9", "a"])])
    assert (ids.to_pylist(), [r.tolist() for r in ranks]) == (["10", "9", "a"], [[1, 0], [1, 2]])


@pytest.mark.parametrize("rule", RULES)
def test_repeats_are_merged_in_their_order(renumberer, rule):
    rng = np.random.default_rng(2)
    keys = pack(*rng.choice([0, 1, 5, 2**16, 2**31 - 1], (2, 300)))
    weights = rng.integers(-9, 9, 300).astype(float)
    groups = {key: weights[keys == key].tolist() for key in sorted(set(keys.tolist()))}
    simple = renumberer.simplify(keys.copy(), weights, rule)
    assert simple.keys.tolist() == list(groups)
    assert simple.weights.tolist() == list(map(RULES[rule], groups.values()))
    if rule == "first":
        assert simple.conflicts == sum(w != group[0] for group in groups.values() for w in group)
    bare = renumberer.simplify(keys.copy(), None, rule)
    assert bare.keys.tolist() == list(groups)
    counts = list(map(len, groups.values())) if rule in ("sum", "count") else None
    assert (bare.weights if bare.weights is None else bare.weights.tolist()) == counts
    assert renumberer.simplify(keys[:0], weights[:0], rule).keys.tolist() == []


def test_imbalance_tells_a_symmetric_graph():
    arcs = np.array([(a, b) for a in range(4) for b in range(4) if a != b])
    for subset in range(2 ** len(arcs)):
        chosen = arcs[[bool(subset >> at & 1) for at in range(len(arcs))]]
        symmetric = {*map(tuple, chosen)} == {*map(tuple, chosen[:, ::-1])}
        assert (imbalance(pack(*chosen.T)) == 0) == symmetric
