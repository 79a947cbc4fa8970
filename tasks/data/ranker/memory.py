"""What the models need of this process's memory, beside the table of features."""

from graphmill.configs.errors import InputError
from graphmill.configs.units import show_size
from graphmill.engines.machine import total_memory
from graphmill.tasks.cluster.gpu.memory import torch_has_cuda
from graphmill.tasks.cluster.memory import CUDA_LIBRARY_BYTES, LIBRARY_BYTES
from graphmill.tasks.data.features.table import FeatureTable
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime.context import Request

SAGE_HIDDEN, SAGE_FANOUT, SAGE_MOST_LAYERS = 32, 16, 4
# Scores of each candidate, their order, flags, degrees, and the columns of the results.
_BYTES_PER_VERTEX = 120
# What a pipeline's driver holds as GraphSAGE trains, with Prefect and every stage's libraries.
_DRIVER_BYTES = 700_000_000


def list_bytes(graph: StoredGraph) -> int:
    return _BYTES_PER_VERTEX * graph.vertices


def sage_columns(request: Request) -> list[int]:
    """The network aggregates for itself, and validates worse given the neighbours' columns too."""
    described = FeatureTable.of(request.inputs["features"]).described
    return [at for at, column in enumerate(described) if not column.hops]


def sage_bytes(graph: StoredGraph, columns: int) -> int:
    """A high estimate. GraphSAGE scores the whole graph at once, so it cannot be divided."""
    sampled = min(2 * graph.edges, SAGE_FANOUT * graph.vertices)
    # Normal scores, and the first layer's input, which holds them and their neighbours' means.
    row = 4 * (3 * columns + SAGE_HIDDEN * (SAGE_MOST_LAYERS + 1))
    return max(24 * graph.edges + 24 * sampled, 32 * sampled + row * graph.vertices)


def why_sage_cannot_run(request: Request, columns: int, optional: bool = False) -> str | None:
    """A limit must hold, so it meets the high estimate. The machine is given every chance.

    The answer is part of rank's key, so it rests on nothing that is measured.
    """
    graph, imported = request.graph, LIBRARY_BYTES["torch"]
    if limit := request.cluster.settings.memory_bytes:
        most = sage_bytes(graph, columns) + list_bytes(graph)
        # Leaving it out may err on the safe side, but a refusal counts only PyTorch's libraries.
        most += _DRIVER_BYTES if optional else imported
        most += CUDA_LIBRARY_BYTES if torch_has_cuda() else 0
        if most > limit:
            allowed = show_size(limit)
            return f"GraphSAGE may need {show_size(most)}, and --memory-limit allows {allowed}"
    least = 4 * 3 * columns * graph.vertices + imported
    if least > (total := total_memory()):
        has = show_size(total)
        return f"GraphSAGE needs at least {show_size(least)}, and this machine has {has}"
    return None


def why_sage_is_left_out(request: Request) -> str | None:
    """Why rank trains fewer models than it was asked for."""
    if "sage" not in (models := request.options.models):
        return None
    return why_sage_cannot_run(request, len(sage_columns(request)), optional="trees" in models)


def no_room_for_sage(stage: str, reason: str) -> InputError:
    return InputError(
        f"{stage}: {reason}; give it more memory, or rank with --models trees, which works part "
        "by part"
    )
