"""The passes over the arcs, as CUDA kernels."""
