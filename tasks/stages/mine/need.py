"""Whether a job fits one process, and if not, whether and as which shapes it can be divided."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphmill.configs.units import show_size
from graphmill.engines.mining.job import MOTIF, Query
from graphmill.engines.mining.pattern import Pattern, motifs, shape_name
from graphmill.engines.mining.terms import PivotCliques, Squares, Stars
from graphmill.tasks.data.footprints import least_need, require_graph_fits, require_room
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.mine.gpu import counts_on_gpu, gpu_room
from graphmill.tasks.stages.mine.request import MiningRequest

Shape = PivotCliques | Squares | Stars

# The whole path's peak. For an edge: the graph (8), and beside it the ranked graph's targets,
# suffix lengths and higher neighbours (20). Taking the direction off an edge needs more.
_EDGE_BYTES, _DIRECTED_EDGE_BYTES, _VERTEX_BYTES = 28, 32, 104
# Counts per vertex, for each pattern: on each thread, and as they are combined and stored.
_THREAD_COUNT_BYTES, _COUNT_BYTES = 16, 56
# With arrows or times, for each row and, with each pattern, for each vertex.
_ROW_BYTES, _ARROW_VERTEX_BYTES, _ARROW_COUNT_BYTES, _ARROW_THREAD_COUNT_BYTES = 64, 160, 64, 48
# On a GPU: one set of rows, and each pattern's counts per vertex.
_GPU_EDGE_BYTES, _GPU_VERTEX_BYTES, _GPU_COUNT_BYTES = 8, 16, 16
# The largest pattern with arrows or times that can be counted in pieces.
PIECES_MAX_SIZE = 3
_ONLY_WHOLE = (
    "list",
    "frequent",
    "estimate",
    "explain",
    "triads",
    "temporal_motifs",
    "around",
    "significance",
    "by_direction",
)


class ShapeSum(NamedTuple):
    """A count as a sum of shapes' counts, each times its coefficient, over a divisor."""

    coefficients: Mapping[Shape, int]
    divisor: int = 1


def must_divide(context: Context, request: MiningRequest) -> bool:
    """Refuses a job that neither fits nor can be divided."""
    loaded, need = context.graph, _need_with_arrows(context, request)
    if context.settings.mine.uses_edges:
        need = max(need, _whole_need(context, request))
    if obstacle := _obstacle(context, request):
        what = f"mine: {obstacle} cannot be divided, and on {loaded.edges:,} edges it"
        advice = "count only cliques, 4-cycles, stars and patterns of 3 vertices"
        least = least_need(loaded, "mine") if context.settings.mine.uses_edges else None
        require_room(context, what, need, advice, least=least)
        return False
    what = f"mine: a graph of {loaded.edges:,} edges"
    # The driver plans on the whole graph, and each worker then holds it too.
    tighter_here = context.cluster.room(driver=True) < context.cluster.room()
    if loaded.edges and context.must_divide(what, need, driver=tighter_here):
        return True
    require_graph_fits(context, "mine")
    return _passes_gpu_memory(context, request, what)


def _passes_gpu_memory(context: Context, request: MiningRequest, what: str) -> bool:
    """cuGraph spreads a graph over the GPUs by itself."""
    loaded, settings, queries = context.graph, context.settings.mine, queries_of(context, request)
    patterns = [query.pattern for query in queries]
    if not (loaded.edges and patterns) or context.settings.cluster.engine == "cugraph":
        return False
    if not counts_on_gpu(context, patterns):
        return False
    # Each pattern with arrows may read rows in two directions of its own.
    rows = 1 + 2 * sum(pattern.directed for pattern in patterns)
    need = rows * (_GPU_EDGE_BYTES * loaded.edges + _GPU_VERTEX_BYTES * loaded.vertices)
    need += settings.per_vertex * len(patterns) * _GPU_COUNT_BYTES * loaded.vertices
    # Where the blocks would be counted on the CPU, it is faster with the whole graph.
    if need <= (room := gpu_room(context)) or not divides_on_gpu(context, queries):
        return False
    context.note(
        f"{what} needs about {show_size(need)} and a GPU has room for {show_size(room)}, "
        "so the work is divided"
    )
    return True


