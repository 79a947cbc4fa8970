"""Ids to indices, and edges to a simple graph.

Loading reaches both through `Renumberer`, in one process and on workers alike, so another device
needs only another implementation of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphmill.configs.load import Duplicates
from graphmill.storage.readers.buffers import string_offsets, to_arrow, to_numpy

Indices = NDArray[np.int32]
Keys = NDArray[np.int64]
"""An edge in one integer, the source in its upper half, so that keys sort as pairs do."""

_CHUNK = 1 << 16
# Masks for the first 0 to 8 bytes of a big-endian word.
_LEADING_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


@dataclass(frozen=True)
class SimpleEdges:
    """Distinct edges in order. `conflicts` counts dropped repeats that had another weight."""

    keys: Keys
    weights: NDArray[np.float64] | None
    conflicts: int = 0


class Renumberer(Protocol):
    def number(self, columns: Sequence[pa.Array]) -> tuple[pa.Array, list[Indices]]:
        """The distinct ids in order, and each column as ranks among them.

        Columns are int64 or strings. If any is of strings, all are ranked as text, by code point.
        """

    def simplify(
        self, keys: Keys, weights: NDArray[np.float64] | None, rule: Duplicates
    ) -> SimpleEdges:
        """Merge repeated keys, whose order decides which is first. `keys` may be overwritten."""


class HostRenumberer:
    """Arrow and NumPy, on the CPU."""

    def number(self, columns: Sequence[pa.Array]) -> tuple[pa.Array, list[Indices]]:
        if any(column.type == pa.string() for column in columns):
            return _number_by_hash([column.cast(pa.string()) for column in columns])
        values = [to_numpy(column) for column in columns]
        total = sum(map(len, values))
        low = min((int(part.min()) for part in values if len(part)), default=0)
        high = max((int(part.max()) for part in values if len(part)), default=0)
        if high - low > 2 * total + _CHUNK:
            return _number_by_hash(columns)
        # Counting from 0 where that is cheap spares a subtraction.
        return _number_by_table(values, 0 if 0 <= low < _CHUNK else low, high)

    def simplify(
        self, keys: Keys, weights: NDArray[np.float64] | None, rule: Duplicates
    ) -> SimpleEdges:
        keys, weights = sort_edges(keys, weights)
        first = np.ones(len(keys), np.bool_)
        np.not_equal(keys[1:], keys[:-1], out=first[1:])
        if rule == "count" or (rule == "sum" and weights is None):
            counts = np.diff(np.flatnonzero(first), append=len(keys))
            return SimpleEdges(keys[first], counts.astype(np.float64))
        if first.all():
            return SimpleEdges(keys, weights)
        if weights is None:
            return SimpleEdges(keys[first], None)
        starts = np.flatnonzero(first)
        if rule == "first":
            kept = weights[starts]
            differing = weights != np.repeat(kept, np.diff(starts, append=len(keys)))
            return SimpleEdges(keys[starts], kept, int(np.count_nonzero(differing)))
        # A sum that overflows is refused when the edges are written.
        with np.errstate(over="ignore", invalid="ignore"):
            combined = (np.add if rule == "sum" else np.minimum).reduceat(weights, starts)
        return SimpleEdges(keys[starts], combined)


def number_coded(
    renumberer: Renumberer, columns: Sequence[pa.Array]
) -> tuple[pa.Array, list[Indices]]:
    """`number`, for columns that may be dictionaries: of those, only the entries are ranked."""
    ids, ranks = renumberer.number([getattr(column, "dictionary", column) for column in columns])
    for at, column in enumerate(columns):
        if pa.types.is_dictionary(column.type):
            ranks[at] = ranks[at].take(to_numpy(column.indices), mode="clip")
    return ids, ranks


def sort_edges(
    keys: Keys, weights: NDArray[np.float64] | None
) -> tuple[Keys, NDArray[np.float64] | None]:
    """A stable sort by key. `keys` may be overwritten."""
    if (keys[1:] >= keys[:-1]).all():
        return keys, weights
    if weights is None:
        keys.sort()
        return keys, None
    order = _stable_order(keys)
    return keys.take(order, mode="clip"), weights.take(order, mode="clip")


def _stable_order(keys: Keys) -> NDArray[np.int64]:
    """NumPy sorts values several times faster than it finds a stable order, so this sorts values
    that end in their own position."""
    position = np.arange(len(keys))
    position_bits = (len(keys) - 1).bit_length()
    dst_bits = (int(np.bitwise_or.reduce(keys)) & 0xFFFFFFFF).bit_length()
    first_src, last_src = int(keys.min()) >> 32, int(keys.max()) >> 32
    if (last_src - first_src).bit_length() + dst_bits + position_bits < 64:
        order = keys >> 32
        order -= first_src
        order <<= dst_bits
        order |= keys & 0xFFFFFFFF
        return _sorted_positions(order, position, position_bits)
    # Both ends do not fit beside the position: sort by target, and then by source.
    by_dst = _sorted_positions(keys & 0xFFFFFFFF, position, 32)
    return by_dst[_sorted_positions(keys[by_dst] >> 32, position, 32)]


def _sorted_positions(
    values: NDArray[np.int64], position: NDArray[np.int64], bits: int
) -> NDArray[np.int64]:
    values <<= bits
    values |= position
    values.sort()
    values &= (1 << bits) - 1
    return values


def pack(src: NDArray[Any], dst: NDArray[Any]) -> Keys:
    keys = src.astype(np.int64)
    keys <<= 32
    keys |= dst
    return keys


def halves(keys: Keys) -> tuple[Indices, Indices]:
    """The sources and the targets, as views of the keys."""
    words = keys.view(np.int32)
    return words[1::2], words[::2]


def unpack(keys: Keys) -> tuple[Indices, Indices]:
    src, dst = halves(keys)
    return src.copy(), dst.copy()


def edge_keys(src: Indices, dst: Indices, directed: bool) -> Keys:
    """Each edge's key, from its smaller end unless directed."""
    return pack(src, dst) if directed else pack(np.minimum(src, dst), np.maximum(src, dst))


