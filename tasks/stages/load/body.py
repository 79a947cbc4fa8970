"""Understand the files, load them in memory or by a shuffle, and say what was found."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from graphmill.configs.load import LoadSettings
from graphmill.configs.times import show_moment
from graphmill.engines.machine import available_cores, available_memory
from graphmill.storage.readers.formats.detect import open_edge_files
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.tables.source import TableSource
from graphmill.storage.sources import Source
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom, is_out_of_memory
from graphmill.tasks.cluster.memory import LIBRARY_BYTES
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.load.in_memory import load_in_memory
from graphmill.tasks.stages.load.inputs import for_workers, input_file, resolve_sources
from graphmill.tasks.stages.load.job import EdgeCounts, LoadJob, agree
from graphmill.tasks.stages.load.listing import companions_role
from graphmill.tasks.stages.load.nodes import id_spaces, one_hot_bytes, open_nodes
from graphmill.tasks.stages.load.parse_cache import OpenFiles, ParseCache
from graphmill.tasks.stages.load.vertex_tables import (
    VertexCounts,
    write_edge_counts,
    write_vertex_tables,
)
from graphmill.tasks.stages.load.vertices import VertexRange, declared_count

if TYPE_CHECKING:
    from graphmill.storage.readers.nodes.table import NodeRows, NodeTable

# Bytes of memory needed. A smaller graph is unlikely to repay importing cuDF.
_WORTH_A_GPU = 1 << 30
# What numbering takes for each vertex that a file declares.
_DECLARED_BYTES = 64


@dataclass(frozen=True)
class _Input:
    """The files, opened where the process that reads them can reach them."""

    open_files: OpenFiles
    files: list[EdgeFile]
    nodes: list[TableSource]
    bipartite: bool
    directed: bool | None

    @classmethod
    def open(cls, context: Context, placed: Callable[[Source], Source]) -> _Input:
        settings, open_files = context.settings.load, partial(_open_edges, context, placed)
        files = open_files(settings, range(len(context.sources["edges"])))
        bipartite, directed = agree(files, settings)
        return cls(open_files, files, open_nodes(context, files, placed), bipartite, directed)

    @property
    def memory(self) -> int:
        declared = sum(declared_count(side) for file in self.files for side in file.declared)
        edges = sum(file.memory for file in self.files) + _DECLARED_BYTES * declared
        return edges + sum(table.node_memory for table in self.nodes)

    def job(self, context: Context, nodes: NodeTable | None, gpu: bool) -> LoadJob:
        warnings = [warning for file in self.files for warning in file.warnings]
        for warning in warnings[:10] + (nodes.warnings if nodes else []):
            context.warn(warning)
        if warnings[10:]:
            context.warn(f"{len(warnings) - 10:,} more warnings about the edge files are not shown")
        return LoadJob(
            self.files,
            nodes,
            context.settings.load,
            self.bipartite,
            self.directed,
            context.warn,
            frames="cudf" if gpu else None,
            uses_kernels=not context.settings.cluster.memory_bytes,
        )


@dataclass(frozen=True)
class _Loaded:
    """The edges are written, and the per-vertex tables are not yet."""

    job: LoadJob
    vertices: Iterable[VertexRange]
    vertex_count: int
    edges: EdgeCounts
    parsed_files: int


@explain_gpu_oom("load")
def run(context: Context) -> Result:
    context, versions = resolve_sources(context)
    cluster, given = context.cluster, _Input.open(context, lambda source: source)
    worth_it = cluster.settings.device == "gpu" or given.memory >= _WORTH_A_GPU
    gpu = worth_it and cluster.on_gpu("load", context.listener)
    # The GPUs of several workers, or of a scheduler's, are not this process's to use.
    here = _fits(context, given.memory) and not (gpu and cluster.pool(gpu=True).client)
    loaded = (here and _load_here(context, given, gpu)) or _load_by_shuffle(context, given, gpu)
    job, counts = loaded.job, loaded.edges
    if counts.conflicts and job.settings.duplicates is None:
        context.warn(
            f"{job.name}: {counts.conflicts:,} repeated edges differ in weight from the first, "
            "which is kept; --duplicates sum, min or count combines them"
        )
    with context.progress("Writing vertices", loaded.vertex_count) as advance:
        vertices = write_vertex_tables(context.draft, job, loaded.vertices, advance)
    if counts.ends is not None:
        write_edge_counts(context.draft, counts.ends, counts.directed)
    metrics = _metrics(loaded, vertices, versions)
    return Result(metrics, [_summary(metrics, vertices.sides)], "gpu" if job.frames else "cpu")


def _fits(context: Context, need: int) -> bool:
    # Without a limit, other programs may hold some of the machine's memory.
    most = context.cluster.settings.memory_bytes or int(0.75 * available_memory())
    return not context.must_divide("load", need, "arrow", driver=True, most=most)


def _load_here(context: Context, given: _Input, gpu: bool) -> _Loaded | None:
    """None if the node table turns out not to fit."""
    settings, table, nodes = context.settings.load, None, None
    if given.nodes:
        from graphmill.storage.readers.nodes.pieces import NodePieces
        from graphmill.storage.readers.nodes.table import NodeLayout, NodeTable

        pieces = NodePieces.whole(given.nodes, settings)
        layout = NodeLayout.of(pieces, settings, given.bipartite, id_spaces(given.files))
        if not _fits(context, given.memory + one_hot_bytes(layout, len(pieces.first))):
            return None
        nodes = layout.read(pieces.first, is_whole=True)
        table = NodeTable.of(layout, nodes)
        del pieces
    job, threads = given.job(context, table, gpu), _threads(context)
    with ParseCache(context, given.files, given.open_files, threads) as cache:
        return _in_memory(context, job, nodes, cache)


def _in_memory(
    context: Context, job: LoadJob, nodes: NodeRows | None, cache: ParseCache
) -> _Loaded:
    """No table is written until the GPU's part is done, so the CPU can start again."""
    try:
        # Reading is about three quarters of the work.
        with context.progress("Loading", 4 / 3) as advance:
            sides, edges = load_in_memory(
                job, nodes, cache, context.draft, _threads(context), advance
            )
        return _Loaded(job, sides, sum(len(side.ids) for side in sides), edges, cache.parsed_files)
    except Exception as error:
        if not (job.frames and is_out_of_memory(error)):
            raise
    context.listener.warn("load runs on the CPU: the edges do not fit the GPU's memory")
    cache.clear_drafts()
    return _in_memory(context, replace(job, frames=None), nodes, cache)


