"""Settings of the allreduce stage."""

from typing import Literal, Self

from pydantic import field_validator, model_validator

from graphmill.configs import units
from graphmill.configs.base import StageSection, option, parsed_by

MAX_RANKS = 4096


class AllreduceSettings(StageSection):
    """Time collectives on a cluster network, and plan its wiring."""

    ranks: int | None = option(
        None,
        "Workers that take part. Default: what the platform or topology file holds, else one for "
        "each part trained, else 16.",
        metavar="N",
        ge=2,
        le=MAX_RANKS,
    )
    bytes: list[str] = option(
        [],
        "Size of one rank's buffer, such as 64MiB. Default: what training sent, else 64MiB.",
        flag="--bytes",
        metavar="SIZE",
    )
    bandwidth: str = option(
        "100Gbit", "One link, one way: 100Gbit, or bytes a second.", metavar="B"
    )
    latency: str = option("1us", "One hop: 1us, or seconds.", metavar="TIME")
    collective: Literal["allreduce", "all-to-all"] = option("allreduce", "The collective to time.")
    ports: int | None = option(
        None,
        "Ports of each worker in a reconfigurable direct-connect network. Default: 4.",
        metavar="D",
        ge=1,
        le=64,
    )
    aggregators: str | None = option(
        None,
        "Aggregation devices: a count, or a range such as 0..20. Default: enough for a full tree "
        "on every port.",
        metavar="M",
    )
    aggregator_ports: int | None = option(
        None, "Ports of each aggregation device. Default: 8.", metavar="P", ge=3, le=1024
    )
    target: str | None = option(
        None, "Find the fewest devices that finish the largest size in this time.", metavar="TIME"
    )
    topologies: list[str] = option(
        [],
        "Fixed wiring: switch, aggregating-switch, ring, torus, torus:4x4x4, hypercube, "
        "twisted-hypercube, hybrid-cube-mesh, full-mesh, nodes, nodes:4, or a YAML file.",
        flag="--topology",
        path="or-name",
        metavar="NAME",
    )
    platform: str | None = option(
        None,
        "A server's own wiring: zion, big-basin, hgx-h100, or a YAML file.",
        path="or-name",
        metavar="NAME",
    )
    hosts: int | None = option(
        None, "Servers of that platform. Default: as many as the ranks need.", metavar="N", ge=1
    )
    calibrate: str | None = option(
        None,
        "Measured times, as nccl-tests prints them or as CSV (bytes,time_us).",
        metavar="FILE",
        path=True,
    )

    _sizes = parsed_by(units.size, "bytes")
    _rates = parsed_by(units.rate, "bandwidth")
    _times = parsed_by(units.duration, "latency", "target")

    @field_validator("aggregators")
    @classmethod
    def _counts(cls, text: str | None) -> str | None:
        if text is not None and units.counts(text).stop > 100_001:
            raise ValueError(f"{text!r} is more than the 100,000 devices that can be planned")
        return text

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.hosts is not None and self.platform is None:
            raise ValueError("hosts counts the servers of a platform, and no platform is given")
        if self.target is not None and self.collective != "allreduce":
            raise ValueError("a target needs the allreduce: aggregation does not speed all-to-all")
        return self

    @property
    def direct_connect(self) -> bool:
        """Whether to plan a direct-connect network: when asked to, or when nothing else is."""
        asked = (self.ports, self.aggregators, self.aggregator_ports, self.target)
        other = self.topologies or self.platform or self.calibrate
        return any(value is not None for value in asked) or not other
