"""Triangle counts by cuGraph, for `--engine cugraph`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.mining.pattern import Pattern
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.multi_gpu import on_enough_gpus
from graphmill.tasks.runtime.context import Context


def uses_cugraph(context: Context, patterns: Mapping[str, Pattern]) -> bool:
    settings = context.settings.mine
    if context.settings.cluster.engine != "cugraph":
        return False
    more = settings.motifs or settings.list or settings.estimate or settings.explain
    more = bool(more or settings.triads or settings.around or settings.significance)
    if (
        more
        or settings.uses_labels
        or not all(p.size == 3 and p.is_clique and p.is_plain for p in patterns.values())
    ):
        context.note("cuGraph counts only triangles, and more is asked, so it is not used")
        return False
    return context.cluster.on_gpu("cugraph triangles", context.listener)


def count(context: Context) -> NDArray[np.int64] | None:
    """The triangles at each vertex, or None if the GPUs cannot hold the graph."""
    loaded, pool = context.graph, context.cluster.pool(small=True, gpu=True)
    with context.timed("kernel"):
        return on_enough_gpus(
            context,
            "counting triangles",
            lambda: dict(pool.map(_count, [loaded]))[loaded],
            lambda client: _count(loaded, client),
        )


def _count(loaded: StoredGraph, client: Any = None) -> NDArray[np.int64]:
    from graphmill.tasks.cluster.gpu import cugraph_calls

    return cugraph_calls.triangles(loaded.csr(undirected=True), client)
