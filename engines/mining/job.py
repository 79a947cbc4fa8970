"""A mining job: the terms that its queries need, its chunks of roots, and the final counts."""

import hashlib
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from itertools import compress
from math import lcm

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.mining import pattern as patterns_module
from graphmill.engines.mining.census import directed_motifs
from graphmill.engines.mining.census import triads as triad_patterns
from graphmill.engines.mining.directions import ANY, Direction
from graphmill.engines.mining.formulas import Formula, PatternCompiler
from graphmill.engines.mining.hubs import HubSplit, split_hubs
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.plan import SearchPlan
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import CensusClass, PivotCliques, Term, spread_directions

MOTIF, TRIAD = "motif ", "triad "
_CHUNK_COST, _GPU_CHUNK_COST = 3e7, 1e9  # enough work to warm the caches, or hide a launch
_MIN_CHUNKS, _MIN_DEEP_CHUNKS, _MAX_CHUNKS = 8, 128, 4096
_PIECES_PER_CHUNK = 2
_RUN_GROWTH, _LONGEST_RUN = 3, 2048


def short_name(name: str) -> str:
    """A query's name without the prefix of its census."""
    return name.removeprefix(MOTIF).removeprefix(TRIAD)


def distinct_name(name: str, patterns: Container[str]) -> str:
    """A motif keeps its prefix only beside a pattern of the same name."""
    return name if short_name(name) in patterns else short_name(name)


def require_64_bits(name: str, total: int, divisor: int = 1) -> None:
    """No vertex is in more matches than there are, so under this bound no count has wrapped."""
    if total * max(divisor, 2) >= 2**64:
        raise Refusal(
            f"{name!r} has too many matches for 64-bit counts per vertex; "
            "its exact total is given without --per-vertex"
        )


@dataclass
class PartialCounts:
    """The results of some chunks. Vertex counts are indexed by rank, and wrap at 2^64."""

    sums: dict[int, tuple[int, ...]] = field(default_factory=dict)  # a value for each term
    seconds: dict[int, float] = field(default_factory=dict)
    vertex_counts: NDArray[np.uint64] | None = None  # a row for each query

    def add(self, other: "PartialCounts") -> None:
        self.sums.update(other.sums)
        self.seconds.update(other.seconds)
        if self.vertex_counts is None:
            self.vertex_counts = other.vertex_counts
        elif other.vertex_counts is not None:
            self.vertex_counts = self.vertex_counts + other.vertex_counts


@dataclass(frozen=True)
class Query:
    """A pattern to count, as a linear combination of the job's terms."""

    name: str
    pattern: Pattern
    induced: bool
    coefficients: tuple[int, ...]
    divisor: int


@dataclass(frozen=True)
class MiningJob:
    queries: tuple[Query, ...]
    terms: tuple[Term, ...]
    costs: tuple[float, ...]
    per_vertex: bool
    chunks: int
    roots: int | None = None  # how many of the highest-ranked vertices to search from, if not all
    splits: tuple[HubSplit, ...] = ()  # one for each term, unless no hub is split

    @property
    def spread_directions(self) -> tuple[Direction, ...]:
        """The directions of the parts of a query's vertex counts, after the vertices' own."""
        return (ANY, *sorted({d for term in self.terms for d in spread_directions(term)}))

    @property
    def fingerprint(self) -> str:
        """Equal for jobs whose chunks are interchangeable."""
        description = repr((self.queries, self.terms, self.chunks, *self.splits))
        return hashlib.sha256(description.encode()).hexdigest()[:16]

    def only(self, queries: Sequence[Query]) -> "MiningJob":
        """The job for some of its queries, without the terms that only the others need."""
        used = [any(query.coefficients[i] for query in queries) for i in range(len(self.terms))]
        return replace(
            self,
            queries=tuple(
                replace(query, coefficients=tuple(compress(query.coefficients, used)))
                for query in queries
            ),
            terms=tuple(compress(self.terms, used)),
            costs=tuple(compress(self.costs, used)),
            splits=tuple(compress(self.splits, used)),
        )

    def partial_count(self, query: Query, sums: Sequence[int]) -> Fraction:
        """What these values of the terms add to a query's count."""
        total = sum(weight * value for weight, value in zip(query.coefficients, sums, strict=True))
        return Fraction(total, query.divisor * (query.pattern.size if self.per_vertex else 1))

    def totals(self, partial: PartialCounts) -> dict[str, int]:
        if len(partial.sums) != self.chunks:
            raise ValueError(f"{len(partial.sums)} of {self.chunks} chunks are counted")
        sums = [sum(values) for values in zip(*partial.sums.values(), strict=True)]
        totals = {query.name: self.partial_count(query, sums) for query in self.queries}
        if any(total.denominator != 1 or total < 0 for total in totals.values()):
            raise ArithmeticError(f"the terms do not add up to counts: {totals}")
        return {name: int(total) for name, total in totals.items()}

    def vertex_counts(
        self, partial: PartialCounts, graph: RankedGraph
    ) -> dict[str, NDArray[np.int64]]:
        """The matches that hold each vertex, in the graph's own numbering."""
        assert partial.vertex_counts is not None
        totals, columns = self.totals(partial), {}
        for query, parts in zip(self.queries, partial.vertex_counts, strict=True):
            require_64_bits(query.name, totals[query.name], query.divisor)
            own, *to_neighbours = parts.reshape(1 + len(self.spread_directions), -1)
            for direction, amounts in zip(self.spread_directions, to_neighbours, strict=True):
                if amounts.any():
                    own = own + graph.neighbour_sums(amounts, direction)
            columns[query.name] = np.empty(graph.vertices, np.int64)
            columns[query.name][graph.order] = own // np.uint64(query.divisor)
        return columns


