"""What the approximations cost and give on one graph: the runs to make, and their table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from graphmill.configs.compare import CompareSettings
from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import Chart, Finding, Table, series

if TYPE_CHECKING:
    import pyarrow as pa

    from graphmill.tasks.runtime.settings import Settings

BASELINE = "one part"


@dataclass(frozen=True)
class Variant:
    approximation: str
    overlap: float | None
    seed: int

    @property
    def label(self) -> str:
        """The same for every seed."""
        return self.approximation + ("" if self.overlap is None else f" {100 * self.overlap:g}%")


@dataclass(frozen=True)
class Comparison:
    """A row for each approximation and overlap, averaged over the seeds."""

    rows: list[dict[str, Any]]

    def table(self) -> pa.Table:
        import pyarrow as pa

        return pa.Table.from_pylist(self.rows)

    def summary(self) -> Table:
        def points(share: float | None) -> float | None:
            return None if share is None else round(100 * share, 2)

        return Table(
            "Approximations compared",
            [
                "variant",
                "test accuracy, %",
                "against one part",
                "epochs to converge",
                "rows stored",
                "rows a vertex",
                "bytes sent",
            ],
            [
                [
                    row["variant"],
                    points(row["test_accuracy"]),
                    points(row["accuracy_change"]),
                    row["epochs_to_converge"],
                    round(row["rows"]),
                    row["rows_ratio"],
                    round(row["bytes_sent"]),
                ]
                for row in self.rows
            ],
            f"Seeds: {self.rows[0]['seeds']}. Converged is within a point of the best validation "
            "accuracy. Bytes are those of the whole training, and none are sent by a single rank.",
            units={"bytes sent": "bytes"},
        )

    def findings(self) -> list[Finding]:
        scored = (row for row in self.rows if row["test_accuracy"] is not None)
        points = series((r["approximation"], r["rows_ratio"], r["test_accuracy"]) for r in scored)
        axes = "rows stored for each vertex", "test accuracy"
        chart = Chart(
            "Accuracy against storage", *axes, points, kind="scatter", units={axes[1]: "share"}
        )
        return [self.summary(), chart] if points else [self.summary()]


def variants(settings: Settings, compare: CompareSettings) -> dict[Variant, Settings]:
    """The settings under which to run `train`, the baseline first."""
    runs = {}
    for seed in range(settings.seed, settings.seed + compare.seeds):
        seeded = settings.model_copy(update={"seed": seed, "output": None})
        whole = seeded.changed("partition", parts=1).changed("approximate", approximation="none")
        runs[Variant(BASELINE, None, seed)] = whole
        for name in compare.approximations:
            if name in ("summary", "refresh") and settings.train.embedding_dim:
                continue
            chosen = seeded.changed("approximate", approximation=name)
            if not chosen.approximate.uses_overlap:
                runs[Variant(name, None, seed)] = chosen
                continue
            for overlap in compare.overlaps:
                runs[Variant(name, overlap, seed)] = chosen.changed("approximate", overlap=overlap)
    return runs


def tabulate(trained: Mapping[Variant, Output]) -> Comparison:
    """From train's output for each variant that finished."""
    groups: dict[str, list[tuple[Variant, dict[str, Any]]]] = {}
    for variant, output in trained.items():
        sent = sum(output.metrics["bytes_sent"].values())
        groups.setdefault(variant.label, []).append(
            (variant, output.metrics | {"bytes_sent": sent})
        )

    def mean(label: str, metric: str) -> float | None:
        values = [metrics[metric] for _, metrics in groups.get(label, [])]
        return fmean(values) if values and None not in values else None

    averaged = ("val_accuracy", "epochs_to_converge", "epochs", "rows", "rows_ratio", "bytes_sent")
    baseline, rows = mean(BASELINE, "test_accuracy"), []
    for label, runs in groups.items():
        (variant, metrics), score = runs[0], mean(label, "test_accuracy")
        row = {
            "variant": label,
            "approximation": variant.approximation,
            "overlap": variant.overlap,
            "parts": metrics["parts"],
            "ranks": metrics["ranks"],
            "seeds": len(runs),
            "test_accuracy": score,
            "accuracy_change": None if score is None or baseline is None else score - baseline,
        }
        rows.append(row | {metric: mean(label, metric) for metric in averaged})
    return Comparison(rows)
