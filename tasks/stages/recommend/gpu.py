"""The check of the graph filter and the embedding model's shortlists against the CPU's."""

import numpy as np

from graphmill.engines.cuda import Device, open_device
from graphmill.engines.recommending.embedding import EmbeddingWeights
from graphmill.engines.recommending.graph_filter import FilterWeights
from graphmill.engines.recommending.interactions import Floats, interactions, item_counts
from graphmill.engines.recommending.models import embedding_maker, filter_maker
from graphmill.engines.recommending.recommender import Recommender
from graphmill.tasks.cluster.gpu.comparison import compare, sample_graph

_USERS, _DIM, _TOP = 40, 20, 10


def check() -> None:
    graph = sample_graph(False)
    matrix = interactions(graph.sources(), graph.targets, (graph.vertices,) * 2)
    histories, counts = matrix[:_USERS], item_counts(matrix)
    rows = np.random.default_rng(0).random((graph.vertices, _DIM), np.float32)

    def results(device: Device | None) -> dict[str, Floats]:
        """Scores, because rounding may change the order of items that are nearly tied."""
        graph_filter = filter_maker(matrix, device)(FilterWeights())
        make_embedding = embedding_maker(
            lambda: [(0, rows[:700]), (700, rows[700:])], _DIM, counts, device
        )
        embedding = Recommender(counts, embedding=make_embedding(EmbeddingWeights(0.1)))
        some_items = np.tile(np.arange(_TOP, dtype=np.int32), (_USERS, 1))
        return {
            "the filter's best scores": Recommender(counts, graph_filter).top(histories, _TOP)[1],
            "the hops' scores": graph_filter.signals(histories, some_items, 2),
            "the embedding model's best scores": embedding.top(histories, _TOP)[1],
        }

    on_cpu = results(None)
    for name, values in results(open_device()).items():
        compare(name, values, on_cpu[name], 1e-4)
