"""Refusing a network that cannot fit in memory, before any of it is made."""

from collections.abc import Sequence

from graphmill.configs.train import TrainSettings
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import PartSize, training_bytes
from graphmill.engines.gnn.labels import TRAIN
from graphmill.storage.outputs import Output, open_parquet
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.train.job import TrainingJob

_MANY_CLASSES = 100


def require_room_to_train(context: Context, jobs: Sequence[TrainingJob]) -> None:
    shape, settings, parts = jobs[0].architecture, jobs[0].settings, jobs[0].parts
    needs = []
    for job in jobs:
        taught = {part: int((own.roles == TRAIN).sum()) for part, own in job.labels.items()}
        sizes = [part_size(parts, part, count) for part, count in taught.items()]
        needs.append(training_bytes(shape, sizes, settings.embedding_cache, job.gpu))
    advice = _advice(shape, settings)
    require_room(context, f"train: {described(shape)}", shape, needs, len(jobs), advice)


def require_room(
    context: Context,
    what: str,
    shape: Architecture,
    needs: Sequence[int],
    at_once: int,
    advice: str,
) -> None:
    """For workers that hold `at_once` of the `needs` together, and this process for the scores."""
    require = context.cluster.require_memory
    require(what, min(needs), advice, processes=at_once, libraries="torch")
    require(what, max(needs), advice, libraries="torch")
    scores = 4 * shape.classes * context.inputs["load"].metrics["vertices"]
    require(what, scores, "use fewer classes", libraries="arrow", driver=True)


def part_size(parts: Output, part: int, taught: int = 0) -> PartSize:
    def rows(table: str) -> int:
        with open_parquet(parts.parts(table)[part]) as parquet:
            return int(parquet.metadata.num_rows)

    owned = rows("rows")
    # A sample may reach further than the layers do.
    extra = 0 if parts.metrics["approximation"] == "sample" else rows("extra")
    return PartSize(owned, owned + extra, taught)


def described(shape: Architecture) -> str:
    table = f", --embedding-dim {shape.embedding_dim}" if shape.embedding_dim else ""
    return (
        f"a model with --hidden {shape.hidden}, --layers {shape.layers}{table} "
        f"and {shape.classes:,} classes"
    )


def _advice(shape: Architecture, settings: TrainSettings) -> str:
    """Begins with the setting that is most likely at fault."""
    if shape.classes > max(_MANY_CLASSES, shape.hidden, shape.embedding_dim):
        return "use fewer classes: check that --label-column names no id or amount"
    if shape.embedding_dim > shape.hidden:
        cache = " or --embedding-cache" if settings.embedding_cache else ""
        return f"lower --embedding-dim{cache}"
    layers = " or --layers" if shape.layers > 2 else ""
    return f"lower --hidden{layers}, or use more --parts"
