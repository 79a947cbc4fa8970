"""Where the work runs. None of this changes a result."""

from typing import Literal

from graphmill.configs.base import Section, option


class ClusterSettings(Section):
    device: Literal["auto", "cpu", "gpu"] = option(
        "auto",
        "Where kernels and training run; auto takes the GPUs if there are any.",
        hashed=False,
    )
    workers: int | None = option(
        None,
        "Dask worker processes. Default: one a GPU, or one a core up to 4.",
        hashed=False,
        ge=1,
    )
    threads: int | None = option(
        None,
        "Kernel threads in each worker. Default: an equal share of the cores.",
        hashed=False,
        ge=1,
        le=1024,
    )
    scheduler: str | None = option(
        None,
        "Address of a running Dask scheduler, to use in place of local workers.",
        metavar="ADDRESS",
        hashed=False,
    )
    memory_limit: str | None = option(
        None,
        "Memory that each local worker may use, such as 2GB. Default: no limit.",
        metavar="SIZE",
        hashed=False,
    )
