"""Tables of edges or vertices, and the choice of their columns."""
