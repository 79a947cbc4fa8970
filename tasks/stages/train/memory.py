"""Whether training streams its parts, and refusing a run that cannot fit in memory either way."""

from collections.abc import Mapping, Sequence

from graphmill.configs.train import TrainSettings
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.footprint import training_bytes, training_peak, weight_copies
from graphmill.engines.gnn.labels import TRAIN, VAL, Labels
from graphmill.tasks.data.model_memory import choose_streaming, part_size, require_room
from graphmill.tasks.data.part_streams import Streaming
from graphmill.tasks.runtime.context import Context

_MANY_CLASSES = 100


def plan_memory(
    context: Context, shape: Architecture, labels: Sequence[Mapping[int, Labels]], gpu: bool
) -> Streaming | None:
    """`labels` are those of each rank's parts."""
    settings, parts = context.settings.train, context.inputs["approximate"]
    ranks = [
        [
            part_size(parts, part, len(own.of_split(TRAIN)), len(own.of_split(VAL)))
            for part, own in of_rank.items()
        ]
        for of_rank in labels
    ]
    advice = _advice(shape, settings)
    if not shape.embedding_dim:
        copies = weight_copies(training=True, gpu=gpu)
        return choose_streaming(context, shape, ranks, training_peak, copies, len(ranks), advice)
    needs = [training_bytes(shape, sizes, settings.embedding_cache, gpu) for sizes in ranks]
    require_room(context, shape, needs, len(ranks), advice)
    return None


def _advice(shape: Architecture, settings: TrainSettings) -> str:
    """Begins with the setting that is most likely at fault."""
    if shape.classes > max(_MANY_CLASSES, shape.hidden, shape.embedding_dim):
        return "use fewer classes: check that --label-column names no id or amount"
    if shape.embedding_dim > shape.hidden:
        cache = " or --embedding-cache" if settings.embedding_cache else ""
        return f"lower --embedding-dim{cache}"
    layers = " or --layers" if shape.layers > 2 else ""
    return f"lower --hidden{layers}, or use more --parts and --workers"
