"""Applying a network to parts, through the same operators that it was trained with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from graphmill.engines.gnn.embeddings import Spread, Table
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.parts import Floats, Indices, Part
from graphmill.engines.gnn.shard import Shard


@dataclass(frozen=True)
class Scored:
    """One part's owned vertices."""

    part: int
    vertices: Indices
    probabilities: Floats
    hidden: Floats
    """The last hidden layer."""


def infer(network: Network, parts: Iterable[Part], table: Table | None = None) -> Iterator[Scored]:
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
        probabilities = logits.softmax(1).cpu().numpy()
        yield Scored(
            shard.number, shard.vertices, probabilities, hidden[: len(logits)].cpu().numpy()
        )
