"""Splitting the vertices into parts of equal size and equal shares of the training vertices."""

from graphmill.engines.partition.balance import count_cut_edges, imbalance, part_sizes
from graphmill.engines.partition.child import ChildDied
from graphmill.engines.partition.methods import metis_parts, random_parts
from graphmill.engines.partition.multilevel import multilevel_parts
from graphmill.engines.partition.stream import stream_parts

__all__ = [
    "ChildDied",
    "count_cut_edges",
    "imbalance",
    "metis_parts",
    "multilevel_parts",
    "part_sizes",
    "random_parts",
    "stream_parts",
]
