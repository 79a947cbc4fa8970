"""PageRank by power iteration.

`PageRankProblem` holds the input, a `Stepper` runs one iteration on some device, and `converge`
decides when to stop. `pagerank` joins the three on the CPU.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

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

# Of a vertex's scaled out-weights. Its rank is divided by their sum.
LEAST_OUT_WEIGHT = 1e-290
_FLOAT32_ROUNDING = 2.0**-24
# Between any two vectors of ranks, in L1.
_GREATEST_ERROR = 2.0
# Real graphs converge in about this share of the iterations that the damping alone guarantees.
_USUAL_SHARE_OF_ITERATIONS = 0.35
# A smaller graph converges in milliseconds as it is.
MOMENTUM_ARCS = 1 << 20
# Momentum ends when the change is no lower than it was at least this many steps before.
_LEAST_PATIENCE = 3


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
            graph = without_weights(graph)
            out_weights = np.empty(graph.vertices, value_type(damping, tolerance, weighted))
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
        self._earlier: Values | None = None

    def step(self, base_rank: float) -> tuple[float, float]:
        problem, totals = self._problem, np.zeros((self.spmv.tasks, 2))
        update = RankUpdate(
            self._contribs, problem.out_weights, problem.restart, problem.damping, base_rank, totals
        )
        self.spmv.multiply(self._contribs, self._next, update)
        self._contribs, self._next = self._next, self._contribs
        change, dangling = totals.sum(axis=0).tolist()
        return change, dangling

    def extrapolate(self, weight: float) -> None:
        """Go beyond the last step's result, away from where the step before it began."""
        if self._earlier is None:
            self._earlier = np.empty_like(self._next)
        elif weight != 1:
            self._contribs -= self._earlier
            self._contribs *= weight
            self._contribs += self._earlier
        self._earlier, self._next = self._next, self._earlier

    def contribs(self) -> Values:
        return self._contribs


@dataclass
class Convergence:
    """When to stop: within the tolerance of the exact ranks, or after as many steps as were asked.

    Each step shrinks the error by the damping at least, which bounds it twice: by the last change,
    and by the last bound. The second still falls when rounding keeps the change from doing so.
    """

    damping: float
    tolerance: float
    iterations: int | None
    max_iterations: int
    done: int = 0
    error: float = _GREATEST_ERROR
    # Whether the next step begins elsewhere than the last ended, so that its bound does not hold.
    is_extrapolated: bool = False

    @property
    def finished(self) -> bool:
        if self.iterations is not None:
            return self.done >= self.iterations
        return self.done >= self.max_iterations or self.error <= self.tolerance / 2

    @property
    def converged(self) -> bool:
        return self.iterations is not None or self.error <= self.tolerance

    @property
    def share(self) -> float:
        """The progress so far, as a fraction of the whole."""
        if self.iterations is not None:
            return self.done / max(self.iterations, 1)
        digits = math.log(max(self.error, self.tolerance / 2) / 2) / math.log(self.tolerance / 4)
        return max(self.done / max(self.max_iterations, 1), digits)

    def base_rank(self, dangling: float, restart_divisor: int) -> float:
        return (1 - self.damping + self.damping * dangling) / restart_divisor

    def record(self, change: float) -> float:
        """Count a step that moved the ranks by `change` in L1, and return its progress."""
        before = self.share
        last = math.inf if self.is_extrapolated else self.error
        self.error = self.damping * min(last, change / (1 - self.damping))
        self.is_extrapolated = False
        self.done += 1
        return self.share - before


