"""Mining on the CPU: the Numba generator, and the kernels that no plan describes."""
