"""What stages need to use GPUs: checks against the CPU, one memory pool, workers and cuGraph.

Nothing here makes a CUDA call or imports RAPIDS until it is called.
"""
