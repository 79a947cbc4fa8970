"""Where work runs: the Dask cluster, pools of workers, gangs of ranks, and GPUs."""
