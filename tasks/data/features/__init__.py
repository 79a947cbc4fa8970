"""Vertex features: the node table's own, and those computed from the graph."""
