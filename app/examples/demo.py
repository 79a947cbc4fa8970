"""The demo's graph: people in towns, who know their neighbours and those who share a hobby.

The label is the hobby, and a person's own features only hint at it. The informative edges are
the long ones, which are those that a partition by place cuts. So dropping cut edges costs
accuracy, and an approximation of them wins it back.
"""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.spatial import KDTree

from graphmill.storage.files import Location
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import StageResult
from graphmill.tasks.runtime.runner import run_stage
from graphmill.tasks.runtime.settings import Settings

_HOBBIES = ("chess", "climbing", "cooking", "gardening", "music", "sailing")
_PEOPLE = 4000
_TOWNS = 16
_NEIGHBOURS = 7
_HOBBY_TIES = 4 * _PEOPLE
_FEATURES = 32
# The length of a hobby's mark on the features, against noise of 1 in each.
_SIGNAL = 2.0


def write_demo(folder: Location, seed: int) -> None:
    """Write `edges.parquet` and `nodes.parquet`."""
    random = np.random.default_rng(seed)
    hobby = random.integers(len(_HOBBIES), size=_PEOPLE)
    src, dst = np.concatenate([_neighbours(random), _hobby_ties(random, hobby)], axis=1)
    pairs = np.unique(np.sort([src, dst], axis=0)[:, src != dst], axis=1)

    marks = np.linalg.qr(random.normal(size=(_FEATURES, len(_HOBBIES))))[0].T
    features = _SIGNAL * marks[hobby] + random.normal(size=(_PEOPLE, _FEATURES))
    ids = np.array([f"p{person:04d}" for person in range(_PEOPLE)])
    tables = {
        "edges": {"src": ids[pairs[0]], "dst": ids[pairs[1]]},
        "nodes": {
            "id": ids,
            "label": np.array(_HOBBIES)[hobby],
            "split": random.choice(["train", "val", "test"], _PEOPLE, p=[0.3, 0.2, 0.5]),
            "features": pa.FixedSizeListArray.from_arrays(
                features.astype(np.float32).ravel(), _FEATURES
            ),
        },
    }
    for name, columns in tables.items():
        content = io.BytesIO()
        pq.write_table(pa.table(columns), content)
        (folder / f"{name}.parquet").replace(content.getvalue())


def against_no_approximation(settings: Settings, trained: StageResult) -> Table:
    """Train once more, with the cut edges dropped, to show what the approximation is worth."""
    bare = settings.changed("approximate", approximation="none").changed("cluster", workers=1)
    results = {
        "none": run_stage(
            "train", bare.model_copy(update={"output": None, "csv": False}), Listener()
        ),
        settings.approximate.approximation: trained,
    }
    return Table(
        "What the approximation is worth",
        ["approximation", "test accuracy", "rows a vertex"],
        [
            [name, r.metrics["test_accuracy"], r.metrics["rows_ratio"]]
            for name, r in results.items()
        ],
        "`graphmill compare` does this for every approximation, on your own graph.",
        units={"test accuracy": "share"},
    )


def _neighbours(random: np.random.Generator) -> NDArray[np.int64]:
    towns = 20 * random.uniform(size=(_TOWNS, 2))
    homes = towns[random.integers(_TOWNS, size=_PEOPLE)] + random.normal(size=(_PEOPLE, 2))
    nearest = KDTree(homes).query(homes, _NEIGHBOURS + 1)[1]
    return np.array([np.repeat(np.arange(_PEOPLE), _NEIGHBOURS + 1), np.ravel(nearest)])


def _hobby_ties(random: np.random.Generator, hobby: NDArray[np.int64]) -> NDArray[np.int64]:
    """A few people are far better known than the rest."""
    fame = 1 + random.pareto(2.5, _PEOPLE)
    ties = []
    for kind in range(len(_HOBBIES)):
        members = np.flatnonzero(hobby == kind)
        odds = fame[members] / fame[members].sum()
        ties.append(random.choice(members, (2, _HOBBY_TIES // len(_HOBBIES)), p=odds))
    return np.concatenate(ties, axis=1)
