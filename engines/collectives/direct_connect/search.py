"""Search for a good packing of trees on a given wiring.

Multiplicative weights find the trees: each round takes a cheap tree and makes its cables dearer.
A linear program then weights them, and column generation finds more at its dual prices. Work is
counted in rounds and randomness is seeded, so the result does not depend on the machine's speed.
"""

from functools import partial
from typing import cast

import numpy as np
from scipy.optimize import Bounds, linprog, minimize
from scipy.sparse import csc_array

from graphmill.engines.collectives.arrays import Flags, Floats, Indices
from graphmill.engines.collectives.direct_connect import steiner
from graphmill.engines.collectives.direct_connect.packing import Packing, pack
from graphmill.engines.collectives.direct_connect.wiring import Wiring

STEP = 0.08
MAX_GROUPS = 24
SHARPNESS = (150.0, 1500.0)
BALANCE_STEPS = 60
LP_ROUNDS = 2
TREES_PER_LP_ROUND = 60


def _groups(wiring: Wiring, excluded: tuple[Indices, ...]) -> Flags:
    """Groups of devices for the local search: each device with its subtree, largest first."""
    inner = wiring.cables[wiring.cables.min(axis=1) >= wiring.workers] - wiring.workers
    sizes = [1] * wiring.devices
    for parent, child in inner[::-1].tolist():
        sizes[parent] += sizes[child]
    is_root = ~np.isin(np.arange(wiring.devices), inner[:, 1])
    order = np.lexsort((-np.array(sizes), ~is_root))
    for tree in excluded:
        order = order[~np.isin(order + wiring.workers, wiring.cables[tree])]
    heads = order[: max(MAX_GROUPS, int(is_root.sum()))]
    groups = np.zeros((len(heads), wiring.nodes), np.bool_)
    groups[np.arange(len(heads)), wiring.workers + heads] = True
    for parent, child in (inner + wiring.workers).tolist():
        groups[:, child] |= groups[:, parent]
    return groups


