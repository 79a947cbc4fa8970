"""Mining on a GPU: the CUDA generator, and the kernels that no plan describes."""
