"""A network that cannot fit is refused before it is made."""

import numpy as np
import pandas as pd
import pytest

import graphmill
from graphmill import InputError
from graphmill.tasks.cluster.gpu.memory import torch_has_cuda
from graphmill.tasks.cluster.memory import CUDA_LIBRARY_BYTES

IDS = np.arange(4000)
RING = pd.DataFrame({"src": IDS, "dst": np.roll(IDS, 1)})
NODES = pd.DataFrame({"id": IDS, "label": IDS % 2, "x": IDS % 3})


def limit(megabytes):
    """A limit that leaves the same room under either build of PyTorch."""
    return f"{megabytes + CUDA_LIBRARY_BYTES // 10**6 * torch_has_cuda()} MB"


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return {"store": tmp_path_factory.mktemp("store"), "workers": 1, "quiet": True}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": 10**12}, "--hidden 1000000000000.* needs at least .* has .*lower --hidden"),
        ({"hidden": 10**400}, "lower --hidden"),
        ({"hidden": 10**7, "layers": 3}, "lower --hidden or --layers"),
        ({"embedding_dim": 10**12}, "lower --embedding-dim or --embedding-cache"),
        ({"hidden": 10**12, "workers": 2}, "in each of 2 workers"),
        ({"hidden": 10**7, "memory_limit": "600MB"}, "--memory-limit allows 600 MB"),
        (
            {"nodes": NODES.assign(label=IDS), "hidden": 3000, "memory_limit": limit(600)},
            "4,000 classes.*--label-col",
        ),
    ],
)
def test_training_that_cannot_fit_is_refused(here, options, message):
    with pytest.raises(InputError, match=message):
        graphmill.train(RING, **{"nodes": NODES, "epochs": 1} | here | options)


def test_a_cache_lets_a_table_fit_in_training_and_scoring(here):
    # The table takes 64 MB, and torch 350.
    options = {"nodes": NODES, **here}
    model = {"embedding_dim": 4000, "hidden": 2, "epochs": 1}
    with pytest.raises(InputError, match="--embedding-cache"):
        graphmill.train(RING, memory_limit=limit(500), **model, **options)
    trained = graphmill.train(
        RING, memory_limit=limit(500), embedding_cache=0.9, **model, **options
    )
    options["model_file"] = trained.metrics["model_file"]
    with pytest.raises(InputError, match=rf"predict: .*--embedding-dim 4000.* allows {limit(390)}"):
        graphmill.predict(RING, memory_limit=limit(390), **options)
    assert graphmill.predict(RING, memory_limit=limit(500), **options).metrics["vertices"] == 4000


def test_scoring_is_not_refused_for_the_optimisers_state(here):
    # The weights take 25 MB, and training holds seven copies of them.
    options = {"nodes": NODES.head(40), **here}
    graph, model = RING.head(40) % 40, {"hidden": 2500, "layers": 3, "epochs": 1}
    with pytest.raises(InputError, match="lower --hidden"):
        graphmill.train(graph, memory_limit=limit(480), **model, **options)
    options["model_file"] = graphmill.train(graph, **model, **options).metrics["model_file"]
    assert graphmill.predict(graph, memory_limit=limit(480), **options).metrics["vertices"] == 40
