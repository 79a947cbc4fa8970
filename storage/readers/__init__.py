"""Readers of graph files. `listing` finds the files, and `formats.open_edges` understands them."""
