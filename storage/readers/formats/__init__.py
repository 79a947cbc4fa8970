"""Graph file formats. `detect.open_edges` picks the reader."""
