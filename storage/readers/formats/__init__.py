"""Graph file formats. `detect.open_edge_files` picks the reader."""
