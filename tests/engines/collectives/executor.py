"""Perform a schedule on real arrays, to prove that it leaves the right result on every rank."""

import random

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order

from graphmill.engines.collectives.direct_connect.candidate import AllreducePlan
from graphmill.engines.collectives.direct_connect.packing import centre
from graphmill.engines.collectives.direct_connect.wiring import adjacency
from graphmill.engines.collectives.simulate import algorithms
from graphmill.engines.collectives.simulate.schedule import Schedule


def execute(schedule: Schedule, inputs: NDArray[np.generic], seed: int = 0) -> NDArray[np.generic]:
    """Give each rank's result, from a row of `inputs` for each.

    Transfers leave and arrive in a random order that keeps only the schedule's stated waits, so a
    missing wait shows as a wrong result. Nodes that are not ranks start with zeros.
    """
    ranks, length = inputs.shape
    bounds = np.rint(schedule.bounds * length).astype(np.int64).tolist()
    transfers = schedule.transfers.tolist()
    nodes = max(ranks, 1 + max(max(transfer[:2]) for transfer in transfers))
    buffers = np.zeros((nodes, bounds[-1]), inputs.dtype)
    buffers[:ranks, :length] = inputs
    needs, follows = schedule.needs, schedule.follows
    # Event t is the departure of transfer t, and `count + t` its arrival.
    count = len(transfers)
    waits = [*needs.in_degrees().tolist(), *(follows.in_degrees() + 1).tolist()]
    possible = [event for event in range(count) if not waits[event]]
    in_flight: dict[int, NDArray[np.generic]] = {}
    chance, arrived = random.Random(seed), 0
    while possible:
        pick = chance.randrange(len(possible))
        possible[pick], possible[-1] = possible[-1], possible[pick]
        arrives, number = divmod(possible.pop(), count)
        source, target, first, blocks, into, add = transfers[number]
        if arrives:
            payload, place = (
                in_flight.pop(number),
                buffers[target, bounds[into] : bounds[into + blocks]],
            )
            if len(place) != len(payload):
                raise ValueError(f"a buffer of {length} items does not cut into equal blocks")
            place[:] = np.add(place, payload) if add else payload
            arrived += 1
            freed = [
                *needs.successors[needs.starts[number] : needs.starts[number + 1]],
                *count + follows.successors[follows.starts[number] : follows.starts[number + 1]],
            ]
        else:
            in_flight[number] = buffers[source, bounds[first] : bounds[first + blocks]].copy()
            freed = [count + number]
        for event in freed:
            waits[event] -= 1
            if not waits[event]:
                possible.append(event)
    if arrived < count:
        raise ValueError("the schedule deadlocks: its transfers wait for each other")
    return buffers[:ranks, bounds[-1] - length :]


def as_schedule(plan: AllreducePlan, chunks: int) -> Schedule:
    wiring, parents = plan.wiring, []
    for tree in plan.packing.trees:
        graph = adjacency(wiring.nodes, wiring.cables[tree])
        parents.append(breadth_first_order(graph, centre(wiring, tree)[0])[1].astype(np.int64))
    return algorithms.trees(parents, plan.packing.shares.tolist(), chunks)
