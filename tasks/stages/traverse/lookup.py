"""From an id that the user gave to its vertex."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.tasks.data.graph import StoredGraph


def find_vertex(
    loaded: StoredGraph, name: str, side: str | None, flag: str, warn: Callable[[str], None]
) -> int:
    """An id is a name, so `007` does not find 7."""
    ids = loaded.ids()
    bipartite = "side" in ids.column_names
    if side and not bipartite:
        raise InputError(f"traverse: --side {side}: the graph is not bipartite")
    holders = {
        ids["side"][index].as_py() if bipartite else None: index
        for index in _rows_holding(ids["id"], name)
    }
    if not holders:
        examples = ", ".join(loaded.vertex_name(index) for index in range(min(3, len(ids))))
        raise InputError(
            f"traverse: {flag} {name}: unknown vertex; the graph's ids look like {examples}"
        )
    if side and side not in holders:
        raise InputError(f"traverse: {flag} {name}: that id is not on the {side} side")
    if side or len(holders) == 1:
        return holders[side or next(iter(holders))]
    warn(f"{flag} {name}: both sides have this id, and src's is taken; see --side")
    return holders["src"]


def _rows_holding(ids: pa.ChunkedArray, name: str) -> list[int]:
    wanted: int | str = name
    if pa.types.is_integer(ids.type):
        try:
            wanted = int(name)
        except ValueError:
            return []
        if str(wanted) != name or not -(2**63) <= wanted < 2**63:
            return []
    return list(pc.indices_nonzero(pc.equal(ids, wanted)).to_pylist())