class _Momentum:
    """Chebyshev's acceleration, for a walk whose eigenvalues are real, as on an undirected graph.

    With the damping 0.85, a step then leaves 0.56 of the error. A well-mixed graph does better
    without it, so it starts only when the steps have slowed, and ends if they stop gaining.
    """

    def __init__(self, stepper: CpuStepper, damping: float) -> None:
        self._stepper = stepper
        self._damping, self._rate = damping, damping / (1 + math.sqrt(1 - damping**2))
        # The change need not fall in every step, and the less so the higher the damping.
        self._patience = max(_LEAST_PATIENCE, math.ceil(1 / (1 - self._rate)))
        self._weight, self._earlier_dangling = 0.0, 0.0
        self._changes: list[float] = []
        self._has_ended = False

    def apply(self, state: Convergence, change: float, given: float, dangling: float) -> float:
        """`given` is the dangling rank that the step began with. Returns that of the next."""
        changes = self._changes
        changes.append(change)
        if self._weight and change >= min(changes[: -self._patience], default=math.inf):
            self._has_ended = True
        has_slowed = len(changes) > 1 and change > self._rate * changes[-2]
        if self._has_ended or not (self._weight or has_slowed):
            return dangling
        squared = self._damping**2
        if self._weight > 1:
            self._weight = 1 / (1 - squared * self._weight / 4)
        else:
            self._weight = 1 / (1 - squared / 2) if self._weight else 1.0
        self._stepper.extrapolate(self._weight)
        earlier, self._earlier_dangling = self._earlier_dangling, given
        state.is_extrapolated = self._weight > 1
        return earlier + self._weight * (dangling - earlier)


def _momentum(problem: PageRankProblem, stepper: Stepper) -> _Momentum | None:
    """Extrapolating would turn a personalised walk's tiny ranks negative."""
    graph, is_plain = problem.graph, problem.iterations is None and not len(problem.restart)
    is_large = graph.arcs >= MOMENTUM_ARCS
    if isinstance(stepper, CpuStepper) and is_plain and is_large and not graph.directed:
        return _Momentum(stepper, problem.damping)
    return None


def converge(
    problem: PageRankProblem, stepper: Stepper, advance: Callable[[float], None] | None = None
) -> PageRankResult:
    """Step until `Convergence` says to stop. `advance` receives each step's progress."""
    limits = problem.tolerance, problem.iterations, problem.max_iterations
    state, dangling = Convergence(problem.damping, *limits), problem.initial_dangling
    restart_divisor = 1 if len(problem.restart) else max(problem.graph.vertices, 1)
    momentum = _momentum(problem, stepper)
    while not state.finished:
        given = dangling
        change, dangling = stepper.step(state.base_rank(given, restart_divisor))
        progress = state.record(change)
        if momentum and state.done + 1 < state.max_iterations and not state.finished:
            dangling = momentum.apply(state, change, given, dangling)
        if advance:
            advance(progress)
    values = np.multiply(stepper.contribs(), np.abs(problem.out_weights), dtype=np.float64)
    if momentum:
        # A run that stops early can overshoot below 0. No exact rank is under this floor, so the
        # error falls by as much as normalising can add.
        np.maximum(values, (1 - problem.damping) / restart_divisor, out=values)
    values /= values.sum()
    error = min(state.error, _GREATEST_ERROR)
    return PageRankResult(values, state.done, error, state.converged, stepper.blocking)


def pagerank(problem: PageRankProblem, plan: BlockingPlan | None = None) -> PageRankResult:
    return converge(problem, CpuStepper(problem, plan or BlockingPlan()))


def value_type(damping: float, tolerance: float, weighted: bool) -> type[np.floating[Any]]:
    """Half of the tolerance is for rounding, which builds up by 1 / (1 - damping)."""
    fits_float32 = _FLOAT32_ROUNDING / (1 - damping) <= tolerance / 2
    return np.float32 if fits_float32 and not weighted else np.float64


def too_far_apart(heaviest: float) -> str:
    return (
        f"another is {heaviest:g}, and weighted PageRank cannot use weights that differ "
        "by a factor above 1e290"
    )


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
    if (underflows := filled & (totals < LEAST_OUT_WEIGHT)).any():
        lost = np.repeat(underflows, graph.degrees) & (given > 0)
        if lost.any():
            raise bad_weight(graph, int(lost.argmax()), too_far_apart(heaviest))
    return Graph(graph.offsets, graph.targets, weights, graph.directed), totals
