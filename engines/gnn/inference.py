"""Applying a network to parts, through the same operators that it was trained with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.gnn.csr import inverse_index
from graphmill.engines.gnn.embeddings import AggregateExchange, EmbeddingOptions, EmbeddingTable
from graphmill.engines.gnn.network import Network, log_odds
from graphmill.engines.gnn.parts import Floats, Indices, Part
from graphmill.engines.gnn.records import PartScores
from graphmill.engines.gnn.shard import Shard


@dataclass(frozen=True)
class PartOutput:
    part: int
    scores: PartScores
    hidden: Floats
    """The last hidden layer."""


def infer(
    network: Network,
    parts: Iterable[Part],
    table: EmbeddingTable | None = None,
    positive: int | None = None,
) -> Iterator[PartOutput]:
    """Score every owned vertex, a part at a time. With a table this is a collective."""

    def shard_of(part: Part) -> Shard:
        owned = [np.arange(len(part.vertices))]
        return Shard(part, owned, network.architecture, network.ops, training=False)

    shards: Iterable[Shard] = map(shard_of, parts)
    if table:
        shards = list(shards)
        aggregates = AggregateExchange(table, shards, training=False)
        aggregates.fetch(network.weights["projection"])

    def score(i: int, shard: Shard) -> PartOutput:
        first = network.first_layer(shard.inputs)
        if table:
            aggregates.add_to(i, first)
        *_, hidden, logits = network.forward(first.relu_(), shard.hops[0])
        scores = part_scores(shard.vertices, logits, positive)
        return PartOutput(shard.number, scores, hidden[: len(logits)].cpu().numpy())

    # Unlike a loop, `map` lets go of one part before it reads the next.
    yield from map(score, count(), shards)


def part_scores(vertices: Indices, logits: Tensor, positive: int | None) -> PartScores:
    probabilities = logits.softmax(1)
    if positive is None:
        return PartScores(vertices, probabilities.cpu().numpy(), None)
    odds = log_odds(logits, positive)
    # Derived from the log-odds, so that both rank the vertices in the same order.
    probabilities[:, positive] = odds.sigmoid()
    return PartScores(vertices, probabilities.cpu().numpy(), odds.cpu().numpy())


def frozen_table(
    network: Network,
    parts: Iterable[Part],
    options: EmbeddingOptions,
    blocks: Iterable[tuple[Indices, Floats]],
) -> EmbeddingTable:
    """A saved model's embeddings for all parts, on one rank, from blocks of (vertices, rows).

    Rows whose vertex is -1 are skipped, and a vertex that gets no row has zeros.
    """
    architecture, ops, no_targets = network.architecture, network.ops, [np.empty(0, np.intp)]
    shards = [Shard(part, no_targets, architecture, ops, training=True) for part in parts]
    table = EmbeddingTable(shards, architecture.embedding_dim, options, 0, Communicator(), ops)
    for slots in table.layout.spans():
        table.rows.write(slots, torch.zeros(len(slots), table.dim))
    slot_of = inverse_index(table.layout.vertices, options.vertices)
    for vertices, rows in blocks:
        known = vertices >= 0
        slots = slot_of[vertices[known]].astype(np.int64)
        table.rows.write(slots, torch.from_numpy(rows[known]))
    return table
