"""From an id that the user gave to its vertex."""

from graphmill.configs.errors import InputError
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Context


def find_vertex(
    context: Context, name: str, side: str | None, flag: str, side_flag: str = "--side"
) -> int:
    """An id is a name, so `007` does not find 7."""
    loaded, stage = context.graph, context.stage
    if side and not loaded.bipartite:
        raise InputError(f"{stage}: {side_flag} {side}: the graph is not bipartite")
    holders = {_side_of(loaded, index): index for index in loaded.indices_of(name)}
    if not holders:
        examples = ", ".join(loaded.vertex_names(range(min(3, loaded.vertices))))
        raise InputError(
            f"{stage}: {flag} {name}: unknown vertex; the graph's ids look like {examples}"
        )
    if side and side not in holders:
        raise InputError(f"{stage}: {flag} {name}: that id is not on the {side} side")
    if side or len(holders) == 1:
        return holders[side or next(iter(holders))]
    context.warn(f"{flag} {name}: both sides have this id, and src's is taken; see {side_flag}")
    return holders["src"]


def _side_of(loaded: StoredGraph, index: int) -> str:
    return "dst" if loaded.bipartite and index in loaded.side("dst") else "src"