def plan_job(
    graph: RankedGraph,
    patterns: Mapping[str, Pattern],
    *,
    induced: bool = False,
    motifs: int | None = None,
    by_direction: bool = False,
    triads: bool = False,
    per_vertex: bool = False,
    gpu: bool = False,
    chunks: int | None = None,
) -> MiningJob:
    """Compile a request. Its chunks depend on the graph and the request, never on the workers.

    `by_direction` tells the motifs apart by their arrows.
    """
    compiler = PatternCompiler(graph, gpu=gpu)
    classes = {TRIAD + code: p for code, p in triad_patterns().items()} if triads else {}
    if motifs and by_direction:
        if motifs > 4 or (motifs == 4 and (per_vertex or graph.around)):
            raise Refusal("directed motifs have 3 vertices, or 4 for the whole graph's totals")
        classes |= {MOTIF + name: pattern for name, pattern in directed_motifs(motifs).items()}
        motifs = None
    compiler.censuses |= {pattern.size for pattern in classes.values()}
    compiler.consider_censuses(patterns.values(), induced=induced, per_vertex=per_vertex)
    requests = [
        (name, pattern, induced, compiler.matches(pattern, induced=induced, per_vertex=per_vertex))
        for name, pattern in patterns.items()
    ]
    requests += [
        (MOTIF + name, pattern, True, compiler.motif_count(pattern, per_vertex=per_vertex))
        for name, pattern in (patterns_module.motifs(motifs) if motifs else {}).items()
    ]
    requests += [
        (name, pattern, True, compiler.matches(pattern, induced=True, per_vertex=per_vertex))
        for name, pattern in classes.items()
    ]
    return assemble(compiler, requests, per_vertex, chunks)


def assemble(
    compiler: PatternCompiler,
    requests: Sequence[tuple[str, Pattern, bool, Formula]],
    per_vertex: bool,
    chunks: int | None = None,
) -> MiningJob:
    """The job for named patterns, each induced or not, and their formulas."""
    needed = dict.fromkeys(term for *_, formula in requests for term in formula)
    classes = sorted((t for t in needed if isinstance(t, CensusClass)), key=astuple)
    terms = (*(term for term in needed if not isinstance(term, CensusClass)), *classes)
    places, queries = {term: place for place, term in enumerate(terms)}, []
    for name, pattern, induced, formula in requests:
        divisor = lcm(*(coefficient.denominator for coefficient in formula.values()))
        weights = {places[term]: int(weight * divisor) for term, weight in formula.items()}
        coefficients = tuple(weights.get(place, 0) for place in range(len(terms)))
        queries.append(Query(name, pattern, induced, coefficients, divisor))
    # The classes of a census share one pass.
    sharing = Counter(term.size for term in classes)
    costs = tuple(
        compiler.cost(t) / (sharing[t.size] if isinstance(t, CensusClass) else 1) for t in terms
    )
    chunk_cost = _GPU_CHUNK_COST if compiler.gpu else _CHUNK_COST
    if chunks is None:
        # The cost of a deep search is easily underestimated, and its chunks must still be short.
        depths = [term.depth for term in terms if isinstance(term, SearchPlan)]
        deep = max(depths, default=0) > 3 or any(isinstance(t, PivotCliques) for t in terms)
        fitting = 1 << int(sum(costs) / chunk_cost).bit_length()
        chunks = min(max(fitting, _MIN_DEEP_CHUNKS if deep else _MIN_CHUNKS), _MAX_CHUNKS)
    graph, roots = compiler.graph, compiler.graph.around
    chunks = max(min(chunks, graph.vertices), 1)
    piece_cost = max(sum(costs) / chunks, chunk_cost) / _PIECES_PER_CHUNK
    splits = tuple(
        split_hubs(term, graph, cost, piece_cost, chunks)
        for term, cost in zip(terms, costs, strict=True)
    )
    if not any(splits):
        splits, chunks = (), min(chunks, roots or chunks)
    return MiningJob(tuple(queries), terms, costs, per_vertex, chunks, roots, splits)


def chunk_roots(vertices: int, roots: int | None, chunk: int, chunks: int) -> NDArray[np.uint32]:
    """A chunk's share of all vertices, or of only so many of the highest-ranked."""
    if roots is None:
        return round_robin_roots(vertices, chunk, chunks)
    return round_robin_roots(roots, chunk, chunks) + np.uint32(vertices - roots)


def round_robin_roots(vertices: int, chunk: int, chunks: int) -> NDArray[np.uint32]:
    """A chunk's roots, assigned round-robin from the highest degree down to balance the load.

    The hubs go one by one, and the rest in ever longer runs: vertices of equal degree keep the
    file's order, so those of a run tend to read the same rows.
    """
    first, stride = _first_chunk_and_strides(vertices, chunks)
    roots = first + chunk * stride
    return roots[roots >= 0].astype(np.uint32)


@lru_cache(maxsize=8)
def _first_chunk_and_strides(
    vertices: int, chunks: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Chunk 0's roots in ascending order, and how far each lies from the next chunk's."""
    first: list[NDArray[np.int64]] = []
    stride, assigned = [], 0
    while (left := vertices - assigned * chunks) > 0:
        run = min(max(assigned // _RUN_GROWTH, 1), _LONGEST_RUN, -(-left // chunks))
        # Every other round goes backwards, or the first chunk would always get the most.
        backwards = len(first) % 2
        first.append(left - 1 - np.arange(run) - backwards * (chunks - 1) * run)
        stride.append(np.full(run, run if backwards else -run))
        assigned += run
    none = np.empty(0, np.int64)
    return np.concatenate([none, *first])[::-1].copy(), np.concatenate([none, *stride])[::-1].copy()
