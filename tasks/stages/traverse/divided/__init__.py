"""Traversals of a graph that does not fit one process, on ranges of its vertices."""
