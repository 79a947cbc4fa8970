"""Time transfers in SimGrid, for `benchmarks.allreduce`. It runs under the Python that has SimGrid.

Standard input is JSON: `links` as [a, b, bandwidth, latency], which must form a tree, and
`transfers` as [source, target, bytes, [transfers to wait for]]. It prints their finishing times.
"""

import json
import sys
from typing import Any

import simgrid

# Plain max-min sharing, without TCP's corrections.
OPTIONS = (
    "network/model:CM02",
    "network/crosstraffic:0",
    "network/TCP-gamma:0",
    "surf/precision:1e-15",
    # With its default lazy updates, some flows that wait out a latency end late.
    "network/optim:Full",
)


def build(links: list[list[Any]], ends: set[int]) -> dict[int, Any]:
    zone = simgrid.NetZone.create_full_zone("network")
    hosts = {node: zone.create_host(f"h{node}", 1e9).seal() for node in ends}
    near: dict[int, list[tuple[int, Any]]] = {}
    for a, b, bandwidth, latency in links:
        link = zone.create_split_duplex_link(f"{a}-{b}", bandwidth).set_latency(latency).seal()
        way = simgrid.LinkInRoute.Direction
        near.setdefault(a, []).append((b, simgrid.LinkInRoute(link, way.UP)))
        near.setdefault(b, []).append((a, simgrid.LinkInRoute(link, way.DOWN)))
    for source, host in hosts.items():
        paths: dict[int, list[Any]] = {source: []}
        queue = [source]
        for node in queue:
            for other, hop in near[node]:
                if other not in paths:
                    paths[other] = [*paths[node], hop]
                    queue.append(other)
        for target in ends - {source}:
            zone.add_route(host.netpoint, hosts[target].netpoint, None, None, paths[target], False)
    zone.seal()
    return hosts


def main() -> None:
    case = json.load(sys.stdin)
    transfers = case["transfers"]
    engine = simgrid.Engine(["peer", "--log=root.thres:error", *(f"--cfg={o}" for o in OPTIONS)])
    hosts = build(case["links"], {end for transfer in transfers for end in transfer[:2]})
    arrived = [simgrid.Semaphore(0) for _ in transfers]
    finishes = [0.0] * len(transfers)

    def carry(number: int) -> None:
        source, target, size, waits = transfers[number]
        for earlier in waits:
            arrived[earlier].acquire()
            arrived[earlier].release()
        if source != target:
            simgrid.Comm.sendto(hosts[source], hosts[target], size)
        finishes[number] = engine.clock
        arrived[number].release()

    for number, transfer in enumerate(transfers):
        simgrid.Actor.create(f"t{number}", hosts[transfer[0]], carry, number)
    engine.run()
    json.dump(finishes, sys.stdout)


if __name__ == "__main__":
    main()
