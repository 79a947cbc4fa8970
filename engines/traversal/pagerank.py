"""PageRank by power iteration.

`PageRankProblem` holds the input, a `Stepper` runs one iteration on some device, and `converge`
decides when to stop. `pagerank` joins the three on the CPU.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.graph import Graph
from graphmill.engines.traversal.blocking import BlockingPlan
from graphmill.engines.traversal.checks import (
    bad_weight,
    check_vertex,
    checked_weights,
    without_weights,
)
from graphmill.engines.traversal.spmv import Blocking, RankUpdate, Values

_FLOAT32_ROUNDING = 2.0**-24
# Real graphs converge in about this share of the iterations that the damping alone guarantees.
_USUAL_SHARE_OF_ITERATIONS = 0.35


@dataclass(frozen=True, eq=False)
class PageRankProblem:
    """The input of a power iteration.

    The state is each vertex's *contribution*: its rank over `abs(out_weights)`, which is what it
    sends along an arc of weight 1. A dangling vertex has the out-weight -1. One step is

        rank[v] = damping * sum(contribs[u] * weight(u, v)) + base_rank * restart[v]

    where an empty `restart` stands for all ones. `graph` has weights only if they count. Arrays
    are float32 unless the tolerance or the weights need more.
    """

    graph: Graph
    damping: float
    tolerance: float
    iterations: int | None
    max_iterations: int
    restart: NDArray[np.float64]
    out_weights: Values
    initial_contribs: Values
    initial_dangling: float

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
    ) -> "PageRankProblem":
        """Dangling rank goes where the walk restarts: evenly to `personalise`, or else to all."""
        if not 0 < damping < 1:
            raise Refusal(f"damping must lie strictly between 0 and 1, not {damping:g}")
        if not 0 < tolerance < 1:
            raise Refusal(f"tolerance must lie strictly between 0 and 1, not {tolerance:g}")
        if weighted:
            graph, out_weights = _scaled_weights(graph)
        else:
            # Half of the tolerance is for rounding, which builds up by 1 / (1 - damping).
            fits_float32 = _FLOAT32_ROUNDING / (1 - damping) <= tolerance / 2
            graph = without_weights(graph)
            out_weights = np.empty(graph.vertices, np.float32 if fits_float32 else np.float64)
            np.subtract(graph.offsets[1:], graph.offsets[:-1], out=out_weights, casting="unsafe")
        sinks = out_weights == 0
        out_weights -= sinks
        restart = _restart(graph, personalise)
        contribs = np.abs(out_weights)
        uniform = 1 / max(graph.vertices, 1)
        np.divide(restart if len(restart) else uniform, contribs, out=contribs, casting="unsafe")
        dangling = restart[sinks].sum() if len(restart) else np.count_nonzero(sinks) * uniform
        limits = tolerance, iterations, max_iterations
        return cls(graph, damping, *limits, restart, out_weights, contribs, float(dangling))

    @property
    def expected_iterations(self) -> int:
        if self.iterations is not None:
            return self.iterations
        guaranteed = math.log(self.tolerance * (1 - self.damping)) / math.log(self.damping)
        return min(self.max_iterations, math.ceil(_USUAL_SHARE_OF_ITERATIONS * guaranteed))


class Stepper(Protocol):
    """Holds the contributions of a `PageRankProblem`, starting from its `initial_contribs`."""

    blocking: Blocking

    def step(self, base_rank: float) -> tuple[float, float]:
        """Run one iteration. Returns the L1 change in rank, and the dangling vertices' rank."""

    def contribs(self) -> Values: ...


@dataclass(frozen=True, eq=False)
class PageRankResult:
    values: NDArray[np.float64]
    iterations: int
    # A bound on the distance to the exact ranks in L1, rounding aside.
    error: float
    # False only if `max_iterations` ended the run.
    converged: bool
    blocking: Blocking


class CpuStepper:
    def __init__(self, problem: PageRankProblem, plan: BlockingPlan) -> None:
        dtype = problem.out_weights.dtype
        self.spmv = plan.build_spmv(problem.graph, problem.expected_iterations, dtype)
        self.blocking = self.spmv.blocking
        self._problem = problem
        self._contribs = problem.initial_contribs.copy()
        self._next = np.empty_like(self._contribs)

    def step(self, base_rank: float) -> tuple[float, float]:
        problem, totals = self._problem, np.zeros((self.spmv.tasks, 2))
        update = RankUpdate(
            self._contribs, problem.out_weights, problem.restart, problem.damping, base_rank, totals
        )
        self.spmv.multiply(self._contribs, self._next, update)
        self._contribs, self._next = self._next, self._contribs
        change, dangling = totals.sum(axis=0).tolist()
        return change, dangling

    def contribs(self) -> Values:
        return self._contribs


def converge(
    problem: PageRankProblem, stepper: Stepper, advance: Callable[[float], None] | None = None
) -> PageRankResult:
    """Step until the ranks are within the tolerance of the exact ones, or as often as was asked.

    Each step shrinks the error by the damping at least, which bounds it twice: by the last change,
    and by the last bound. The second still falls when rounding keeps the change from doing so.
    `advance` receives each step's progress, as a fraction of the whole.
    """
    damping, tolerance = problem.damping, problem.tolerance
    fixed_count = problem.iterations is not None
    limit = problem.max_iterations if problem.iterations is None else problem.iterations
    restart_divisor = 1 if len(problem.restart) else max(problem.graph.vertices, 1)
    dangling, error, done, reported = problem.initial_dangling, 2.0, 0, 0.0
    while done < limit and (fixed_count or error > tolerance / 2):
        change, dangling = stepper.step((1 - damping + damping * dangling) / restart_divisor)
        error = damping * min(error, change / (1 - damping))
        done += 1
        if advance:
            digits = math.log(max(error, tolerance / 2) / 2) / math.log(tolerance / 4)
            share = max(done / limit, 0.0 if fixed_count else digits)
            advance(share - reported)
            reported = share
    values = np.multiply(stepper.contribs(), np.abs(problem.out_weights), dtype=np.float64)
    values /= values.sum()
    return PageRankResult(values, done, error, fixed_count or error <= tolerance, stepper.blocking)


def pagerank(problem: PageRankProblem, plan: BlockingPlan | None = None) -> PageRankResult:
    return converge(problem, CpuStepper(problem, plan or BlockingPlan()))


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
    # The given weights decide: a row that scaling took to zero would look like a dangling one.
    if (underflows := filled & (totals < 1e-290)).any():
        lost = np.repeat(underflows, graph.degrees) & (given > 0)
        if lost.any():
            reason = (
                f"another is {heaviest:g}, and weighted PageRank cannot use weights that differ "
                "by a factor above 1e290"
            )
            raise bad_weight(graph, int(lost.argmax()), reason)
    return Graph(graph.offsets, graph.targets, weights, graph.directed), totals
