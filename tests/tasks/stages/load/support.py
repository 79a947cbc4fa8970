"""Loading as the command does, with the result in the user's own terms."""

from functools import cached_property
from itertools import count

import networkx as nx
import pytest

from graphmill.configs.errors import InputError


class Loaded:
    def __init__(self, result):
        self.result, self.metrics, self.warnings = result, result.metrics, result.warnings

    @cached_property
    def ids(self):
        """In index order, as (side, id) if the graph is bipartite."""
        rows = self.result.table("vertices").to_pylist()
        assert [row["index"] for row in rows] == list(range(self.metrics["vertices"]))
        ids = [(row["side"], row["id"]) if "side" in row else row["id"] for row in rows]
        rank = (lambda v: (v[0] == "dst", v[1])) if self.metrics["bipartite"] else None
        assert ids == sorted(set(ids), key=rank)
        return ids

    @cached_property
    def edges(self):
        """Each pair of ids, with its weight or None."""
        rows = self.result.table("edges").to_pylist()
        pairs = [(row["src"], row["dst"]) for row in rows]
        assert pairs == sorted(set(pairs))
        assert len(pairs) == self.metrics["edges"]
        assert all(a != b if self.metrics["directed"] else a < b for a, b in pairs)
        return {(self.ids[r["src"]], self.ids[r["dst"]]): r.get("weight") for r in rows}

    @property
    def triangles(self):
        return sum(nx.triangles(nx.Graph(list(self.edges))).values()) // 3

    @property
    def checksums(self):
        return {name: self.result.output.checksum(name) for name in self.result.outputs}

    def column(self, table, name):
        return dict(zip(self.ids, self.result.table(table)[name].to_pylist(), strict=True))


class Loader:
    """`load(path)`, or `load.text(content)` to write the file first."""

    def __init__(self, run_stage, folder):
        self._run_stage, self._folder, self._numbers = run_stage, folder, count()

    def __call__(self, graph, cluster=None, **options):
        result = self._run_stage(
            "load", str(graph), force=True, load=options, cluster=cluster or {}
        )
        return Loaded(result)

    def write(self, content, name="graph.txt"):
        path = self._folder / f"input-{next(self._numbers)}" / name
        path.parent.mkdir()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def text(self, content, name="graph.txt", nodes=None, **options):
        if nodes is not None:
            options["nodes"] = str(self.write(nodes, "nodes.csv"))
        return self(self.write(content, name), **options)

    def refusal(self, content, name="graph.txt", **options):
        """The message. Nothing may have been published, or left behind."""
        before = self._stored()
        with pytest.raises(InputError) as refused:
            self.text(content, name, **options)
        assert self._stored() == before
        return str(refused.value)

    def _stored(self):
        return {path for path in (self._folder / "store" / "load").rglob("*") if path.is_file()}


def simple_graph(edges, directed):
    """What a list of (src, dst, weight) must load as, worked out plainly."""
    kept = {}
    for src, dst, weight in edges:
        if src != dst:
            kept.setdefault((src, dst) if directed else tuple(sorted((src, dst))), weight)
    return kept
