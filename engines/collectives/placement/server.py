"""A training server's figures, and the network that several of them form."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from graphmill.engines.collectives.simulate.topology import SWITCHES, Link, Topology, mesh
from graphmill.engines.errors import Refusal


@dataclass(frozen=True)
class Processors:
    """A server's CPUs or accelerators. Figures are for one of them, and its links one way."""

    count: int
    memory: float
    memory_bandwidth: float
    power: float
    topology: str
    links: int
    link_bandwidth: float


@dataclass(frozen=True)
class Server:
    name: str
    cpus: Processors
    accelerators: Processors
    flops: float
    cpu_idle_power: float
    pcie_switches: int
    cpus_per_switch: int
    pcie_linked: bool
    pcie_bandwidth: float
    nics: int
    nics_on_cpus: bool
    nic_bandwidth: float
    latency: float
    nic_latency: float


def fabric(group: Processors, what: str) -> list[tuple[int, int, float]]:
    """The group's links, as (a, b, bandwidth). Member `count` is the switch, if there is one.

    Each member's links are split evenly among its neighbours, and those left over stay idle.
    """
    if group.topology in SWITCHES:
        return [(i, group.count, group.links * group.link_bandwidth) for i in range(group.count)]
    try:
        pairs = mesh(group.topology, group.count)
    except Refusal as refusal:
        raise Refusal(f"{what}.topology: {refusal}") from None
    degree = max(Counter(end for pair in pairs for end in pair).values(), default=1)
    if degree > group.links:
        raise Refusal(
            f"{what}.topology: a {group.topology} of {group.count} needs {degree} links on each, "
            f"and `links` is {group.links}"
        )
    return [(a, b, group.links // degree * group.link_bandwidth) for a, b in pairs]


def _host_links(server: Server, host: int, hosts: int) -> Iterator[tuple[str, str, float, str]]:
    def part(kind: str, number: int) -> str:
        return f"host{host}.{kind}{number}"

    groups = {"accelerator": server.accelerators, "cpu": server.cpus}
    for (kind, group), name in zip(groups.items(), ("accelerator", "CPU"), strict=True):
        for a, b, bandwidth in fabric(group, f"{kind}s"):
            far = part(kind, b) if b < group.count else f"host{host}.{kind}-{group.topology}"
            yield part(kind, a), far, bandwidth, f"{name} fabric"
    switches, pcie = server.pcie_switches, (server.pcie_bandwidth, "PCIe")
    for i in range(server.accelerators.count):
        yield part("accelerator", i), part("pcie", i * switches // server.accelerators.count), *pcie
    for switch in range(switches):
        for i in range(server.cpus_per_switch):
            cpu = (switch * server.cpus.count // switches + i) % server.cpus.count
            yield part("cpu", cpu), part("pcie", switch), *pcie
    for a, b in mesh("ring", switches) if server.pcie_linked else ():
        yield part("pcie", a), part("pcie", b), *pcie
    kind, holders = ("cpu", server.cpus.count) if server.nics_on_cpus else ("pcie", switches)
    for nic in range(server.nics if hosts > 1 else 0):
        yield part(kind, nic * holders // server.nics), "network", server.nic_bandwidth, "network"


def cluster(server: Server, hosts: int) -> Topology:
    """Servers behind one non-blocking switch. The accelerators are the ranks; the CPUs follow."""
    if hosts > 1 and not server.nics:
        raise Refusal(f"{server.name} has no NICs (nics.count), so {hosts} hosts cannot be joined")
    counts = {"accelerator": server.accelerators.count, "cpu": server.cpus.count}
    labels = [
        f"host{host}.{kind}{number}"
        for kind, count in counts.items()
        for host in range(hosts)
        for number in range(count)
    ]
    index = {label: number for number, label in enumerate(labels)}
    links = []
    for host in range(hosts):
        for a, b, bandwidth, kind in _host_links(server, host, hosts):
            ends = index.setdefault(a, len(index)), index.setdefault(b, len(index))
            latency = server.nic_latency if kind == "network" else server.latency
            links.append(Link(*ends, bandwidth, latency, kind))
    reducers = [
        n for label, n in index.items() if label.endswith(".accelerator-aggregating-switch")
    ]
    ranks = hosts * server.accelerators.count
    return Topology(server.name, ranks, list(index), links, reducers, hosts)
