"""PageRank by power iteration.

`Walk` states the problem, a `Stepper` runs one iteration on some device, and `converge` decides
when to stop. `pagerank` joins the three on the CPU.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.blocking import Plan
from graphmill.engines.traversal.checks import (
    bad_weight,
    check_vertex,
    checked_weights,
    without_weights,
)
from graphmill.engines.traversal.product import Blocking, RankUpdate, Values

_FLOAT32_ROUNDING = 2.0**-24
# Real graphs converge in about this share of the iterations that the damping alone guarantees.
_USUAL_SHARE_OF_ITERATIONS = 0.35


@dataclass(frozen=True, eq=False)
class Walk:
    """A PageRank problem.

    The state is each vertex's *share*: its rank over `abs(divisors)`, which is what it sends along
    an arc of weight 1. A divisor is the vertex's total out-weight, or -1 if it dangles. One step is

        rank[v] = damping * sum(shares[u] * weight(u, v)) + inflow * restart[v]

    where an empty `restart` stands for all ones. `graph` has weights only if they count. Shares and
    divisors are float32 unless the tolerance or the weights need more.
    """

    graph: Graph
    damping: float
    tolerance: float
    iterations: int | None
    max_iterations: int
    restart: NDArray[np.float64]
    divisors: Values
    first_shares: Values
    first_dangling: float

    @classmethod
    def on(
        cls,
        graph: Graph,
        *,
        damping: float = 0.85,
        tolerance: float = 1e-6,
        iterations: int | None = None,
        max_iterations: int = 1000,
        weighted: bool = False,
        personalise: Sequence[int] = (),
    ) -> "Walk":
        """Dangling rank goes where the walk restarts: evenly to `personalise`, or else to all."""
        if not 0 < damping < 1:
            raise Refusal(f"damping must lie strictly between 0 and 1, not {damping:g}")
        if not 0 < tolerance < 1:
            raise Refusal(f"tolerance must lie strictly between 0 and 1, not {tolerance:g}")
        if weighted:
            graph, divisors = _scaled_weights(graph)
        else:
            # Half of the tolerance is for rounding, which builds up by 1 / (1 - damping).
            narrow = _FLOAT32_ROUNDING / (1 - damping) <= tolerance / 2
            graph = without_weights(graph)
            divisors = np.empty(graph.vertices, np.float32 if narrow else np.float64)
            np.subtract(graph.offsets[1:], graph.offsets[:-1], out=divisors, casting="unsafe")
        dangles = divisors == 0
        divisors -= dangles
        restart = _restart(graph, personalise)
        shares = np.abs(divisors)
        evenly = 1 / max(graph.vertices, 1)
        np.divide(restart if len(restart) else evenly, shares, out=shares, casting="unsafe")
        dangling = restart[dangles].sum() if len(restart) else np.count_nonzero(dangles) * evenly
        limits = tolerance, iterations, max_iterations
        return cls(graph, damping, *limits, restart, divisors, shares, float(dangling))

    @property
    def expected_iterations(self) -> int:
        if self.iterations is not None:
            return self.iterations
        guaranteed = math.log(self.tolerance * (1 - self.damping)) / math.log(self.damping)
        return min(self.max_iterations, math.ceil(_USUAL_SHARE_OF_ITERATIONS * guaranteed))


class Stepper(Protocol):
    """Holds the shares of a `Walk`, starting from its `first_shares`."""

    blocking: Blocking

    def step(self, inflow: float) -> tuple[float, float]:
        """Run one iteration. Gives the change of rank in L1, and the rank that now dangles."""

    def shares(self) -> Values: ...


@dataclass(frozen=True, eq=False)
class Ranks:
    values: NDArray[np.float64]
    iterations: int
    # A bound on the distance to the exact ranks in L1, rounding aside.
    error: float
    # False only if `max_iterations` ended the run.
    converged: bool
    blocking: Blocking


class CpuStepper:
    def __init__(self, walk: Walk, plan: Plan) -> None:
        self.product = plan.product(walk.graph, walk.expected_iterations, walk.divisors.dtype)
        self.blocking = self.product.blocking
        self._walk = walk
        self._shares, self._next = walk.first_shares.copy(), np.empty_like(walk.first_shares)

    def step(self, inflow: float) -> tuple[float, float]:
        walk, totals = self._walk, np.zeros((self.product.tasks, 2))
        update = RankUpdate(self._shares, walk.divisors, walk.restart, walk.damping, inflow, totals)
        self.product.multiply(self._shares, self._next, update)
        self._shares, self._next = self._next, self._shares
        change, dangling = totals.sum(axis=0).tolist()
        return change, dangling

    def shares(self) -> Values:
        return self._shares


def converge(walk: Walk, stepper: Stepper, advance: Callable[[float], None] | None = None) -> Ranks:
    """Step until the ranks are within the tolerance of the exact ones, or as often as was asked.

    Each step shrinks the error by the damping at least, which bounds it twice: by the last change,
    and by the last bound. The second still falls when rounding keeps the change from doing so.
    `advance` is told what share of the way each step went.
    """
    damping, exact = walk.damping, walk.iterations is not None
    limit = walk.max_iterations if walk.iterations is None else walk.iterations
    spread = 1 if len(walk.restart) else max(walk.graph.vertices, 1)
    dangling, error, done, shown = walk.first_dangling, 2.0, 0, 0.0
    while done < limit and (exact or error > walk.tolerance / 2):
        change, dangling = stepper.step((1 - damping + damping * dangling) / spread)
        error = damping * min(error, change / (1 - damping))
        done += 1
        if advance:
            digits = math.log(max(error, walk.tolerance / 2) / 2) / math.log(walk.tolerance / 4)
            share = max(done / limit, 0.0 if exact else digits)
            advance(share - shown)
            shown = share
    values = np.multiply(stepper.shares(), np.abs(walk.divisors), dtype=np.float64)
    values /= values.sum()
    return Ranks(values, done, error, exact or error <= walk.tolerance, stepper.blocking)


def pagerank(walk: Walk, plan: Plan | None = None) -> Ranks:
    return converge(walk, CpuStepper(walk, plan or Plan()))


def _restart(graph: Graph, personalise: Sequence[int]) -> NDArray[np.float64]:
    chosen = set(personalise)
    restart = np.zeros(graph.vertices if chosen else 0)
    for vertex in chosen:
        check_vertex(graph, vertex)
        restart[vertex] = 1 / len(chosen)
    return restart


def _scaled_weights(graph: Graph) -> tuple[Graph, Values]:
    """The graph with weights of at most 1, so that no sum overflows, and each row's total."""
    given = checked_weights(graph, "weighted PageRank")
    heaviest = given.max(initial=0.0)
    weights = given / (heaviest or 1.0)
    totals = np.zeros(graph.vertices)
    filled = graph.degrees > 0
    totals[filled] = np.add.reduceat(weights, graph.offsets[:-1][filled])
    # The given weights decide: a row that scaling took to zero would pass for a dangling one.
    if (faint := filled & (totals < 1e-290)).any():
        lost = np.repeat(faint, graph.degrees) & (given > 0)
        if lost.any():
            need = (
                f"another is {heaviest:g}, and weighted PageRank cannot use weights that differ "
                "by a factor above 1e290"
            )
            raise bad_weight(graph, int(lost.argmax()), need)
    return Graph(graph.offsets, graph.targets, weights, graph.directed), totals
