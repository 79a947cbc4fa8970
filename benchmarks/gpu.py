"""Every GPU path against the CPU, and then the GPU's speed beside its peers.

    python benchmarks/gpu.py [--sections check pagerank ...] [--output gpu-report.json]

It needs only a checkout, NumPy, SciPy, Numba, CuPy, PyTorch and PyG, and uses one GPU. A case that
needs another library is skipped without it. It ends within --minutes, whatever fails or hangs, and
writes one JSON file. With GRAPHMILL_CUDA=emulator it runs tiny cases on the CPU, which only tests
the script.

check         each path's check, as `graphmill doctor` makes it; other paths have only this
pagerank      an iteration in each blocking mode beside cuSPARSE, with values of 4 times the L2
training      a step beside PyG
mining        cliques, cycles and directed patterns beside our CPU kernels on all cores
features      the neighbours' means and maxima, likewise
recommending  the graph filter, the top items, and an epoch of the embedding model, likewise
trees         XGBoost's training on the GPU and on all cores
communities   cuGraph's Leiden beside ours on all cores
cugraph       our PageRank, BFS, betweenness and triangles beside cuGraph's
"""

# ruff: noqa: E402
import argparse
import json
import platform
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
if not __package__:
    sys.path[0] = str(ROOT)
if not find_spec("graphmill"):
    # The checkout's folders are the package's parts.
    sys.modules["graphmill"] = ModuleType("graphmill")
    sys.modules["graphmill"].__path__ = [str(ROOT)]

from benchmarks.gpu_runner import Outcome, Section, run_section, run_sections
from benchmarks.harness import describe_machine
from graphmill.engines.emulation import emulated
from graphmill.engines.machine import available_cores, total_memory
from graphmill.tasks.cluster import devices

SECTIONS = (
    Section("check", "benchmarks.gpu_checks:checks", 24),
    Section("pagerank", "benchmarks.gpu_traversal:pagerank", 13),
    Section("training", "benchmarks.gpu_learning:training", 11),
    Section("mining", "benchmarks.gpu_graphs:mining", 22),
    Section("features", "benchmarks.gpu_graphs:features", 5),
    Section("recommending", "benchmarks.gpu_learning:recommending", 10),
    Section("trees", "benchmarks.gpu_learning:trees", 6),
    Section("communities", "benchmarks.gpu_graphs:communities", 4),
    Section("cugraph", "benchmarks.gpu_traversal:cugraph", 5),
)
_DEVICE = Section("device", "benchmarks.gpu_checks:device", 1)
_DEVICE_SECONDS = 60
_XGBOOST_BUILDS = ("xgboost", "xgboost-cpu", "xgboost-cu13")
_TINY = {"pagerank_scale": 8, "scale": 6, "vertices": 300, "users": 100, "iterations": 2, "runs": 1}
_PATTERNS = ["triangle", "4-cycle", "4-clique", "5-clique", "feed-forward", "directed-3-cycle"]


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, names = parser.add_argument, [section.name for section in SECTIONS]
    add("--sections", nargs="+", choices=names, default=names)
    add("--output", type=Path, default=Path("gpu-report.json"), help="(default: %(default)s)")
    add("--minutes", type=float, default=7.5, help="for all the sections (default: %(default)s)")
    add("--pagerank-scale", type=int, help="log2 of its vertices (default: by the L2 cache)")
    add("--degree", type=int, default=4, help="edges a vertex in PageRank's graph")
    add("--iterations", type=int, default=20)
    add("--scale", type=int, default=20, help="log2 of the vertices of the other sections' graph")
    add("--patterns", nargs="+", default=_PATTERNS)
    add("--vertices", type=int, default=1_000_000, help="of the training graph")
    add("--users", type=int, default=200_000, help="of the interactions, and the trees' rows")
    add("--runs", type=int, default=3, help="the best of this many counts")
    add("--limit", type=float, default=5, help="seconds before a pattern's count is stopped")
    parser.set_defaults(**_TINY | {"limit": 60} if emulated() else {})
    return parser.parse_args(arguments)


def _header(options: argparse.Namespace) -> dict[str, Any]:
    """None of this makes a CUDA call, so the report has it even if the GPU cannot be opened."""
    versions = {"python": platform.python_version(), "commit": _commit(), **devices.versions()}
    for package in ("scipy", "llvmlite", "torch-geometric", *_XGBOOST_BUILDS):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "emulated": emulated(),
        "machine": {
            "system": platform.platform(),
            "cpu": describe_machine(available_cores()),
            "memory_bytes": total_memory(),
            "gpus": devices.installed_gpus(),
        },
        "versions": versions,
        "options": {name: value for name, value in vars(options).items() if name != "output"},
    }


def _commit() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return None


def _line(case: Outcome) -> str:
    figures = (
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in case.figures.items()
    )
    said = ", ".join(figures) or (case.error or "").partition("\n")[0]
    return f"{case.section:<13}{case.case:<22}{case.outcome:<10}{said}".rstrip()


def main() -> None:
    options, start = parse_options(), time.monotonic()
    header, cases = _header(options), []

    def save(finished: bool = False) -> None:
        """After each case, so that an interrupted run leaves a report too."""
        totals = {"finished": finished, "seconds": round(time.monotonic() - start, 1)}
        report = header | totals | {"cases": [case._asdict() for case in cases]}
        text = json.dumps(report, indent=1, default=lambda numpy_scalar: numpy_scalar.item())
        options.output.write_text(text + "\n")

    def record(case: Outcome) -> None:
        cases.append(case)
        print(_line(case), flush=True)
        save()

    try:
        save()
    except OSError as error:
        sys.exit(f"--output {options.output}: {error.strerror}")
    if emulated():
        print("EMULATED: these are no GPU's times.")
    deadline = start + 60 * options.minutes
    for case in run_section(_DEVICE, options, min(deadline, time.monotonic() + _DEVICE_SECONDS)):
        record(case)
    has_device = cases[0].outcome == "passed"
    if has_device:
        chosen = [section for section in SECTIONS if section.name in options.sections]
        for case in run_sections(chosen, options, deadline):
            record(case)
    save(finished=True)
    counts = Counter(case.outcome for case in cases)
    print(f"\n{', '.join(f'{n} {outcome}' for outcome, n in counts.items())}; see {options.output}")
    if not has_device or set(counts) - {"passed", "skipped"}:
        sys.exit(1)


if __name__ == "__main__":
    main()
