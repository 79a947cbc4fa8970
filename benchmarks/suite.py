"""The cases that docs/benchmarks.md quotes, and the command for each with what is at hand."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

# Each native peer's name, and a file that only a built checkout has.
NATIVE_PEERS = {
    "gap": ("GAP", "pr_spmv"),
    "graphminer": ("GraphMiner", "bin/tc_omp_base"),
    "graphset": ("GraphSet", "build/bin/pm_test"),
    "arbcount": ("Arb-Count", "bazel-bin/benchmarks/CliqueCounting/Clique_main"),
    "graphmini": ("GraphMini", "build/bin/run"),
    "fast": ("FAST", "FAST_temporal_motif"),
    "gve": ("GVE-Leiden", "leiden"),
}
# For the quick cases that need a file. It is generated.
QUICK_FILE = "quick.txt"
_REAL_GRAPHS = (
    "ca-GrQc.txt.gz ca-HepPh.txt.gz email-Enron.txt.gz email-Eu-core.txt.gz "
    "facebook_combined.txt.gz p2p-Gnutella31.txt.gz soc-Slashdot0902.txt.gz wiki-Vote.txt.gz "
    "soc-sign-bitcoinotc.csv.gz out.loc-brightkite_edges.gz rome99.gr.gz "
    "road-luxembourg-osm.mtx.gz ego-Twitter.parquet actor.txt"
)


@dataclass(frozen=True)
class Part:
    """A module of `benchmarks` with its arguments at each size: any graphs, and then options.

    It runs without those of its `peers` that are missing, but not without the module it `needs`.
    A part that `weighs` processes reads their peak memory from Linux's /proc.
    """

    name: str
    program: str
    full: str
    quick: str | None
    peers: tuple[str, ...] = ()
    needs: str | None = None
    weighs: bool = False


PARTS = (
    Part(
        "whole",
        "whole commands",
        "ego-Twitter.parquet actor.txt --runs 7",
        "kronecker:10 --runs 1",
        ("gap",),
    ),
    Part(
        "mining-small",
        "mining kernels",
        "ego-Twitter.parquet --patterns small --limit 7 --runs 5",
        "kronecker:10 --patterns small --runs 1 --attempts 1",
        ("graphminer", "graphset", "arbcount", "igraph"),
    ),
    Part(
        "mining-general",
        "mining kernels",
        "email-Eu-core.txt.gz --patterns general --runs 2",
        "kronecker:8 --patterns house --runs 1 --attempts 1",
        ("graphset", "graphmini"),
    ),
    Part("mining-estimate", "whole estimate", "soc-Slashdot0902.txt.gz", None),
    Part(
        "mining-scaling",
        "mining scaling",
        "actor.txt --patterns 5-clique",
        f"{QUICK_FILE} --patterns 5-clique",
    ),
    Part("mining-scaling-prism", "mining scaling", "ca-HepPh.txt.gz --patterns prism", None),
    Part(
        "mining-replay",
        "mining replay",
        "ego-Twitter.parquet --patterns house pentagon 6-clique",
        "kronecker:10 --patterns house",
    ),
    Part(
        "mining-memory",
        "mining memory",
        "actor.txt --patterns triangle --expect 346813199",
        f"{QUICK_FILE} --patterns triangle",
        weighs=True,
    ),
    Part(
        "mining-triads",
        "directed triads",
        "soc-Slashdot0902.txt.gz --limit 120",
        f"{QUICK_FILE} --runs 1",
        needs="igraph",
    ),
    Part("mining-directed", "directed motifs", "wiki-Vote.txt.gz --limit 60", None, needs="igraph"),
    Part("mining-temporal", "temporal motifs", "email-Eu-temporal.parquet", None, ("fast",)),
    Part(
        "communities",
        "communities leiden",
        "ego-Twitter.parquet --runs 5",
        "kronecker:10 --runs 1",
        ("igraph", "networkit", "gve"),
    ),
    Part(
        "traversal-pagerank",
        "traversal pagerank",
        "kronecker:22 kronecker:24",
        "kronecker:16 --runs 1",
        ("gap",),
    ),
    Part(
        "traversal-scipy", "traversal pagerank", "kronecker:20", "kronecker:16 --runs 1", ("scipy",)
    ),
    Part(
        "traversal-auto",
        "traversal auto",
        f"kronecker:22 uniform:22 kronecker:24 {_REAL_GRAPHS}",
        f"kronecker:16 {QUICK_FILE} --runs 1",
    ),
    Part(
        "traversal-algorithms",
        "traversal algorithms",
        "kronecker:22",
        "kronecker:16 --sources 1 --runs 1",
        ("gap",),
    ),
    Part(
        "traversal-sssp",
        "traversal algorithms",
        "kronecker:20 actor.txt road-luxembourg-osm.mtx.gz --algorithms sssp cores --limit 10",
        "kronecker:12 --sources 1 --runs 1 --algorithms sssp cores",
        ("gap", "networkit"),
    ),
    Part(
        "traversal-libraries",
        "traversal algorithms",
        "kronecker:20 --sources 1 --runs 1 --algorithms bfs betweenness components pagerank",
        "kronecker:12 --sources 1 --runs 1 --algorithms bfs betweenness components pagerank",
        ("networkit", "igraph"),
    ),
    Part("partition", "partition cut", "actor.txt --parts 4 32 --runs 2", None, weighs=True),
    Part(
        "partition-memory",
        "partition memory",
        "ego-Twitter.parquet actor.txt road-luxembourg-osm.mtx.gz kronecker:17 uniform:17",
        None,
        weighs=True,
    ),
    Part(
        "training-step",
        "training",
        "--case step --threads 2",
        "--case step --threads 2 --vertices 2000 --edges 20000",
        needs="torch_geometric",
    ),
    Part(
        "training-share",
        "training",
        "--case share --approximation summary",
        "--case share --approximation summary --vertices 2000 --edges 20000",
    ),
    Part(
        "training-parts",
        "parts ghost",
        "uniform:20 --working-memory 64MB --runs 1",
        "uniform:12 --working-memory 1MB --runs 1",
    ),
    Part(
        "load",
        "load",
        "actor.txt --cases large",
        f"{QUICK_FILE} --cases large --runs 1",
        ("networkit",),
        weighs=True,
    ),
    Part("network", "allreduce time", "--stride 4", "--shapes 8,3,4 --large --stride 4"),
    Part("startup", "startup", "", None),
    Part("load-incremental", "incremental", "", "--payments 40000 --runs 1"),
    Part("nightly", "nightly", "", "--payments 40000", weighs=True),
)


@dataclass(frozen=True)
class Prepared:
    """What follows `python`, or None if the part cannot run; and what is left out, with why."""

    arguments: list[str] | None
    left_out: list[str]


@dataclass(frozen=True)
class Setup:
    """What this run was given."""

    work: Path
    data: Sequence[Path] = ()
    checkouts: Mapping[str, Path | None] = field(default_factory=dict)
    quick: bool = False

    def prepare(self, part: Part) -> Prepared:
        if (case := part.quick if self.quick else part.full) is None:
            return Prepared(None, ["it has no quick size"])
        if part.needs and not find_spec(part.needs):
            return Prepared(None, [f"{part.needs} is not installed"])
        if part.weighs and sys.platform != "linux":
            return Prepared(None, ["peak memory is measured only on Linux"])
        words = case.split()
        graphs = {name: self._graph(name) for name in takewhile(lambda word: word[0] != "-", words)}
        found = [source for source in graphs.values() if source]
        left_out = []
        if absent := ", ".join(name for name, source in graphs.items() if not source):
            folders = " or ".join(map(str, self.data))
            left_out.append(f"no {absent} in {folders}" if folders else f"no --data for {absent}")
            if not found:
                return Prepared(None, left_out)
        module, *section = part.program.split()
        arguments = ["-m", f"benchmarks.{module}", *section, *found, *words[len(graphs) :]]
        if graphs:
            arguments += ["--work", str(self.work)]
        for peer in part.peers:
            if reason := self._why_missing(peer):
                left_out.append(reason)
            else:
                checkout = self.checkouts.get(peer)
                arguments += [f"--{peer}", str(checkout)] if checkout else [f"--{peer}"]
        return Prepared(arguments, left_out)

    def _graph(self, name: str) -> str | None:
        if ":" in name:
            return name
        if name == QUICK_FILE:
            return str(self.work / name)
        return next((str(folder / name) for folder in self.data if (folder / name).is_file()), None)

    def _why_missing(self, peer: str) -> str | None:
        if peer not in NATIVE_PEERS:
            return None if find_spec(peer) else f"{peer} is not installed"
        name, program = NATIVE_PEERS[peer]
        if (checkout := self.checkouts.get(peer)) is None:
            return f"no --{peer} for {name}"
        return None if (checkout / program).is_file() else f"{name} has no {checkout / program}"