def _load_by_shuffle(context: Context, given: _Input, gpu: bool) -> _Loaded:
    from graphmill.tasks.stages.load.node_runs import SpreadNodes
    from graphmill.tasks.stages.load.scratch import LoadScratch
    from graphmill.tasks.stages.load.shuffle import Shuffle
    from graphmill.tasks.stages.load.steps import Steps

    cluster, settings, nodes = context.cluster, context.settings.load, None
    if not cluster.is_local:
        given = _Input.open(context, partial(for_workers, context))
    # Under a limit that no worker could work in, this process shuffles alone.
    limit = cluster.settings.memory_bytes
    pool = cluster.pool(small=bool(limit and limit < 2 * LIBRARY_BYTES["arrow"]), gpu=gpu)
    room = min(cluster.room("arrow"), cluster.room("arrow", driver=True))
    steps = Steps(pool, LoadScratch(context.scratch.folder), room, context.progress)
    if given.nodes:
        nodes = SpreadNodes(given.nodes, settings, given.bipartite, id_spaces(given.files), steps)
    job = given.job(context, nodes.table if nodes else None, gpu)
    with ParseCache(context, given.files, given.open_files, _threads(context)) as cache:
        vertices, edges = Shuffle(job, nodes, cache, context.draft, steps).load()
    return _Loaded(job, vertices, vertices.count, edges, cache.parsed_files)


