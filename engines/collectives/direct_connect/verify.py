"""Check a plan as it is published: rows of names and numbers.

This shares no code with the planner, so that it cannot share a mistake.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

TOLERANCE = 1e-7


class InvalidPlan(Exception):
    """The plan breaks a rule. The message says which, and where."""


@dataclass(frozen=True)
class Limits:
    workers: int
    ports: int
    devices: int
    device_ports: int


@dataclass(frozen=True)
class PlanCost:
    load: float
    """The largest sum of shares on one cable."""
    hops: int
    """Up and down the deepest tree, from its best root."""


def _check_ports(limits: Limits, cables: Mapping[int, tuple[str, str]]) -> None:
    for cable, (a, b) in cables.items():
        if a == b:
            raise InvalidPlan(f"cable {cable} joins {a} to itself")
    kinds = {"w": (limits.workers, limits.ports), "a": (limits.devices, limits.device_ports)}
    for end, used in Counter(end for ends in cables.values() for end in ends).items():
        if not re.fullmatch(r"[wa](0|[1-9]\d*)", end) or int(end[1:]) >= kinds[end[0]][0]:
            raise InvalidPlan(f"a cable ends at {end}, which does not exist")
        if used > kinds[end[0]][1]:
            raise InvalidPlan(f"{end} uses {used} ports, and has {kinds[end[0]][1]}")


def _distances(neighbours: Mapping[str, list[str]], start: str) -> dict[str, int]:
    """Hops from `start` to each node that it reaches, nearest first."""
    distances, queue = {start: 0}, [start]
    for node in queue:
        for other in neighbours[node]:
            if other not in distances:
                distances[other] = distances[node] + 1
                queue.append(other)
    return distances


def _tree_hops(tree: int, links: list[tuple[str, str]], workers: set[str]) -> int:
    neighbours: dict[str, list[str]] = defaultdict(list)
    for a, b in links:
        neighbours[a].append(b)
        neighbours[b].append(a)
    reached = _distances(neighbours, "w0").keys()
    if missing := (workers - reached) or (neighbours.keys() - reached):
        raise InvalidPlan(f"tree {tree} misses {min(missing)}: no path joins it to w0")
    if len(links) >= len(reached):
        raise InvalidPlan(f"tree {tree} has a cycle")
    diameter = max(_distances(neighbours, next(reversed(reached))).values())
    return diameter + diameter % 2


def verify(
    limits: Limits, cables: Iterable[tuple[int, str, str]], trees: Iterable[tuple[int, float, int]]
) -> PlanCost:
    """Check rows of (cable, a, b) and (tree, share, cable); raise InvalidPlan at a fault."""
    ends: dict[int, tuple[str, str]] = {}
    for cable, a, b in cables:
        if cable in ends:
            raise InvalidPlan(f"cable {cable} is listed twice")
        ends[cable] = a, b
    _check_ports(limits, ends)
    shares: dict[int, float] = {}
    links: dict[int, list[tuple[str, str]]] = defaultdict(list)
    loads: dict[int, float] = defaultdict(float)
    for tree, share, cable in trees:
        if cable not in ends:
            raise InvalidPlan(f"tree {tree} uses cable {cable}, which is not in the wiring")
        if not share > 0 or shares.setdefault(tree, share) != share:
            raise InvalidPlan(f"tree {tree} does not have one positive share")
        links[tree].append(ends[cable])
        loads[cable] += share
    if abs(sum(shares.values()) - 1) > TOLERANCE:
        raise InvalidPlan(f"the shares sum to {sum(shares.values()):.9g}, not 1")
    workers = {f"w{worker}" for worker in range(limits.workers)}
    hops = max(_tree_hops(tree, each, workers) for tree, each in links.items())
    return PlanCost(max(loads.values()), hops)
