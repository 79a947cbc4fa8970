"""Where the work runs. None of this changes a result."""

from functools import partial
from typing import Literal, Self

from pydantic import model_validator

from graphmill.configs import units
from graphmill.configs.base import Section, option, parsed_by


class ClusterSettings(Section):
    device: Literal["auto", "cpu", "gpu"] = option(
        "auto",
        "Where loading, kernels and training run; auto takes the GPUs for whatever passes a check.",
        hashed=False,
    )
    engine: Literal["graphmill", "cugraph"] = option(
        "graphmill",
        "Whose code runs PageRank, BFS, betweenness and triangle counts on a GPU.",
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
        "Memory that each local process may use, such as 2GB. A stage that needs more divides its "
        "work, or is refused. Default: no limit.",
        metavar="SIZE",
        hashed=False,
    )
    working_memory: str | None = option(
        None,
        "Memory for a process's arrays. A stage that needs more divides its work into pieces of "
        "this size. Default: what the memory limit, or else the machine, leaves after libraries.",
        metavar="SIZE",
        hashed=False,
    )

    _working_size = parsed_by(units.size, "working_memory")
    _sizes = parsed_by(partial(units.size, zero=True), "memory_limit")

    @model_validator(mode="after")
    def _cugraph_needs_a_gpu(self) -> Self:
        if self.engine == "cugraph" and self.device == "cpu":
            raise ValueError("the engine cugraph runs only on a GPU: leave out --device cpu")
        return self

    @property
    def memory_bytes(self) -> int | None:
        """The memory limit. Zero is none, as in Dask."""
        return units.size(self.memory_limit or 0, zero=True) or None

    @property
    def working_bytes(self) -> int | None:
        return units.size(self.working_memory) if self.working_memory else None

    @property
    def gpu_demand(self) -> str | None:
        """The flag that makes a missing GPU an error."""
        if self.device == "gpu":
            return "--device gpu"
        return "--engine cugraph" if self.engine == "cugraph" else None
