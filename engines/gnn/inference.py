"""Applying a network to parts, through the same operators that it was trained with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from graphmill.engines.gnn.embeddings import Spread, Table, TableOptions
from graphmill.engines.gnn.network import Network, log_odds
from graphmill.engines.gnn.parts import Floats, Indices, Part, positions
from graphmill.engines.gnn.scores import PartScores
from graphmill.engines.gnn.shard import Shard
from graphmill.engines.gnn.wire import Wire


@dataclass(frozen=True)
class Scored(PartScores):
    part: int
    hidden: Floats
    """The last hidden layer."""

    @property
    def scores(self) -> PartScores:
        """Without the hidden layer, which is large."""
        return PartScores(self.vertices, self.probabilities, self.log_odds)


def infer(
    network: Network, parts: Iterable[Part], table: Table | None = None, positive: int | None = None
) -> Iterator[Scored]:
    """Score every owned vertex, a part at a time. With a table this is a collective."""
    ops = network.ops
    shards: Iterable[Shard] = (
        Shard(part, [np.arange(len(part.vertices))], network.architecture, ops, learning=False)
        for part in parts
    )
    if table:
        shards = list(shards)
        spread = Spread(table, shards, learning=False)
        spread.fetch(network.weight["projection"])
    for i, shard in enumerate(shards):
        first = network.first_layer(shard.inputs)
        if table:
            spread.add_to(i, first)
        *_, hidden, logits = network.forward(first.relu_(), shard.hops[0])
        probabilities, odds = logits.softmax(1), None
        if positive is not None:
            odds = log_odds(logits, positive)
            # Taken from the log-odds, so that rounding cannot put the two in different orders.
            probabilities[:, positive] = odds.sigmoid()
        yield Scored(
            shard.vertices,
            probabilities.cpu().numpy(),
            None if odds is None else odds.cpu().numpy(),
            shard.number,
            hidden[: len(logits)].cpu().numpy(),
        )


def fixed_table(
    network: Network,
    parts: Iterable[Part],
    options: TableOptions,
    blocks: Iterable[tuple[Indices, Floats]],
) -> Table:
    """All parts' embeddings on one rank, from blocks of (vertices, rows). -1 stands for no vertex,
    and a vertex that gets no row has zeros."""
    architecture, ops, nothing = network.architecture, network.ops, [np.empty(0, np.intp)]
    shards = [Shard(part, nothing, architecture, ops, learning=True) for part in parts]
    table = Table(shards, architecture.embedding_dim, options, 0, Wire(), ops)
    for slots in table.layout.spans():
        table.rows.write(slots, torch.zeros(len(slots), table.dim, device=ops.device))
    places = positions(table.layout.vertices, options.vertices)
    for vertices, rows in blocks:
        here = vertices >= 0
        slots = places[vertices[here]].astype(np.int64)
        table.rows.write(slots, torch.from_numpy(rows[here]).to(ops.device))
    return table
