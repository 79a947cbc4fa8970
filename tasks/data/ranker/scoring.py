"""Every vertex's log-odds. It is computed on the CPU, so that rank and predict agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.parts import Floats, Indices, Matrix, Part
from graphmill.engines.ranking import trees
from graphmill.engines.ranking.neighbourhoods import build_part, mean_operator
from graphmill.engines.ranking.quantiles import Quantiles
from graphmill.engines.ranking.selection import LogOdds, blended
from graphmill.storage.models import SageShape
from graphmill.tasks.data.ranker.inputs import Inputs
from graphmill.tasks.data.ranker.model import Ranker
from graphmill.tasks.data.ranker.stored import StoredFeatures
from graphmill.tasks.data.ranker.workers import driver_threads, stays_here
from graphmill.tasks.runtime.context import Context

# GraphSAGE's classes are 0 and 1, whatever the labels are.
POSITIVE = 1


def architecture_of(shape: SageShape) -> Architecture:
    return Architecture("sage", 2 * len(shape.columns), 2, shape.hidden, shape.layers)


@dataclass(frozen=True)
class SageGraph:
    """What GraphSAGE sees: sampled neighbours, and features as normal scores."""

    operator: Matrix
    features: Floats

    @classmethod
    def of(
        cls, inputs: Inputs, quantiles: Quantiles, columns: list[int], fanout: int, threads: int
    ) -> Self:
        operator = mean_operator(inputs.graph.csr(undirected=True), fanout)
        blocks = [quantiles.normal_scores(block, columns, threads) for block in inputs.blocks()]
        return cls(operator, blocks[0] if len(blocks) == 1 else np.concatenate(blocks))

    def part(self, number: int, vertices: Indices, layers: int) -> Part:
        return build_part(number, vertices, self.operator, self.features, layers)

    def log_odds(self, shape: SageShape, weights: Floats, threads: int) -> LogOdds:
        from graphmill.engines.gnn.inference import infer
        from graphmill.engines.gnn.network import Network
        from graphmill.engines.gnn.ops import open_ops

        whole = self.part(0, np.arange(len(self.features), dtype=np.int32), shape.layers)
        with open_ops(False, threads, "fp32") as ops:
            network = Network(architecture_of(shape), weights, ops)
            found = next(infer(network, [whole], None, POSITIVE)).scores.log_odds
        assert found is not None
        return found


def tree_margins(
    context: Context, inputs: Inputs, fitted: bytes, columns: Sequence[int] | None = None
) -> LogOdds:
    """If the table is not held here, the workers read and score it, a range of vertices each."""
    if inputs.matrix is not None:
        return trees.margins(fitted, next(inputs.blocks(columns)), driver_threads(context))
    stored, margins = inputs.stored.only(columns), np.empty(inputs.graph.vertices)
    pool = context.cluster.pool(small=stays_here(context, len(margins) * len(stored.names)))
    shared = stored, fitted, context.cluster.room(), pool.threads
    with context.progress("Scoring", len(margins)) as advance:
        ranges = (group.rows for group in stored.table.groups)
        for rows, found in pool.map(_range_margins, ranges, *shared):
            margins[rows.start : rows.stop] = found
            advance(len(rows))
    return margins


def _range_margins(
    rows: range, stored: StoredFeatures, fitted: bytes, room: int, threads: int
) -> LogOdds:
    return np.concatenate([trees.margins(fitted, b, threads) for b in stored.blocks(rows, room)])


def score(context: Context, model: Ranker, inputs: Inputs) -> LogOdds:
    description, threads = model.description, driver_threads(context)
    by_trees = by_sage = np.zeros(inputs.graph.vertices)
    if description.trees_share:
        by_trees = tree_margins(context, inputs, model.trees) + description.trees_offset
    if (shape := description.sage) and model.sage_weights is not None:
        graph = SageGraph.of(inputs, model.quantiles, shape.columns, shape.fanout, threads)
        by_sage = graph.log_odds(shape, model.sage_weights, threads) + description.sage_offset
    return blended(by_trees, by_sage, description.trees_share)
