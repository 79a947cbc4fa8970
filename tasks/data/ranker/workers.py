"""Where a model trains and scores."""

from graphmill.tasks.runtime.context import Context

# Values in the rows. With fewer, one process's threads finish before workers have started.
_LARGE = 40_000_000


def driver_threads(context: Context) -> int:
    return context.cluster.own_threads


def stays_here(context: Context, values: int) -> bool:
    """Whether the work is too small for local workers, and the user has asked for none."""
    return values < _LARGE and not context.settings.cluster.workers
