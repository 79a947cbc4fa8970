"""A plan as rows for the stored tables and the verifier, and as a topology for the simulator."""

import itertools
from collections.abc import Iterator

from graphmill.engines.collectives.direct_connect import verify
from graphmill.engines.collectives.direct_connect.candidate import AllreducePlan
from graphmill.engines.collectives.direct_connect.network import NAME, DirectConnect
from graphmill.engines.collectives.direct_connect.wiring import Wiring
from graphmill.engines.collectives.simulate.topology import Link, Topology


def cable_rows(wiring: Wiring) -> list[tuple[int, str, str]]:
    ends = enumerate(wiring.cables.tolist())
    return [(cable, wiring.name(a), wiring.name(b)) for cable, (a, b) in ends]


def tree_rows(plan: AllreducePlan) -> Iterator[tuple[int, float, int]]:
    shares = plan.packing.shares.tolist()
    return itertools.chain.from_iterable(
        zip(itertools.repeat(number), itertools.repeat(shares[number]), tree.tolist())
        for number, tree in enumerate(plan.packing.trees)
    )


def check(network: DirectConnect, devices: int, size: float, plan: AllreducePlan) -> None:
    """Raise InvalidPlan if a plan breaks a rule, or is slower than it claims."""
    limits = verify.Limits(network.workers, network.ports, devices, network.device_ports)
    verdict = verify.verify(limits, cable_rows(plan.wiring), tree_rows(plan))
    seconds = verdict.load * size / network.bandwidth + verdict.hops * network.latency
    if seconds > plan.seconds * (1 + verify.TOLERANCE):
        raise verify.InvalidPlan(f"the plan claims {plan.seconds:.9g} s, and takes {seconds:.9g} s")


def as_topology(network: DirectConnect, wiring: Wiring) -> Topology:
    labels = [wiring.name(node) for node in range(wiring.nodes)]
    links = [Link(a, b, network.bandwidth, network.latency) for a, b in wiring.cables.tolist()]
    devices = range(wiring.workers, wiring.nodes)
    return Topology(NAME, wiring.workers, labels, links, devices)
