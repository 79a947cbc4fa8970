"""Settings of the place stage."""

from functools import partial

from graphmill.configs import units
from graphmill.configs.base import StageSection, option, parsed_by


class PlaceSettings(StageSection):
    """Find where a model's embedding tables belong on a platform."""

    platform: str = option(
        "zion", "zion, big-basin, hgx-h100, or a YAML file.", path="or-name", metavar="NAME"
    )
    hosts: int = option(1, "Servers of that platform.", metavar="N", ge=1, le=128)
    run: str | None = option(
        None, "Take the sizes from this run's training.", metavar="RUN", hashed=False
    )
    embedding_bytes: str | None = option(
        None, "Size of the embedding tables, such as 500GB.", metavar="SIZE"
    )
    dense_bytes: str | None = option(
        None, "Size of the dense model, which every accelerator holds.", metavar="SIZE"
    )
    read_bytes: str | None = option(
        None,
        "Embedding rows read in a step, by all accelerators. Default: what training read, else "
        "4 KiB a sample.",
        metavar="SIZE",
    )
    batch: int | None = option(
        None,
        "Samples in a step, over all accelerators. Default: training's, else 65,536.",
        metavar="N",
        ge=1,
        lt=2**63,
    )
    skew: float | None = option(
        None,
        "The share of reads that the hottest fifth of the rows takes. Default: what training "
        "measured, else 0.8.",
        metavar="SHARE",
        ge=0.2,
        lt=1,
    )
    accelerator_topology: str | None = option(
        None,
        "Rewire each server's accelerators: switch, aggregating-switch, ring, torus, hypercube, "
        "twisted-hypercube, hybrid-cube-mesh or full-mesh.",
        metavar="NAME",
    )
    accelerator: str | None = option(
        None,
        "Fit the accelerator module of this other platform or YAML file.",
        path="or-name",
        metavar="NAME",
    )

    _sizes = parsed_by(
        partial(units.size, zero=True), "embedding_bytes", "dense_bytes", "read_bytes"
    )
