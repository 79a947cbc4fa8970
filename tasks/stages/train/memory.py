"""Refusing a training run that cannot fit in memory."""

from collections.abc import Sequence

from graphmill.configs.train import TrainSettings
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import training_bytes
from graphmill.engines.gnn.labels import TRAIN
from graphmill.tasks.data.model_memory import described, part_size, require_room
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.train.job import TrainingJob

_MANY_CLASSES = 100


def require_room_to_train(context: Context, jobs: Sequence[TrainingJob]) -> None:
    shape, settings, parts = jobs[0].architecture, jobs[0].settings, jobs[0].parts
    needs = []
    for job in jobs:
        train_counts = {part: int((own.splits == TRAIN).sum()) for part, own in job.labels.items()}
        sizes = [part_size(parts, part, count) for part, count in train_counts.items()]
        needs.append(training_bytes(shape, sizes, settings.embedding_cache, job.gpu))
    advice = _advice(shape, settings)
    require_room(context, f"train: {described(shape)}", shape, needs, len(jobs), advice)


def _advice(shape: Architecture, settings: TrainSettings) -> str:
    """Begins with the setting that is most likely at fault."""
    if shape.classes > max(_MANY_CLASSES, shape.hidden, shape.embedding_dim):
        return "use fewer classes: check that --label-column names no id or amount"
    if shape.embedding_dim > shape.hidden:
        cache = " or --embedding-cache" if settings.embedding_cache else ""
        return f"lower --embedding-dim{cache}"
    layers = " or --layers" if shape.layers > 2 else ""
    return f"lower --hidden{layers}, or use more --parts"