def _threads(context: Context) -> int:
    return context.settings.cluster.threads or available_cores()


def _open_edges(
    context: Context,
    placed: Callable[[Source], Source],
    settings: LoadSettings,
    chosen: Sequence[int],
) -> list[EdgeFile]:
    sources = [
        (
            input_file(context, placed(context.sources["edges"][at])),
            [input_file(context, other) for other in context.sources.get(companions_role(at), ())],
        )
        for at in chosen
    ]
    return open_edge_files(sources, settings)


def _metrics(loaded: _Loaded, vertices: VertexCounts, versions: dict[str, int]) -> dict[str, Any]:
    job, counts = loaded.job, loaded.edges
    layout = job.nodes.layout if job.nodes else None
    described = next((file for file in job.files if file.pieces), job.files[0])
    metrics: dict[str, Any] = {
        "vertices": loaded.vertex_count,
        "edges": counts.edges,
        "self_loops": counts.loops,
        "duplicates": counts.duplicates,
        "directed": counts.directed,
        "weighted": job.has_weights or job.rule in ("sum", "count"),
        "format": described.format,
        "columns": described.columns,
        "files": len(job.files),
        "parsed_files": loaded.parsed_files,
        "missing_ends": counts.read.missing_ends,
        "bipartite": job.bipartite,
        "labelled": vertices.labelled,
        "features": layout.width if layout else 0,
        "feature_columns": layout.feature_names if layout else [],
    }
    if versions:
        metrics["versions"] = versions
    if layout and layout.categories:
        metrics["categories"] = layout.categories
    if counts.read.span:
        oldest, newest = counts.read.span.moments
        ends = vars(job.settings.window) | {"oldest": oldest, "newest": newest}
        metrics["window"] = {name: end and end.isoformat() for name, end in ends.items()}
    return metrics


def _summary(metrics: dict[str, Any], sides: list[int]) -> Table:
    direction = "directed" if metrics["directed"] else "undirected"
    kind = [
        "bipartite" if metrics["bipartite"] else direction,
        "weighted" if metrics["weighted"] else "unweighted",
    ]
    files = f", {metrics['files']:,} files" if metrics["files"] > 1 else ""
    if metrics["parsed_files"] < metrics["files"]:
        files += f" ({metrics['parsed_files']:,} parsed in this load)"
    split = f" ({sides[0]:,} src, {sides[1]:,} dst)" if metrics["bipartite"] else ""
    names, dropped = metrics["feature_columns"], metrics["missing_ends"]
    taken = ", ".join(names[:12]) + (", …" if names[12:] else "")
    times = [metrics["window"][end] for end in ("oldest", "newest")] if "window" in metrics else []
    rows: dict[str, Cell] = {
        "format": metrics["format"] + files,
        "table version": ", ".join(f"{v} ({r})" for r, v in metrics.get("versions", {}).items()),
        "columns": ", ".join(f"{role} = {name}" for role, name in metrics["columns"].items()),
        "kind": ", ".join(kind),
        "times": " to ".join(show_moment(datetime.fromisoformat(time)) for time in times),
        "vertices": f"{metrics['vertices']:,}{split}",
        "edges": f"{metrics['edges']:,}",
        "self-loops dropped": f"{metrics['self_loops']:,}",
        "rows without an end dropped": f"{dropped:,}" if dropped else "",
        "repeats merged": f"{metrics['duplicates']:,}",
        "labelled vertices": f"{metrics['labelled']:,}" if metrics["labelled"] else "",
        "features": f"{metrics['features']:,}, from {taken}" if names else "",
    }
    return Table("The graph as it was read", ["", "found"], [row for row in rows.items() if row[1]])
