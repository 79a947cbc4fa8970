"""Splitting the vertices into parts of equal size and equal shares of the training vertices."""

from graphmill.engines.partition.balance import imbalance
from graphmill.engines.partition.child import ChildDied
from graphmill.engines.partition.methods import metis_bytes, metis_parts, random_parts
from graphmill.engines.partition.stream import stream_parts

__all__ = ["ChildDied", "imbalance", "metis_bytes", "metis_parts", "random_parts", "stream_parts"]
