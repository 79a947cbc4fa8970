"""The neighbours' means and maxima. A piece of work is a few base columns, over the whole graph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from graphmill.engines.features.neighbours import Block, aggregate
from graphmill.engines.graph import Graph
from graphmill.storage.outputs import Draft, read_parquet
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.stages.features.catalogue import Base, Feature, Path
from graphmill.tasks.stages.features.scratch import GROUP_ROWS, PLAIN, as_table

# A vertex's values then fill one cache line. Very many vertices get narrower blocks.
ROW_BYTES = 64
_BLOCK_BYTES = 1 << 27


@dataclass(frozen=True)
class Piece:
    number: int
    bases: tuple[Base, ...]
    features: Mapping[str, Feature]

    @property
    def dtype(self) -> type[np.float32 | np.float64]:
        return np.float64 if self.bases[0].is_exact else np.float32

    def table(self, path: Path) -> str:
        """The scratch table that gets this piece's columns for the path."""
        return "-".join([str(self.number), *path])


def base_table(base: Base) -> str:
    return "own" if base.kind == "own" else "computed"


def cut_into_pieces(features: Mapping[str, Feature], row_size: int) -> list[Piece]:
    """Each has as many base columns as take `row_size` bytes of a vertex."""
    by_base: dict[Base, dict[str, Feature]] = {}
    for name, feature in features.items():
        if feature.path:
            by_base.setdefault(feature.base, {})[name] = feature
    alike: dict[tuple[str, bool], list[Base]] = {}
    for base in sorted(by_base, key=lambda base: len(by_base[base])):
        alike.setdefault((base_table(base), base.is_exact), []).append(base)
    pieces: list[Piece] = []
    for (_, is_exact), bases in alike.items():
        width = row_size // (8 if is_exact else 4)
        for start in range(0, len(bases), width):
            some = tuple(bases[start : start + width])
            made = {name: feature for base in some for name, feature in by_base[base].items()}
            pieces.append(Piece(len(pieces), some, made))
    return pieces


def aggregate_piece(piece: Piece, graph: StoredGraph, scratch: Draft, threads: int) -> None:
    places = {base: place for place, base in enumerate(piece.bases)}
    wanted = {feature.path for feature in piece.features.values()}
    block = _read_block(piece, scratch)
    for path, found in _walk(adjacency(graph), (), (block, block), wanted, threads):
        blocks = dict(zip(("mean", "max"), found, strict=True))
        columns = {
            name: blocks[feature.statistic][:, places[feature.base]]
            for name, feature in piece.features.items()
            if feature.path == path
        }
        schema = as_table({name: values[:0] for name, values in columns.items()}).schema
        with scratch.writer(piece.table(path), schema, **PLAIN) as writer:
            # A few rows at a time are transposed within the cache.
            for start in range(0, graph.vertices, GROUP_ROWS):
                rows = slice(start, start + GROUP_ROWS)
                writer.write_table(as_table({n: values[rows] for n, values in columns.items()}))


@held
def adjacency(graph: StoredGraph) -> dict[str, Graph]:
    """The graph for each kind of step. A worker reads it once for all its pieces."""
    if not graph.directed:
        return {"any": graph.csr(undirected=True)}
    forwards = graph.csr()
    return {"out": forwards, "in": forwards.transpose()}


def release_graph() -> None:
    adjacency.cache_clear()


def _walk(
    steps: Mapping[str, Graph],
    tail: Path,
    blocks: tuple[Block, Block],
    wanted: set[Path],
    threads: int,
) -> Iterator[tuple[Path, tuple[Block, Block]]]:
    """Values travel towards the vertex, so a path is built from its far end, depth first."""
    for step, graph in steps.items():
        path = (step, *tail)
        if any(each[-len(path) :] == path for each in wanted):
            found = aggregate(graph, *blocks, threads)
            if path in wanted:
                yield path, found
            yield from _walk(steps, path, found, wanted, threads)


def _read_block(piece: Piece, scratch: Draft) -> Block:
    names = [base.name for base in piece.bases]
    table = read_parquet(scratch.file(base_table(piece.bases[0])), names)
    return np.column_stack([table[name].to_numpy() for name in names])


def row_bytes(vertices: int) -> int:
    return int(np.clip(_BLOCK_BYTES // vertices // 8 * 8, 8, ROW_BYTES))
