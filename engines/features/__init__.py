"""Per-vertex statistics of amounts, of event times, and of the neighbours' values."""
