"""Algorithms on arrays. Nothing here imports Prefect, Dask, pydantic or RAPIDS."""
