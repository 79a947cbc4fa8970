"""The part of the stage that times collectives on fixed wiring."""

from collections.abc import Sequence

from graphmill.configs.errors import InputError
from graphmill.configs.hardware import is_file
from graphmill.engines.collectives.direct_connect.network import NAME
from graphmill.engines.collectives.placement.server import cluster
from graphmill.engines.collectives.simulate import topology as topologies
from graphmill.engines.collectives.simulate.fixed import FixedNetwork, require_simulable
from graphmill.engines.collectives.simulate.topology import Topology
from graphmill.tasks.data.hardware import read_server, read_topology
from graphmill.tasks.runtime.findings import Diagram
from graphmill.tasks.stages.allreduce.study import CHART_SIZES, MEASURED, Study, Time, size_chart

MAX_CHARTED_RANKS = 16
MAX_DRAWN_NODES = 128


def described(study: Study) -> list[Topology]:
    """The topologies that come from files, and so bring their own numbers of ranks."""
    settings, sources = study.settings, study.context.sources
    files = {file.url: file for file in sources["topologies"]}.values()
    found = [read_topology(file, study.bandwidth, study.latency) for file in files]
    for source in sources["platform"]:
        server, _ = read_server(source)
        hosts = settings.hosts or -(-(settings.ranks or 1) // server.accelerators.count)
        require_simulable(server.name, hosts * server.accelerators.count)
        found.append(cluster(server, hosts))
    for topology in found:
        if settings.ranks not in (None, topology.ranks):
            raise InputError(
                f"allreduce.ranks is {settings.ranks}, but {topology.name} has {topology.ranks}"
            )
    return found


def named(study: Study) -> list[Topology]:
    names = dict.fromkeys(name for name in study.settings.topologies if not is_file(name))
    for name in names:
        require_simulable(name, study.ranks)
    return [topologies.named(name, study.ranks, study.bandwidth, study.latency) for name in names]


def require_distinct_names(networks: Sequence[Topology]) -> None:
    """A name is all that tells the networks' rows apart."""
    taken = {NAME, MEASURED}
    for topology in networks:
        if topology.name in taken:
            raise InputError(
                f"allreduce: the network name {topology.name!r} is taken; set another `name` in "
                "the topology or platform file"
            )
        taken.add(topology.name)


def diagram(topology: Topology) -> list[Diagram]:
    if topology.nodes > MAX_DRAWN_NODES:
        return []
    labels = [
        label.removeprefix("host0.") if topology.hosts == 1 else label for label in topology.labels
    ]
    labels = [label.replace("accelerator", "acc") for label in labels]
    edges, marked = [(link.a, link.b) for link in topology.links], list(topology.aggregating)
    note = "Orange devices aggregate." if marked else ""
    return [Diagram(f"Wiring: {topology.name}", labels, edges, note, marked=marked)]


def simulate(study: Study, networks: Sequence[Topology]) -> None:
    for topology in networks:
        network, ranks = FixedNetwork(topology), topology.ranks
        for collective, sizes in study.messages(ranks).items():
            wanted = sorted({*sizes, *(CHART_SIZES[::2] if ranks <= MAX_CHARTED_RANKS else ())})
            times = {}
            with study.context.progress(f"{collective} on {topology.name}", len(wanted)) as advance:
                for size in wanted:
                    times[size] = network.times(collective, size)
                    advance(1)
            study.times += [
                Time(topology.name, collective, ranks, len(topology.aggregating), size, *entry)
                for size in sizes
                for entry in times[size].items()
            ]
            if len(wanted) > 1:
                study.findings.append(size_chart(f"{collective} on {topology.name}", times))
        study.findings += diagram(topology)
