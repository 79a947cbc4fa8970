"""From descriptions of hardware to the engines' own types."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from graphmill.configs.errors import InputError
from graphmill.configs.hardware import Chip, ModuleFile, Platform, TopologyFile, read_hardware
from graphmill.engines.collectives.placement.server import Processors, Server, fabric
from graphmill.engines.collectives.simulate.topology import Link, Topology
from graphmill.engines.errors import Refusal
from graphmill.storage.sources import Source


def _processors(chip: Chip, count: int, topology: str) -> Processors:
    figures = chip.model_dump(include=set(Chip.model_fields))
    return Processors(count=count, topology=topology, **figures)


def read_server(
    source: Source, modules: Sequence[Source] = (), topology: str | None = None
) -> tuple[Server, list[str]]:
    """A platform, perhaps with other accelerators or other wiring, and its assumed figures."""
    platform, assumed = read_hardware(Platform, source.file.read(), source.url)
    module, name = platform.module, platform.name
    for other in modules:
        described, theirs = read_hardware(ModuleFile, other.file.read(), other.url)
        module, name = described.module, f"{name} with {PurePath(other.url).stem} modules"
        assumed = [each for each in assumed if not each.startswith("module.")]
        assumed += [each for each in theirs if each.startswith("module.")]
    cpus, pcie, nics = platform.cpus, platform.pcie, platform.nics
    accelerators = _processors(module, platform.accelerators.count, platform.accelerators.topology)
    if topology:
        accelerators = replace(accelerators, topology=topology)
    server = Server(
        name=name,
        cpus=_processors(cpus, cpus.count, cpus.topology),
        accelerators=accelerators,
        flops=module.flops,
        cpu_idle_power=cpus.idle_power,
        pcie_switches=pcie.switches,
        cpus_per_switch=pcie.cpus_each,
        pcie_linked=pcie.linked,
        pcie_bandwidth=pcie.bandwidth,
        nics=nics.count,
        nics_on_cpus=nics.attached_to == "cpus",
        nic_bandwidth=nics.bandwidth,
        latency=platform.latency,
        nic_latency=nics.latency,
    )
    try:
        fabric(server.cpus, "cpus")
        fabric(server.accelerators, "accelerators")
    except Refusal as refusal:
        raise InputError(f"{source.url}: {refusal}") from None
    return server, assumed


def read_topology(source: Source, bandwidth: float, latency: float) -> Topology:
    """A link's figures are its own, else the file's, else those given here."""
    file, _ = read_hardware(TopologyFile, source.file.read(), source.url)
    index = {node: number for number, node in enumerate(file.nodes)}
    links = [
        Link(
            index[link.a],
            index[link.b],
            link.bandwidth or file.bandwidth or bandwidth,
            next(each for each in (link.latency, file.latency, latency) if each is not None),
        )
        for link in file.links
    ]
    aggregators = [index[node] for node in file.aggregators]
    name = file.name or PurePath(source.url).stem
    try:
        return Topology(name, len(file.workers), file.nodes, links, aggregators, file.hosts)
    except Refusal as refusal:
        raise InputError(f"{source.url}: {refusal}") from None
