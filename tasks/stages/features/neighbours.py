"""The neighbours' means and maxima. A piece of work is a few base columns, over the whole graph."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.features.neighbours import Block, aggregate, mutual_neighbours
from graphmill.engines.graph import Graph
from graphmill.storage.outputs import Draft, read_parquet
from graphmill.tasks.cluster.gpu.fallback import on_gpu_if_it_fits
from graphmill.tasks.cluster.resident import held
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.stages.features.catalogue import Base, Feature, Path
from graphmill.tasks.stages.features.scratch import GROUP_ROWS, PLAIN, as_table

if TYPE_CHECKING:
    from graphmill.engines.cuda import Device
    from graphmill.engines.features.cuda.neighbours import CudaNeighbours

# A block, on the host or on a GPU.
B = TypeVar("B")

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


def aggregate_piece(
    piece: Piece, graph: StoredGraph, scratch: Draft, threads: int, gpu: bool
) -> bool:
    """Gives whether the GPU did it."""
    return on_gpu_if_it_fits(partial(_write_piece, piece, graph, scratch, threads), gpu)[1]


def _write_piece(
    piece: Piece, graph: StoredGraph, scratch: Draft, threads: int, device: "Device | None"
) -> None:
    places = {base: place for place, base in enumerate(piece.bases)}
    wanted = {feature.path for feature in piece.features.values()}
    block = _read_block(piece, scratch)
    if device:
        paths = _walk_on_gpu(graph, block, wanted, device)
    else:
        graphs = adjacency(graph).items()
        steps = {name: partial(aggregate, each, threads=threads) for name, each in graphs}
        paths = _walk(steps, (), (block, block), wanted)
    for path, found in paths:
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


@held
def _gpu_adjacency(graph: StoredGraph) -> dict[str, "CudaNeighbours"]:
    from graphmill.engines.cuda import open_device
    from graphmill.engines.features.cuda.neighbours import CudaNeighbours

    device = open_device()
    return {name: CudaNeighbours(each, device) for name, each in adjacency(graph).items()}


def release_graph() -> None:
    adjacency.cache_clear()
    _gpu_adjacency.cache_clear()


def count_mutual(graph: StoredGraph, threads: int, gpu: bool) -> NDArray[np.int64]:
    """For each vertex of a directed graph, its partners in both directions."""

    def count(device: "Device | None") -> NDArray[np.int64]:
        if device is None:
            return mutual_neighbours(graph.csr(), threads)
        from graphmill.engines.features.cuda.neighbours import CudaNeighbours

        return CudaNeighbours(graph.csr(), device).mutual()

    return on_gpu_if_it_fits(count, gpu)[0]


def _walk_on_gpu(
    graph: StoredGraph, block: Block, wanted: set[Path], device: "Device"
) -> Iterator[tuple[Path, tuple[Block, Block]]]:
    steps = {name: each.aggregate for name, each in _gpu_adjacency(graph).items()}
    uploaded = device.upload(block)
    for path, (means, maxima) in _walk(steps, (), (uploaded, uploaded), wanted):
        yield path, (device.download(means), device.download(maxima))


def _walk(
    steps: Mapping[str, Callable[[B, B], tuple[B, B]]],
    tail: Path,
    blocks: tuple[B, B],
    wanted: set[Path],
) -> Iterator[tuple[Path, tuple[B, B]]]:
    """Values travel towards the vertex, so a path is built from its far end, depth first."""
    for name, step in steps.items():
        path = (name, *tail)
        if any(each[-len(path) :] == path for each in wanted):
            found = step(*blocks)
            if path in wanted:
                yield path, found
            yield from _walk(steps, path, found, wanted)


def _read_block(piece: Piece, scratch: Draft) -> Block:
    names = [base.name for base in piece.bases]
    table = read_parquet(scratch.file(base_table(piece.bases[0])), names)
    return np.column_stack([table[name].to_numpy() for name in names])


def row_bytes(vertices: int) -> int:
    return int(np.clip(_BLOCK_BYTES // vertices // 8 * 8, 8, ROW_BYTES))
