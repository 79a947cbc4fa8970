"""Merging sorted runs, against plain Python."""

import random

import numpy as np
import pyarrow as pa
import pytest

from graphmill.storage import merging
from graphmill.storage.renumbering import HostRenumberer, pack, sort_edges

IDS = {
    "dense": lambda rng: rng.randrange(300),
    "sparse": lambda rng: (rng.randrange(300) - 150) << 50,
    "short": lambda rng: "".join(rng.choices("a\0éè🙂\uffee", k=rng.randint(1, 4))),
    "one prefix": lambda rng: "account/é" + "".join(rng.choices("ab\0", k=rng.randrange(12))),
    "long ties": lambda rng: rng.choice("xy") + "-" * 9 + str(rng.randrange(200)),
}


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    monkeypatch.setattr(merging, "RANGE_ITEMS", 128)
    monkeypatch.setattr(merging, "SLICE_ITEMS", 1)


@pytest.mark.parametrize("kinds", [*([kind] for kind in IDS), ["dense", "long ties"]])
def test_an_index_is_the_sorted_rank(kinds):
    for seed in range(10):
        rng = random.Random(seed)
        makers = [IDS[kind] for kind in kinds] * rng.randint(1, 4)
        runs = [sorted({make(rng) for _ in range(rng.choice([1, 5, 400]))}) for make in makers]
        columns = [*map(pa.array, runs), pa.array([], pa.int64())]
        if len(kinds) > 1:
            runs = [list(map(str, run)) for run in runs]
        expected = sorted({value for run in runs for value in run})
        for ids, ranks in (merging.merge_ids(columns, 2), HostRenumberer().number(columns)):
            assert ids.to_pylist() == expected
            assert [[expected[rank] for rank in own] for own in ranks] == [*runs, []]


@pytest.mark.parametrize("largest", [40, 2**24, 2**31 - 1])
def test_the_first_weight_is_that_of_the_earliest_run(largest):
    rng = np.random.default_rng(1)
    keys = pack(*rng.choice([0, *rng.integers(largest, size=20), largest], (2, 3000)))
    weights, firsts = rng.random(len(keys)), {}
    for key, weight in zip(keys.tolist(), weights, strict=True):
        firsts.setdefault(key, weight)
    runs = map(sort_edges, np.array_split(keys, 7), np.array_split(weights, 7))
    merged = merging.merge_edges(runs, len(keys), "first", 2)
    assert list(zip(merged.keys, merged.weights, strict=True)) == sorted(firsts.items())
    assert merged.conflicts == len(keys) - len(firsts)
