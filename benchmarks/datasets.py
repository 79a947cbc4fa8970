"""Benchmark graphs. Each is made once, and every peer's file is converted from that one copy."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from benchmarks.harness import run_graphmill
from graphmill.engines.generators import kronecker, uniform
from graphmill.engines.graph import Graph

ARCS_A_VERTEX = 16


class Dataset:
    """A graph file as `graphmill load` reads it, or a generated undirected graph."""

    def __init__(self, source: str, work: Path, *, undirected: bool = False) -> None:
        self._source, self._undirected = source, undirected
        self._generated = bool(re.fullmatch(r"(kronecker|uniform):(\d+)", source))
        if self._generated:
            self.name = key = source.replace(":", "-")
        else:
            self.name = Path(Path(source).name.removeprefix("out.").removesuffix(".gz")).stem
            with open(source, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            key = f"{self.name}-{digest[:8]}{'-undirected' * undirected}"
        self._folder = work.absolute() / key

    def kept(self, name: str, write: Callable[[Path], object]) -> Path:
        """A folder that `write` fills the first time it is asked for."""
        folder = self._folder / name
        if not folder.exists():
            partial = self._folder / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            write(partial)
            partial.rename(folder)
        return folder

    def text_file(self) -> Path:
        """Lines of `u v`. GAP knows an edge list by its suffix."""

        def write(folder: Path) -> None:
            np.savetxt(folder / "graph.el", edge_list(self.graph), "%d")

        return self.kept("text", write) / "graph.el"

    @cached_property
    def graph(self) -> Graph:
        folder = self.kept("csr", self._save)
        offsets, targets, directed = (
            np.load(folder / f"{name}.npy") for name in ("offsets", "targets", "directed")
        )
        return Graph(offsets, targets, directed=bool(directed))

    def __getstate__(self) -> dict[str, object]:
        """Another process reads the graph from the work folder."""
        return {name: value for name, value in vars(self).items() if name != "graph"}

    def __str__(self) -> str:
        return f"{self.name} ({self.graph.vertices:,} vertices, {self.graph.edges:,} edges)"

    def _save(self, folder: Path) -> None:
        graph = self._generate() if self._generated else self._load()
        for name in ("offsets", "targets", "directed"):
            np.save(folder / name, getattr(graph, name))

    def _generate(self) -> Graph:
        family, scale = self._source.split(":")
        return (kronecker if family == "kronecker" else uniform)(int(scale), ARCS_A_VERTEX)

    def _load(self) -> Graph:
        with tempfile.TemporaryDirectory() as store:
            summary = run_graphmill("load", self._source, "--store", store)
            edges = pq.read_table(summary["outputs"]["edges"], columns=["src", "dst"])
        metrics = summary["metrics"]
        ends = (column.to_numpy() for column in edges.columns)
        directed = metrics["directed"] and not self._undirected
        return Graph.from_edges(metrics["vertices"], *ends, directed=directed)


def edge_list(graph: Graph) -> NDArray[np.int64]:
    """A row for each edge of an undirected graph."""
    sources = graph.sources()
    once = sources < graph.targets
    return np.stack([sources[once], graph.targets[once]], axis=1, dtype=np.int64)


@lru_cache(maxsize=1)
def weighted(graph: Graph) -> Graph:
    """With whole weights from 1 to 255, as GAP's graphs have. They are a hash of the two ends."""
    low, high = (pick(graph.sources(), graph.targets) for pick in (np.minimum, np.maximum))
    mixed = (low * np.uint32(0x9E3779B1) >> 7 ^ high) * np.uint32(0x85EBCA6B) >> 12
    return Graph(graph.offsets, graph.targets, mixed % 255 + 1.0, graph.directed)


def adjacency(graph: Graph, dtype: DTypeLike) -> Any:
    """As a SciPy matrix of ones, with its narrowest indices."""
    index = np.int32 if graph.arcs < 2**31 else np.int64
    arrays = np.ones(graph.arcs, dtype), graph.targets.astype(index), graph.offsets.astype(index)
    return sparse.csr_array(arrays, (graph.vertices, graph.vertices))
