"""Refusing a network that cannot fit in memory, before any of it is made."""

from collections.abc import Sequence

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import PartSize
from graphmill.storage.outputs import Output, open_parquet
from graphmill.tasks.runtime.context import Context


def require_room(
    context: Context,
    what: str,
    shape: Architecture,
    needs: Sequence[int],
    at_once: int,
    advice: str,
) -> None:
    """For workers that hold `at_once` of the `needs` together, and this process for the scores."""
    require = context.cluster.require_memory
    require(what, min(needs), advice, processes=at_once, libraries="torch")
    require(what, max(needs), advice, libraries="torch")
    scores = 4 * shape.classes * context.graph.vertices
    require(what, scores, "use fewer classes", libraries="arrow", driver=True)


def part_size(parts: Output, part: int, train_vertices: int = 0) -> PartSize:
    def rows(table: str) -> int:
        with open_parquet(parts.parts(table)[part]) as parquet:
            return int(parquet.metadata.num_rows)

    owned = rows("rows")
    # A sample may reach further than the layers do.
    extra = 0 if parts.metrics["approximation"] == "sample" else rows("extra")
    return PartSize(owned, owned + extra, train_vertices)


def described(shape: Architecture) -> str:
    table = f", --embedding-dim {shape.embedding_dim}" if shape.embedding_dim else ""
    return (
        f"a model with --hidden {shape.hidden}, --layers {shape.layers}{table} "
        f"and {shape.classes:,} classes"
    )
