"""Check a plan as it is published: rows of names and numbers.

This shares no code with the planner, so that it cannot share a mistake.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

TOLERANCE = 1e-7


class Unsound(Exception):
    """The plan breaks a rule. The message says which, and where."""


@dataclass(frozen=True)
class Limits:
    workers: int
    ports: int
    devices: int
    device_ports: int


@dataclass(frozen=True)
class Verdict:
    load: float
    """The largest sum of shares on one cable."""
    hops: int
    """Up and down the deepest tree, from its best root."""


def _check_ports(limits: Limits, cables: Mapping[int, tuple[str, str]]) -> None:
    for cable, (a, b) in cables.items():
        if a == b:
            raise Unsound(f"cable {cable} joins {a} to itself")
    kinds = {"w": (limits.workers, limits.ports), "a": (limits.devices, limits.device_ports)}
    for end, used in Counter(end for ends in cables.values() for end in ends).items():
        if not re.fullmatch(r"[wa](0|[1-9]\d*)", end) or int(end[1:]) >= kinds[end[0]][0]:
            raise Unsound(f"a cable ends at {end}, which does not exist")
        if used > kinds[end[0]][1]:
            raise Unsound(f"{end} uses {used} ports, and has {kinds[end[0]][1]}")


def _farthest(near: Mapping[str, list[str]], start: str) -> tuple[str, int, set[str]]:
    seen, layer, steps = {start}, [start], 0
    while True:
        following = []
        for node in layer:
            for other in near[node]:
                if other not in seen:
                    seen.add(other)
                    following.append(other)
        if not following:
            return layer[0], steps, seen
        layer, steps = following, steps + 1


def _tree_hops(tree: int, links: list[tuple[str, str]], workers: set[str]) -> int:
    near: dict[str, list[str]] = defaultdict(list)
    for a, b in links:
        near[a].append(b)
        near[b].append(a)
    far, _, reached = _farthest(near, "w0")
    if missing := (workers - reached) or (near.keys() - reached):
        raise Unsound(f"tree {tree} misses {min(missing)}: no path joins it to w0")
    if len(links) >= len(reached):
        raise Unsound(f"tree {tree} has a cycle")
    diameter = _farthest(near, far)[1]
    return diameter + diameter % 2


def verify(
    limits: Limits,
    cables: Iterable[tuple[int, str, str]],
    trees: Iterable[tuple[int, float, int]],
) -> Verdict:
    """Take rows of (cable, a, b) and of (tree, share, cable); raise Unsound at the first fault."""
    ends: dict[int, tuple[str, str]] = {}
    for cable, a, b in cables:
        if cable in ends:
            raise Unsound(f"cable {cable} is listed twice")
        ends[cable] = a, b
    _check_ports(limits, ends)
    shares: dict[int, float] = {}
    links: dict[int, list[tuple[str, str]]] = defaultdict(list)
    loads: dict[int, float] = defaultdict(float)
    for tree, share, cable in trees:
        if cable not in ends:
            raise Unsound(f"tree {tree} uses cable {cable}, which is not laid")
        if not share > 0 or shares.setdefault(tree, share) != share:
            raise Unsound(f"tree {tree} does not have one positive share")
        links[tree].append(ends[cable])
        loads[cable] += share
    if abs(sum(shares.values()) - 1) > TOLERANCE:
        raise Unsound(f"the shares sum to {sum(shares.values()):.9g}, not 1")
    workers = {f"w{worker}" for worker in range(limits.workers)}
    hops = max(_tree_hops(tree, each, workers) for tree, each in links.items())
    return Verdict(max(loads.values()), hops)
