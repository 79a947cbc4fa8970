"""A job: the terms that a request needs, its chunks of roots, and how sums become answers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from math import lcm

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.mining import pattern as patterns_module
from graphmill.engines.mining.formulas import Compiler, Formula
from graphmill.engines.mining.pattern import Pattern
from graphmill.engines.mining.plan import Plan
from graphmill.engines.mining.ranked import RankedGraph
from graphmill.engines.mining.terms import Pivots, Term

MOTIF = "motif "
_CHUNK_COST, _GPU_CHUNK_COST = 3e7, 1e9  # enough work to warm the caches, or hide a launch
_MIN_CHUNKS, _MIN_DEEP_CHUNKS, _MAX_CHUNKS = 8, 128, 4096
_RUN_GROWTH, _LONGEST_RUN = 3, 2048


@dataclass
class Tally:
    """What some chunks came to. Credits are by rank, and wrap at 2^64."""

    sums: dict[int, tuple[int, ...]] = field(default_factory=dict)  # a value for each term
    seconds: dict[int, float] = field(default_factory=dict)
    credits: NDArray[np.uint64] | None = None  # a row for each answer

    def add(self, other: "Tally") -> None:
        self.sums.update(other.sums)
        self.seconds.update(other.seconds)
        if other.credits is not None:
            self.credits = other.credits if self.credits is None else self.credits + other.credits


@dataclass(frozen=True)
class Answer:
    """A count, as a combination of the job's terms."""

    name: str
    pattern: Pattern
    induced: bool
    weights: tuple[int, ...]
    divisor: int


@dataclass(frozen=True)
class Job:
    answers: tuple[Answer, ...]
    terms: tuple[Term, ...]
    costs: tuple[float, ...]
    per_vertex: bool
    chunks: int

    @property
    def fingerprint(self) -> str:
        """Equal for jobs whose chunks are interchangeable."""
        return hashlib.sha256(repr((self.answers, self.terms, self.chunks)).encode()).hexdigest()[
            :16
        ]

    def share(self, answer: Answer, sums: Sequence[int]) -> Fraction:
        """What these values of the terms add to an answer."""
        total = sum(weight * value for weight, value in zip(answer.weights, sums, strict=True))
        return Fraction(total, answer.divisor * (answer.pattern.size if self.per_vertex else 1))

    def totals(self, tally: Tally) -> dict[str, int]:
        if len(tally.sums) != self.chunks:
            raise ValueError(f"{len(tally.sums)} of {self.chunks} chunks are counted")
        sums = [sum(values) for values in zip(*tally.sums.values(), strict=True)]
        totals = {answer.name: self.share(answer, sums) for answer in self.answers}
        if any(total.denominator != 1 or total < 0 for total in totals.values()):
            raise ArithmeticError(f"the terms do not add up to counts: {totals}")
        return {name: int(total) for name, total in totals.items()}

    def vertex_counts(self, tally: Tally, graph: RankedGraph) -> dict[str, NDArray[np.int64]]:
        """The matches that hold each vertex, in the graph's own numbering."""
        assert tally.credits is not None
        totals, columns = self.totals(tally), {}
        for answer, credits in zip(self.answers, tally.credits, strict=True):
            # No vertex is in more matches than there are, so under this bound nothing wrapped.
            if totals[answer.name] * max(answer.divisor, 2) >= 2**64:
                raise Refusal(
                    f"{answer.name!r} has too many matches for 64-bit counts per vertex; "
                    "its exact total is given without --per-vertex"
                )
            own, to_neighbours = credits.reshape(2, -1)
            if to_neighbours.any():
                own = own + graph.neighbour_sums(to_neighbours)
            columns[answer.name] = np.empty(graph.vertices, np.int64)
            columns[answer.name][graph.order] = own // np.uint64(answer.divisor)
        return columns


def plan_job(
    graph: RankedGraph,
    patterns: Mapping[str, Pattern],
    *,
    induced: bool = False,
    motifs: int | None = None,
    per_vertex: bool = False,
    gpu: bool = False,
    chunks: int | None = None,
) -> Job:
    """Compile a request. Its chunks depend on the graph and the request, never on the workers."""
    compiler = Compiler(graph, gpu=gpu)
    requests = [
        (name, pattern, induced, compiler.matches(pattern, induced=induced, per_vertex=per_vertex))
        for name, pattern in patterns.items()
    ]
    requests += [
        (MOTIF + name, pattern, True, compiler.census_entry(pattern, per_vertex=per_vertex))
        for name, pattern in (patterns_module.motifs(motifs) if motifs else {}).items()
    ]
    return assemble(compiler, requests, per_vertex, chunks)


def assemble(
    compiler: Compiler,
    requests: Sequence[tuple[str, Pattern, bool, Formula]],
    per_vertex: bool,
    chunks: int | None = None,
) -> Job:
    """The job for named patterns, each induced or not, and their formulas."""
    terms = tuple(dict.fromkeys(term for *_, formula in requests for term in formula))
    answers = []
    for name, pattern, induced, formula in requests:
        divisor = lcm(*(coefficient.denominator for coefficient in formula.values()))
        weights = tuple(int(formula.get(term, 0) * divisor) for term in terms)
        answers.append(Answer(name, pattern, induced, weights, divisor))
    costs = tuple(map(compiler.cost, terms))
    if chunks is None:
        # The cost of a deep search is easily underestimated, and its chunks must still be short.
        deep = any(isinstance(t, Pivots) or (isinstance(t, Plan) and t.depth > 3) for t in terms)
        fitting = (
            1 << int(sum(costs) / (_GPU_CHUNK_COST if compiler.gpu else _CHUNK_COST)).bit_length()
        )
        chunks = min(max(fitting, _MIN_DEEP_CHUNKS if deep else _MIN_CHUNKS), _MAX_CHUNKS)
    return Job(
        tuple(answers), terms, costs, per_vertex, max(min(chunks, compiler.graph.vertices), 1)
    )


def dealt_roots(vertices: int, chunk: int, chunks: int) -> NDArray[np.uint32]:
    """A chunk's roots. They are dealt in turn from the highest degree down, so chunks cost alike.

    The hubs go one by one, and the rest in ever longer runs: vertices of equal degree keep the
    file's order, so those of a run tend to read the same rows.
    """
    first, stride = _deal(vertices, chunks)
    roots = first + chunk * stride
    return roots[roots >= 0].astype(np.uint32)


@lru_cache(maxsize=8)
def _deal(vertices: int, chunks: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Chunk 0's roots in ascending order, and how far each lies from the next chunk's."""
    first: list[NDArray[np.int64]] = []
    stride, held = [], 0
    while (left := vertices - held * chunks) > 0:
        run = min(max(held // _RUN_GROWTH, 1), _LONGEST_RUN, -(-left // chunks))
        # Every other round goes backwards, or the first chunk would always get the most.
        backwards = len(first) % 2
        first.append(left - 1 - np.arange(run) - backwards * (chunks - 1) * run)
        stride.append(np.full(run, run if backwards else -run))
        held += run
    none = np.empty(0, np.int64)
    return np.concatenate([none, *first])[::-1].copy(), np.concatenate([none, *stride])[::-1].copy()


def contiguous_roots(graph: RankedGraph, chunk: int, chunks: int) -> NDArray[np.uint32]:
    """The naive split, for comparison: ranges of roots with equal numbers of arcs."""
    arcs = len(graph.targets)
    ends = [arcs * chunk // chunks, arcs * (chunk + 1) // chunks]
    start, end = np.searchsorted(graph.offsets[:-1], ends)
    return np.arange(start, end, dtype=np.uint32)
