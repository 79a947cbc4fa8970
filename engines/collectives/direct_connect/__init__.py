"""Planning an allreduce on a direct-connect network: its wiring, and a packing of trees on it."""
