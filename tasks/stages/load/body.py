"""Understand the files, load them in memory or by a shuffle, and say what was found."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.configs.times import show_moment
from graphmill.engines.machine import available_cores, available_memory, total_memory
from graphmill.storage.readers.formats.detect import open_edge_files
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.nodes.table import read_nodes
from graphmill.storage.sources import Source
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom, is_out_of_memory
from graphmill.tasks.cluster.memory import LIBRARY_BYTES
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.load import tables
from graphmill.tasks.stages.load.in_memory import load_in_memory
from graphmill.tasks.stages.load.inputs import for_workers, input_file, resolve_sources
from graphmill.tasks.stages.load.job import EdgeCounts, LoadJob, agree
from graphmill.tasks.stages.load.listing import companions_role
from graphmill.tasks.stages.load.parse_cache import ParseCache
from graphmill.tasks.stages.load.shuffle import Shuffle
from graphmill.tasks.stages.load.vertices import Vertices

# Bytes of memory needed. A smaller graph is unlikely to repay importing cuDF.
_WORTH_A_GPU = 1 << 30


@explain_gpu_oom("load")
def run(context: Context) -> Result:
    context, versions = resolve_sources(context)
    cluster, draft, settings = context.cluster, context.draft, context.settings.load
    all_files = range(len(context.sources["edges"]))
    open_files = partial(_open_edges, context, lambda source: source)
    files = open_files(settings, all_files)
    needed = sum(file.memory for file in files)
    limit = cluster.settings.memory_bytes
    fits = _fits(needed, limit)
    worth_it = cluster.settings.device == "gpu" or needed >= _WORTH_A_GPU
    gpu = worth_it and cluster.on_gpu("load", context.listener)
    # The GPUs of several workers, or of a scheduler's, are not this process's to use.
    here = fits and not (gpu and cluster.pool(gpu=True).client)
    if not here and not cluster.is_local:
        open_files = partial(_open_edges, context, partial(for_workers, context))
        files = open_files(settings, all_files)
    job = replace(_job(context, files), frames="cudf" if gpu else None)
    threads = context.settings.cluster.threads or available_cores()
    with ParseCache(context, files, open_files, threads) as cache:
        if here:
            vertices, counts, gpu = _in_memory(context, job, cache, threads)
        else:
            if not fits:
                context.note(
                    "the edges may not fit in memory, so they are sorted through the store"
                )
            # Under a limit that no worker could work in, this process shuffles alone.
            pool = cluster.pool(small=bool(limit and limit < 2 * LIBRARY_BYTES["arrow"]), gpu=gpu)
            vertices, counts = Shuffle(job, cache, draft, pool, context.progress).load()
    if counts.conflicts and job.settings.duplicates is None:
        context.warn(
            f"{job.name}: {counts.conflicts:,} repeated edges differ in weight from the first, "
            "which is kept; --duplicates sum, min or count combines them"
        )
    tables.write_vertices(draft, vertices)
    if counts.ends is not None:
        tables.write_edge_counts(draft, counts.ends, counts.directed)
    features = job.nodes.features if job.nodes else None
    if features is not None:
        tables.write_features(draft, features, vertices)
    described = next((file for file in files if file.pieces), files[0])
    metrics: dict[str, Any] = {
        "vertices": len(vertices),
        "edges": counts.edges,
        "self_loops": counts.loops,
        "duplicates": counts.duplicates,
        "directed": counts.directed,
        "weighted": job.has_weights or job.rule in ("sum", "count"),
        "format": described.format,
        "columns": described.columns,
        "files": len(files),
        "parsed_files": cache.parsed_files,
        "missing_ends": counts.read.missing_ends,
        "bipartite": job.bipartite,
        "labelled": tables.write_labels(draft, job, vertices),
        "features": 0 if features is None else features.shape[1],
        "feature_columns": job.nodes.feature_columns if job.nodes else [],
    }
    if versions:
        metrics["versions"] = versions
    if job.nodes and job.nodes.categories:
        metrics["categories"] = job.nodes.categories
    if counts.read.span:
        oldest, newest = counts.read.span.moments
        ends = vars(job.settings.window) | {"oldest": oldest, "newest": newest}
        metrics["window"] = {name: end and end.isoformat() for name, end in ends.items()}
    summary = _summary(metrics, [len(side) for side in vertices.sides])
    return Result(metrics, [summary], "gpu" if gpu else "cpu")


def _in_memory(
    context: Context, job: LoadJob, cache: ParseCache, threads: int
) -> tuple[Vertices, EdgeCounts, bool]:
    """Also gives whether the GPU did it. No table is written until the GPU's part is done."""
    gpu = job.frames is not None
    try:
        # Reading is about three quarters of the work.
        with context.progress("Loading", 4 / 3) as advance:
            return *load_in_memory(job, cache, context.draft, threads, advance), gpu
    except Exception as error:
        if not (gpu and is_out_of_memory(error)):
            raise
    context.listener.warn("load runs on the CPU: the edges do not fit the GPU's memory")
    cache.clear_drafts()
    return _in_memory(context, replace(job, frames=None), cache, threads)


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


def _job(context: Context, files: list[EdgeFile]) -> LoadJob:
    settings = context.settings.load
    bipartite, directed = agree(files, settings)
    nodes = None
    if sources := context.sources.get("nodes"):
        id_spaces = next((file.id_spaces for file in files if file.id_spaces), ())
        node_files = [input_file(context, source) for source in sources]
        nodes = read_nodes(node_files, settings, bipartite, id_spaces)
    elif settings.features not in (None, ["none"]) or (
        (settings.id_column or settings.label_column)
        and files[0].format not in ("graphml", "gml", "lg")
    ):
        raise InputError(
            "--id-column, --label-column and --features need a node table: give --nodes"
        )
    elif settings.default_label is not None:
        raise InputError("--default-label needs a list of vertices: give --nodes")
    warnings = [warning for file in files for warning in file.warnings]
    for warning in warnings[:10] + (nodes.warnings if nodes else []):
        context.warn(warning)
    if warnings[10:]:
        context.warn(f"{len(warnings) - 10:,} more warnings about the edge files are not shown")
    return LoadJob(files, nodes, settings, bipartite, directed, context.warn)


def _fits(needed: int, limit: int | None) -> bool:
    return needed <= (min(limit, total_memory()) if limit else 0.75 * available_memory())


def _summary(metrics: dict[str, Any], sides: list[int]) -> Table:
    kind = [
        "bipartite"
        if metrics["bipartite"]
        else "directed"
        if metrics["directed"]
        else "undirected",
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
