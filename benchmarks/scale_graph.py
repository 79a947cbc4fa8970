"""A labelled graph of any size, written as Parquet a block at a time.

Vertices fall into communities, each of one class. Most edges stay within a community, and degrees
follow a power law. The ids and the order of the rows tell nothing of the communities.
"""

import shutil
from itertools import count
from math import gcd
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

FEATURES = 32
CLASSES = 16
_COMMUNITY = 4000
_INSIDE = 0.8
# About 16 for each vertex are left once loops and repeats are dropped.
_ROWS_A_VERTEX = 16.3
_FILE_ROWS = 1 << 22
_NODE_ROWS = 1 << 18


def write_graph(work: Path, vertices: int) -> Path:
    """The folder that holds `edges/` and `nodes.parquet`. It is made the first time only."""
    folder = work / f"graph-{vertices}"
    if not folder.exists():
        shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
        (partial / "edges").mkdir(parents=True)
        random, rows = np.random.default_rng(0), round(_ROWS_A_VERTEX * vertices)
        for number, start in enumerate(range(0, rows, _FILE_ROWS)):
            edges = _edges(random, vertices, min(_FILE_ROWS, rows - start))
            pq.write_table(edges, partial / f"edges/{number:04d}.parquet", use_dictionary=False)
        _write_nodes(random, vertices, partial / "nodes.parquet")
        partial.rename(folder)
    return folder


def _ids(members: NDArray[np.int64], vertices: int) -> NDArray[np.int64]:
    """A permutation that scatters each community over the whole range."""
    factor = next(f for f in count(int(0.618 * vertices)) if gcd(f, vertices) == 1)
    return members * factor % vertices


def _edges(random: np.random.Generator, vertices: int, rows: int) -> pa.Table:
    size = min(_COMMUNITY, vertices)
    communities = vertices // size
    first = random.integers(communities, size=rows) * size
    src, dst = first + (size * random.random((2, rows)) ** 2).astype(np.int64)
    # The other edges prefer a few hubs, which are spread over the communities.
    leaving = np.flatnonzero(random.random(rows) > _INSIDE)
    rank = (communities * size * random.random(len(leaving)) ** 3).astype(np.int64)
    dst[leaving] = rank % communities * size + rank // communities
    return pa.table({"src": _ids(src, vertices), "dst": _ids(dst, vertices)})


def _write_nodes(random: np.random.Generator, vertices: int, file: Path) -> None:
    """A vertex's own features hint at its class, and its neighbours' together give it away."""
    centres = 0.2 * random.standard_normal((CLASSES, FEATURES), np.float32)
    kinds = {"id": pa.int64(), "label": pa.int64(), "features": pa.list_(pa.float32(), FEATURES)}
    with pq.ParquetWriter(file, pa.schema(kinds.items()), use_dictionary=["label"]) as writer:
        for start in range(0, vertices, _NODE_ROWS):
            members = np.arange(start, min(start + _NODE_ROWS, vertices))
            label = members // _COMMUNITY % CLASSES
            values = centres[label] + random.standard_normal((len(label), FEATURES), np.float32)
            features = pa.FixedSizeListArray.from_arrays(values.reshape(-1), FEATURES)
            writer.write_table(pa.table([_ids(members, vertices), label, features], list(kinds)))