class TreeSearch:
    """The trees found so far on one wiring.

    `depth_price` trades bandwidth for shallow trees, and `exact` weights them by linear program.
    """

    def __init__(self, wiring: Wiring, roots: Indices, depth_price: float, exact: bool) -> None:
        self.wiring, self.roots, self.depth_price, self.exact = wiring, roots, depth_price, exact
        self.rng = np.random.default_rng(0)
        # On a large wiring the rounds are best spent on what the full trees leave over.
        spare = wiring.degrees[: wiring.workers].min() - len(wiring.full_trees)
        self.groups = _groups(wiring, () if exact or spare < 2 else wiring.full_trees)
        self.pool: dict[bytes, tuple[Indices, int]] = {}
        ends = wiring.cables.ravel()
        self._incident = (np.argsort(ends, kind="stable") // 2).astype(np.int32)
        self._starts = np.append(0, np.cumsum(np.bincount(ends, minlength=wiring.nodes)))
        self._starts = self._starts.astype(np.int32)
        self._scratch = np.empty((5, wiring.nodes), np.int32)
        self._trial = np.empty(wiring.nodes, np.bool_)
        self._key = np.empty(wiring.nodes)
        self._chosen = np.zeros(len(wiring.cables), np.bool_)
        self._prices = self._duals = np.ones(len(wiring.cables))
        for tree in wiring.full_trees:
            self._chosen[:] = False
            self._chosen[tree] = True
            self._add_to_pool()

    def _add_to_pool(self) -> None:
        name = np.packbits(self._chosen).tobytes()
        if name not in self.pool:
            hops = 2 * steiner.radius(self.wiring.cables, self._chosen, self._scratch)
            self.pool[name] = np.flatnonzero(self._chosen).astype(np.int32), hops

    def _find_tree(self, prices: Floats) -> None:
        """Find a cheap tree, leave it in `_chosen`, and keep it."""
        cables, workers = self.wiring.cables, self.wiring.workers
        chosen, scratch = self._chosen, self._scratch
        order = np.argsort(prices, kind="stable").astype(np.int32)
        group_order = self.rng.permutation(len(self.groups)).astype(np.int32)[:MAX_GROUPS]
        enabled = np.arange(self.wiring.nodes) < workers
        local_search = partial(
            steiner.steiner_tree, cables, prices, order, workers, self.groups, group_order
        )
        if local_search(enabled, chosen, scratch, self._trial) == np.inf:
            enabled[:] = True
            local_search(enabled, chosen, scratch, self._trial)
        if self.depth_price:
            central = self.roots[enabled[self.roots]].tolist()
            devices = np.flatnonzero(enabled[workers:]) + workers
            roots = central or devices[:1].tolist() or range(workers)
            root = int(roots[self.rng.integers(len(roots))])
            hop_price = self.depth_price * float(prices[chosen].mean())
            graph = cables, prices, self._starts, self._incident
            steiner.prim_dijkstra(
                *graph, workers, enabled, root, hop_price, chosen, scratch, self._key
            )
        self._add_to_pool()

    def _run_rounds(self, prices: Floats, rounds: int) -> None:
        for _ in range(rounds):
            self._find_tree(prices)
            prices[self._chosen] *= 1 + STEP

    def multiplicative_weights(self, rounds: int) -> None:
        # At the bound a worker's port is worth 1, and a device's (p − 2)/p.
        port_prices = 1 - 2 / self.wiring.degrees.clip(3)
        port_prices[: self.wiring.workers] = 1
        prices = port_prices[self.wiring.cables].sum(axis=1)
        prices *= self.rng.uniform(1, 1 + STEP, len(prices))
        self._run_rounds(prices, rounds)
        self._prices = prices / prices.sum()

    def depths(self) -> list[int]:
        """The hops of the trees found, each once, fewest first."""
        return sorted({hops for _, hops in self.pool.values()})

    def solve_weights(self, max_hops: int) -> Packing:
        """The best weights for the trees found within a depth."""
        trees, hops = zip(*(e for e in self.pool.values() if e[1] <= max_hops), strict=True)
        starts = np.append(0, np.cumsum([len(tree) for tree in trees]))
        shape = (len(self.wiring.cables), len(trees))
        incidence = csc_array((np.ones(starts[-1]), np.concatenate(trees), starts), shape)
        if self.exact:
            weights, self._duals = _solve_lp(incidence)
        else:
            weights = _solve_soft_maximum(incidence, min(len(self.wiring.full_trees), len(trees)))
        kept = np.flatnonzero(weights > 1e-7 * weights.max())
        return pack([trees[i] for i in kept], weights[kept].tolist(), max(hops[i] for i in kept))

    def generate_columns(self) -> Packing:
        """Column generation: look for trees that are cheap at the program's dual prices."""
        self._run_rounds(self._prices, 2 * TREES_PER_LP_ROUND)
        self._prices /= self._prices.sum()
        packing = self.solve_weights(self.wiring.nodes)
        for _ in range(LP_ROUNDS):
            # The duals alone oscillate, so they are smoothed with the multiplicative prices.
            self._run_rounds(self._duals / self._duals.sum() + self._prices, TREES_PER_LP_ROUND)
            packing = self.solve_weights(self.wiring.nodes)
        return packing


def _solve_lp(incidence: csc_array) -> tuple[Floats, Floats]:
    """The largest total weight with at most 1 on any cable, and the cables' dual prices."""
    cables, trees = incidence.shape
    # SciPy takes a sparse matrix here, though its stubs do not say so.
    result = linprog(
        -np.ones(trees), cast(Floats, incidence), np.ones(cables), options={"presolve": False}
    )
    if result.x is None:
        raise RuntimeError(f"the tree packing program failed: {result.message}")
    return result.x, np.abs(result.ineqlin.marginals)


def _solve_soft_maximum(incidence: csc_array, full_trees: int) -> Floats:
    """Near-best weights for a program too large to solve: minimise a soft maximum of the loads."""

    def soft_maximum(weights: Floats, sharpness: float) -> tuple[float, Floats]:
        total = weights.sum()
        loads = incidence @ weights / total
        exponentials = np.exp(sharpness * (loads - loads.max()))
        prices = exponentials / exponentials.sum()
        value = loads.max() + np.log(exponentials.sum()) / sharpness
        return value, (prices @ incidence - prices @ loads) / total

    # Full trees come first in the pool. Each can fill its cables alone, so it starts heavy.
    weights = np.ones(incidence.shape[1])
    weights[:full_trees] = max(1, incidence[:, full_trees:].sum(axis=1).max())
    for sharpness in SHARPNESS:
        weights = minimize(
            soft_maximum,
            weights,
            (sharpness,),
            "L-BFGS-B",
            jac=True,
            bounds=Bounds(1e-12, np.inf),
            options={"maxfun": BALANCE_STEPS, "gtol": 0},
        ).x
    return weights
