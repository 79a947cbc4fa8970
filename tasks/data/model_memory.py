"""Whether a network's ranks hold their parts whole or stream them, or cannot fit at all."""

from collections.abc import Callable, Sequence

from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import (
    PartSize,
    blocked_peak,
    has_large_logits,
    plan_blocking,
    streaming_bytes,
)
from graphmill.storage.outputs import Output
from graphmill.tasks.data.part_streams import Streaming, has_cut, part_table
from graphmill.tasks.runtime.context import Context

Ranks = Sequence[Sequence[PartSize]]


def choose_streaming(
    context: Context,
    shape: Architecture,
    ranks: Ranks,
    whole_peak: Callable[[Architecture, Sequence[PartSize]], int],
    copies: int,
    at_once: int,
    advice: str,
) -> Streaming | None:
    """None if every rank can hold its parts whole.

    Each holds so many `copies` of the weights, and `at_once` of them run together.
    """
    parts, what = context.inputs["approximate"], f"{context.stage}: {described(shape)}"
    least = [streaming_bytes(shape, each, copies) for each in ranks]
    require_room(context, shape, least, at_once, advice)
    blocked = has_cut(parts) or any(has_large_logits(shape, each) for each in ranks)
    need = max((blocked_peak if blocked else whole_peak)(shape, each) for each in ranks)
    if not (context.must_divide(what, need, "torch") or blocked):
        return None
    plan = plan_blocking(shape, ranks, context.graph.vertices, context.cluster.room("torch"))
    return Streaming(parts, shape, plan, context.settings.train.spill_dir)


def require_room(
    context: Context, shape: Architecture, needs: Sequence[int], at_once: int, advice: str
) -> None:
    """For workers that hold `at_once` of the `needs` together."""
    require, what = context.cluster.require_memory, f"{context.stage}: {described(shape)}"
    require(what, min(needs), advice, processes=at_once, libraries="torch")
    require(what, max(needs), advice, libraries="torch")


def part_size(parts: Output, part: int, train_vertices: int = 0, val_vertices: int = 0) -> PartSize:
    def rows(table: str) -> int:
        return len(part_table(parts, table, part))

    owned, entries = rows("rows"), rows("operator") + (rows("sources") if has_cut(parts) else 0)
    return PartSize(owned, owned + rows("extra"), train_vertices, val_vertices, entries)


def described(shape: Architecture) -> str:
    table = f", --embedding-dim {shape.embedding_dim}" if shape.embedding_dim else ""
    return (
        f"a model with --hidden {shape.hidden}, --layers {shape.layers}{table} "
        f"and {shape.classes:,} classes"
    )
