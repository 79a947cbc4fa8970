"""Building 256 parts against 4, from the whole graph and from ranges of it."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.datasets import Dataset, edge_list
from benchmarks.harness import (
    GRAPHMILL,
    Disagreements,
    Table,
    describe_machine,
    parser_for,
    run_graphmill,
)
from benchmarks.peaks import watched
from graphmill.storage.files import Location

FEW, MANY = 4, 256


class Built(NamedTuple):
    stage_seconds: float
    command_seconds: float
    peak: int
    checksums: dict[str, str]


def with_features(dataset: Dataset, width: int) -> Path:
    def write(folder: Path) -> None:
        edges, vertices = edge_list(dataset.graph), dataset.graph.vertices
        pq.write_table(pa.table({"src": edges[:, 0], "dst": edges[:, 1]}), folder / "edges.parquet")
        values = np.random.default_rng(0).standard_normal(vertices * width, np.float32)
        features = pa.FixedSizeListArray.from_arrays(pa.array(values), width)
        nodes = pa.table({"id": np.arange(vertices), "features": features})
        pq.write_table(nodes, folder / "nodes.parquet", use_dictionary=False)

    return dataset.kept(f"features-{width}", write)


def build(arguments: list[str], store: Path) -> Built:
    """The graph is loaded and partitioned already, so only the parts are built."""
    run = watched([*GRAPHMILL, "approximate", *arguments, "--json"])
    files = store.glob("approximate/*/*/*/*.parquet")
    checksums = {f"{f.parent.name}/{f.name}": Location.of(f).checksum() for f in files}
    shutil.rmtree(store / "approximate")
    return Built(json.loads(run.output)["seconds"]["total"], run.seconds, max(run.peaks), checksums)


def main() -> None:
    parser = parser_for(__doc__, ["ghost", "refresh", "none", "halo", "sample", "summary"])
    parser.add_argument("--features", type=int, default=32)
    parser.add_argument("--workers", default="2")
    parser.add_argument("--method", default="stream")
    parser.add_argument("--working-memory", default="64MB", help="for the divided runs")
    options, wrong = parser.parse_args(), Disagreements()
    print(describe_machine(options.threads))
    for source in options.graphs:
        dataset = Dataset(source, options.work, undirected=True)
        folder, few = with_features(dataset, options.features), {}
        columns = {"parts": 5, "path": 7, "stage, s": 8, "command, s": 8, "peak, MB": 8}
        table = Table(f"{dataset}, {options.section}", columns | {f"÷ {FEW} parts": 9})
        for parts in (FEW, MANY):
            with tempfile.TemporaryDirectory(dir=options.work) as store:
                shared = [str(folder), "--store", store, "--workers", options.workers]
                shared += ["--parts", str(parts), "--method", options.method]
                run_graphmill("partition", *shared)
                shared += ["--approximation", options.section]
                paths = {"whole": [], "divided": ["--working-memory", options.working_memory]}
                found = {
                    path: min(build([*shared, *more], Path(store)) for _ in range(options.runs))
                    for path, more in paths.items()
                }
            few = few or found
            for path, built in found.items():
                ratio = built.stage_seconds / few[path].stage_seconds
                table.row(parts, path, *built[:2], built.peak // 10**6, f"{ratio:.2f}x")
            if found["whole"].checksums != found["divided"].checksums or not built.checksums:
                wrong.append(f"{dataset.name}: the two paths built other files for {parts} parts")
    wrong.finish()


if __name__ == "__main__":
    main()
