"""Running a training job on each rank: in a gang of workers, or in this process if there is one."""

import pkgutil
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from graphmill.tasks.runtime.context import Context

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member


def run_ranks(
    context: Context,
    work: str,
    jobs: Sequence[Any],
    *,
    label: str,
    steps: int,
    may_end_early: bool,
    gpu: bool,
    memory_advice: str,
    settings: Any = None,
    name: str = "training",
) -> tuple[list[Any], int]:
    """Every rank's result, and how often the ranks had to be restarted.

    `work` names a function of a job, a callback for the steps done and, in a gang, the `Member`.
    Only the ranks import it. `settings`, by default the stage's own, give `rank_timeout` and
    `restarts`. `name` is what messages call the work; only training keeps checkpoints.
    """
    settings, cluster = settings or context.options, context.cluster
    reached, restarts = 0.0, 0

    def on_step(step: float) -> None:
        nonlocal reached
        advance(step - reached)
        reached = step

    def on_restart(cause: str) -> None:
        nonlocal restarts
        restarts += 1
        then = "goes on from the last checkpoint" if name == "training" else "starts again"
        context.listener.warn(f"{cause}; {name} {then}")

    with context.progress(label, steps, may_end_early=may_end_early) as advance:
        if len(jobs) == 1 and not cluster.pool(small=True, gpu=gpu).client:
            results = [pkgutil.resolve_name(work)(jobs[0], on_step)]
        else:
            from graphmill.tasks.cluster.gang import Gang

            gang = Gang(
                cluster.client(),
                partial(_run_on_worker, work),
                jobs,
                settings.rank_timeout,
                settings.restarts,
                on_step,
                on_restart,
                name=name,
                memory_advice=memory_advice,
            )
            with cluster.exclusive():
                results = gang.run()
        on_step(steps)
    return results, restarts


def _run_on_worker(work: str, member: "Member", job: Any) -> Any:
    return pkgutil.resolve_name(work)(job, member.report_progress, member)
