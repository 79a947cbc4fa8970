"""Traversals of a graph, and the cache-blocked sparse product that the heavy ones run on."""