def imbalance(keys: Keys) -> int:
    """A sum of hashes that is 0 modulo 2⁶⁴ when every arc has its reverse.

    It adds up over parts in any order, and is wrongly 0 about once in 2⁶⁴ graphs.
    """
    total = 0
    for start in range(0, len(keys), _CHUNK):
        arcs = keys[start : start + _CHUNK].view(np.uint64)
        total += _hash_sum(arcs) - _hash_sum(arcs << np.uint64(32) | arcs >> np.uint64(32))
    return total % 2**64


def _hash_sum(words: NDArray[np.uint64]) -> int:
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        words = words * np.uint64(factor)
        words ^= words >> np.uint64(31)
    return int(words.sum())


def _number_by_table(
    columns: list[NDArray[np.int64]], low: int, high: int
) -> tuple[pa.Array, list[Indices]]:
    present = np.zeros(high - low + 1, np.bool_)
    for column in columns:
        present[column - low if low else column] = True
    rank = np.cumsum(present, dtype=np.int32)
    rank -= 1
    # "clip" is the mode that checks least, and every value is in range.
    ranks = [rank.take(column - low if low else column, mode="clip") for column in columns]
    return to_arrow(np.flatnonzero(present) + low), ranks


def _number_by_hash(columns: Sequence[pa.Array]) -> tuple[pa.Array, list[Indices]]:
    filled = [column for column in columns if len(column)]
    if not filled:
        return columns[0], [np.empty(0, np.int32) for _ in columns]
    chunks = pc.dictionary_encode(pa.chunked_array(filled)).chunks
    distinct = chunks[-1].dictionary
    order = _argsort_ids(distinct)
    rank = np.empty(len(distinct), np.int32)
    rank[order] = np.arange(len(distinct), dtype=np.int32)
    ranks = (rank.take(to_numpy(chunk.indices), mode="clip") for chunk in chunks)
    indices = [next(ranks) if len(column) else np.empty(0, np.int32) for column in columns]
    return distinct.take(to_arrow(order)), indices


def _argsort_ids(distinct: pa.Array) -> NDArray[np.intp]:
    """NumPy sorts integers many times faster than Arrow sorts text, so text is sorted by its
    abbreviated keys, and only the ties among those as text."""
    if distinct.type != pa.string():
        return np.argsort(to_numpy(distinct))
    keys = _abbreviated_keys(distinct)
    order = np.argsort(keys)
    keys = keys[order]
    equal = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
    tied = np.flatnonzero(equal[1:] | equal[:-1])
    rows = np.sort(order[tied])
    order[tied] = rows[to_numpy(pc.sort_indices(distinct.take(to_arrow(rows))))]
    return order


def _abbreviated_keys(strings: pa.Array) -> NDArray[np.uint64]:
    """The eight bytes after the prefix that all strings share, as a big-endian integer."""
    first, last = (end.as_py().encode() for end in pc.min_max(strings).values())
    shared = len(commonprefix([first, last]))  # noqa: RUF071 (these are no paths)
    offsets = string_offsets(strings)
    data = b"".join([strings.buffers()[2], bytes(8)])
    at_every_byte = np.ndarray(len(data) - 7, ">u8", data, strides=(1,))
    starts = offsets[:-1] + shared
    keys: NDArray[np.uint64] = at_every_byte[starts].astype(np.uint64)
    keys &= _LEADING_BYTES.take(offsets[1:] - starts, mode="clip")
    return keys
