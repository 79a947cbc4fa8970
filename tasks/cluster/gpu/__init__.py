"""What stages need to use GPUs: which paths are sound, one memory pool, workers and cuGraph.

Nothing here makes a CUDA call or imports RAPIDS until it is called.
"""
