"""From an id as it was typed to a vertex, or to the ids that were probably meant."""

import difflib
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.configs.errors import InputError
from graphmill.storage.readers.buffers import one_string
from graphmill.tasks.data.cases.ranking import StoredRanking
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.parties import parties

_SUGGESTED = 5
_CANDIDATES = 2000
# A pattern for every slip grows with the square of the id's length.
_LONGEST_SLIPPED = 64
# A spreadsheet drops leading zeros, and a person miscounts them.
_ZEROS = re.compile(r"(?<![0-9])0*(?=[0-9])")


def find_vertex(
    ranking: StoredRanking, typed: str, side: str | None, warn: Callable[[str], None]
) -> int:
    """An id on both sides of a bipartite graph means the one that ranks higher, unless told."""
    graph = ranking.graph
    if side and not graph.bipartite:
        raise InputError(f"inspect: --side {side}: the graph is not bipartite")
    found = graph.indices_of(typed)
    # The report writes a bipartite graph's vertices so.
    if not found and graph.bipartite and (named := re.fullmatch(r"(?s)(.*) \((src|dst)\)", typed)):
        found, side = graph.indices_of(named[1]), side or named[2]
    if not found:
        raise InputError(f"inspect: the graph has no id {typed!r}; {_advice(ranking, typed)}")
    by_rank = np.array(sorted(found, key=lambda vertex: ranking.ranks[vertex]))
    sides = [party.side for party in parties(graph.ids_at(by_rank))]
    if side and side not in sides:
        raise InputError(f"inspect: {typed!r} is on the {sides[0]} side only, not on --side {side}")
    if not side and len(sides) > 1:
        warn(
            f"{typed!r} is on both sides, and this is the one on the {sides[0]} side; "
            f"--side {sides[1]} gives the other"
        )
    return int(by_rank[sides.index(side) if side else 0])


def _advice(ranking: StoredRanking, typed: str) -> str:
    if near := near_ids(ranking.graph, typed):
        return f"did you mean {' or '.join(map(repr, near))}?"
    first = parties(ranking.output.table("ranking").read(range(3)))
    return f"its list begins with {', '.join(repr(party.id) for party in first)}"


def near_ids(graph: StoredGraph, typed: str) -> list[str]:
    """Ids that are one slip away, hold what was typed, or sort beside it. Case is ignored."""
    wanted = typed.strip().lower()
    pattern, candidates, beside = _slips(wanted), list[str](), list[str]()
    for batch in graph.table("vertices").batches(columns=["id"]):
        ids = batch["id"].cast(pa.string())
        if len(candidates) < _CANDIDATES:
            matching = ids.filter(pc.match_substring_regex(ids, pattern, ignore_case=True))
            candidates += matching[:_CANDIDATES].to_pylist()
        before = pc.less(ids, one_string(typed.encode())[0])
        ends = pc.max(ids.filter(before)), pc.min(ids.filter(pc.invert(before)))
        beside += [end.as_py() for end in ends if end.is_valid]

    def likeness(other: str) -> float:
        if _ZEROS.sub("", other.lower()) == _ZEROS.sub("", wanted):
            return 1
        return difflib.SequenceMatcher(None, wanted, other.lower()).ratio()

    close = [*filter(likeness, candidates), *(other for other in beside if likeness(other) >= 0.6)]
    return sorted(dict.fromkeys(close), key=likeness, reverse=True)[:_SUGGESTED]


def _slips(text: str) -> str:
    """A pattern for the ids that this text could be a slip for, or a part of."""
    letters = [re.escape(letter) for letter in text[: 4 * _LONGEST_SLIPPED]]
    forms = [_ZEROS.sub("0*", "".join(letters))]
    forms += [f".*{''.join(letters)}.*"] if len(letters) > 2 else []
    for at in range(len(letters) if len(letters) <= _LONGEST_SLIPPED else 0):
        head, tail = letters[:at], letters[at + 1 :]
        changes = [[".?", *tail], [".", letters[at], *tail], [*tail[:1], letters[at], *tail[1:]]]
        forms += ["".join(head + rest) for rest in changes]
    return f"^({'|'.join(forms)})$"