def divides_on_gpu(context: Context, queries: Sequence[Query]) -> bool:
    """Whether GPUs would count any of these queries in a divided graph."""
    from graphmill.tasks.stages.mine.divided_counts import has_gpu_kernel

    patterns = [query.pattern for query in queries]
    sums = filter(None, (shape_sum(query, False) for query in queries))
    has_kernels = any(has_gpu_kernel(shape) for each in sums for shape in each.coefficients)
    has_arrows = any(pattern.directed for pattern in patterns)
    return (has_kernels or has_arrows) and counts_on_gpu(context, patterns, divided=True)


def _whole_need(context: Context, request: MiningRequest) -> int:
    loaded, settings = context.graph, context.settings.mine
    vertex_bytes = _VERTEX_BYTES
    if settings.per_vertex:
        threads = context.cluster.own_threads
        patterns = len(queries_of(context, request))
        vertex_bytes += patterns * (_COUNT_BYTES + threads * _THREAD_COUNT_BYTES)
    edge_bytes = _DIRECTED_EDGE_BYTES if loaded.directed else _EDGE_BYTES
    return edge_bytes * loaded.edges + vertex_bytes * loaded.vertices


def _obstacle(context: Context, request: MiningRequest) -> str | None:
    """The part of the request that needs the whole graph."""
    settings = context.settings.mine
    for name in _ONLY_WHOLE:
        if getattr(settings, name):
            return f"--{name.replace('_', '-')}"
    for name, timed in request.timed.items():
        if not _fits_pieces(timed.shape):
            return f"the pattern {name!r}"
    for query in queries_of(context, request):
        in_pieces = query.pattern.directed and _fits_pieces(query.pattern)
        if shape_sum(query, False) is None and not in_pieces:
            is_own = query.name in request.static
            return f"the pattern {query.name!r}" if is_own else f"--motifs {settings.motifs}"
    return None


def queries_of(context: Context, request: MiningRequest) -> list[Query]:
    settings = context.settings.mine
    census: Mapping[str, Pattern] = motifs(settings.motifs) if settings.motifs else {}
    return [
        *(Query(name, shape, settings.induced, (), 1) for name, shape in request.static.items()),
        *(Query(MOTIF + name, shape, True, (), 1) for name, shape in census.items()),
    ]


def shape_sum(query: Query, per_vertex: bool) -> ShapeSum | None:
    pattern = query.pattern
    if not pattern.is_plain:
        return None
    if pattern.size == 2:
        # Either end of an edge is the centre of a star.
        return ShapeSum({Stars(1, per_vertex): 1}, 2)
    if pattern.is_clique:
        return ShapeSum({PivotCliques(pattern.size, per_vertex): 1})
    if query.induced:
        open_wedges: dict[Shape, int] = {Stars(2, per_vertex): 1, PivotCliques(3, per_vertex): -3}
        return ShapeSum(open_wedges) if pattern.size == 3 else None
    if pattern.is_star:
        return ShapeSum({Stars(pattern.size - 1, per_vertex): 1})
    is_square = pattern.size == 4 and shape_name(pattern) == "4-cycle"
    return ShapeSum({Squares(per_vertex): 1}) if is_square else None


def _fits_pieces(shape: Pattern) -> bool:
    return shape.size <= PIECES_MAX_SIZE and not shape.labels


def _need_with_arrows(context: Context, request: MiningRequest) -> int:
    """The bytes that one process would need for the patterns with arrows or times."""
    loaded, threads = context.graph, context.cluster.own_threads
    with_arrows = [pattern for pattern in request.static.values() if pattern.directed]
    per_vertex = context.settings.mine.per_vertex
    return max(
        _ROW_BYTES * len(loaded.table(table))
        + arrow_vertex_bytes(len(patterns), per_vertex, threads) * loaded.vertices
        if patterns
        else 0
        for table, patterns in (("edges", with_arrows), ("events", list(request.timed)))
    )


def arrow_vertex_bytes(patterns: int, per_vertex: bool, threads: int) -> int:
    each = _ARROW_COUNT_BYTES + threads * _ARROW_THREAD_COUNT_BYTES if per_vertex else 0
    return _ARROW_VERTEX_BYTES + patterns * each
