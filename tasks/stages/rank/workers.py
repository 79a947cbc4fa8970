"""How many ranks a model trains on."""

from graphmill.tasks.runtime.context import Context

# Values in the training rows. With fewer, one process's threads finish before workers have started.
_LARGE = 40_000_000


def stays_here(context: Context, values: int) -> bool:
    """Whether the work is too small for local workers, and the user has asked for none."""
    return values < _LARGE and not context.settings.cluster.workers
