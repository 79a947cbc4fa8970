"""A plan in the forms that others take: published rows, a topology, and a schedule."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from graphmill.engines.collectives import algorithms, verify
from graphmill.engines.collectives.design import Plan
from graphmill.engines.collectives.direct import NAME, DirectConnect
from graphmill.engines.collectives.packing import centre
from graphmill.engines.collectives.schedule import Schedule
from graphmill.engines.collectives.topology import Link, Topology
from graphmill.engines.collectives.wiring import Wiring, adjacency


def cable_rows(wiring: Wiring) -> list[tuple[int, str, str]]:
    ends = enumerate(wiring.cables.tolist())
    return [(cable, wiring.name(a), wiring.name(b)) for cable, (a, b) in ends]


def tree_rows(plan: Plan) -> Iterator[tuple[int, float, int]]:
    shares = plan.packing.shares.tolist()
    return itertools.chain.from_iterable(
        zip(itertools.repeat(number), itertools.repeat(shares[number]), tree.tolist())
        for number, tree in enumerate(plan.packing.trees)
    )


def check(network: DirectConnect, devices: int, size: float, plan: Plan) -> None:
    """Have the verifier pass a plan, and the time that it claims."""
    limits = verify.Limits(network.workers, network.ports, devices, network.device_ports)
    verdict = verify.verify(limits, cable_rows(plan.wiring), tree_rows(plan))
    seconds = verdict.load * size / network.bandwidth + verdict.hops * network.latency
    if seconds > plan.seconds * (1 + verify.TOLERANCE):
        raise verify.Unsound(f"the plan claims {plan.seconds:.9g} s, and takes {seconds:.9g} s")


def as_topology(network: DirectConnect, wiring: Wiring) -> Topology:
    labels = [wiring.name(node) for node in range(wiring.nodes)]
    links = [Link(a, b, network.bandwidth, network.latency) for a, b in wiring.cables.tolist()]
    devices = range(wiring.workers, wiring.nodes)
    return Topology(NAME, wiring.workers, labels, links, devices)


def as_schedule(plan: Plan, chunks: int) -> Schedule:
    wiring, parents = plan.wiring, []
    for tree in plan.packing.trees:
        graph = adjacency(wiring.nodes, wiring.cables[tree])
        parents.append(breadth_first_order(graph, centre(wiring, tree)[0])[1].astype(np.int64))
    return algorithms.trees(parents, plan.packing.shares.tolist(), chunks)
