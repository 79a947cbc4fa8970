"""Training the boosted trees: on this process's threads, or on a gang with XGBoost's collective."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from graphmill.engines.distributed.errors import PeerLost
from graphmill.engines.ranking import trees
from graphmill.engines.ranking.selection import Flags, LogOdds, Sample, sample_split
from graphmill.engines.ranking.trees import Examples
from graphmill.tasks.data.gangs import run_ranks
from graphmill.tasks.data.ranker.inputs import Inputs
from graphmill.tasks.data.ranker.scoring import tree_margins
from graphmill.tasks.data.ranker.workers import stays_here
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.rank.targets import Targets

if TYPE_CHECKING:
    from graphmill.tasks.cluster.rendezvous import Member

# A split is sampled down to this many rows, or to this many for each of its rarer class.
_ROWS, _ROWS_PER_RARE = 200_000, 20
# With fewer values for each, a further thread mostly spins while it waits.
_VALUES_PER_THREAD = 4_000_000


@dataclass(frozen=True)
class FittedTrees:
    trees: bytes
    offset: float
    log_odds: LogOdds
    gpu: bool
    restarts: int


@dataclass(frozen=True)
class BoostingJob:
    train: Examples
    # Every rank has all of these, so the mean of the ranks' scores is the true score.
    val: Examples
    seed: int
    threads: int
    gpu: bool


def require_room_for_trees(context: Context, columns: int, targets: Targets) -> int:
    """The sampled rows are gathered in this process. Gives their bytes."""
    splits, seed = (targets.train, targets.val), context.settings.seed
    rows = sum(len(_sample(split, targets.is_positive, seed).vertices) for split in splits)
    # XGBoost keeps a byte for each value beside our four.
    need = 5 * rows * columns
    what = f"rank: training trees on {columns:,} features of {rows:,} vertices"
    context.cluster.require_memory(what, need, "lower --hops", libraries="arrow", driver=True)
    return need


def fit_trees(
    context: Context, name: str, inputs: Inputs, targets: Targets, columns: list[int] | None = None
) -> FittedTrees:
    """`name` is for the progress bar and the checkpoint. By default all columns are used."""
    seed, is_positive = context.settings.seed, targets.is_positive
    train, val = (_sample(split, is_positive, seed) for split in (targets.train, targets.val))
    gpu, restarts = context.cluster.on_gpu("trees", context.listener), 0
    if (fitted := context.checkpoints.get(name)) is None:
        values = len(train.vertices) * len(columns or inputs.columns)
        pool = context.cluster.pool(small=stays_here(context, values), gpu=gpu)
        ranks = 1 if trees.NEEDS_OWN_PROCESS else min(pool.workers, len(train.vertices))
        threads = min(pool.threads, 1 + values // ranks // _VALUES_PER_THREAD)
        # Weighted back to the whole split, whose precision is what counts.
        rates = np.where(is_positive[val.vertices], val.positive_rate, val.negative_rate)
        weights = (1 / rates).astype(np.float32)
        val_rows = Examples(inputs.rows(val.vertices, columns), is_positive[val.vertices], weights)
        by_rank = (train.vertices[rank::ranks] for rank in range(ranks))
        shares = (Examples(inputs.rows(rows, columns), is_positive[rows]) for rows in by_rank)
        jobs = [BoostingJob(share, val_rows, seed, threads, gpu) for share in shares]
        (fitted, *_), restarts = run_ranks(
            context,
            f"{__name__}:run_rank",
            jobs,
            label=f"Training the {name}",
            steps=trees.MAX_ROUNDS,
            may_end_early=True,
            gpu=gpu,
            memory_advice="lower --hops",
        )
        del jobs, val_rows
        context.checkpoints.put(name, fitted)
    log_odds = tree_margins(context, inputs, fitted, columns) + train.log_odds_offset
    return FittedTrees(fitted, train.log_odds_offset, log_odds, gpu, restarts)


def _sample(members: Flags, is_positive: Flags, seed: int) -> Sample:
    rarer = int(np.bincount(is_positive[members]).min())
    return sample_split(members, is_positive, max(_ROWS, _ROWS_PER_RARE * rarer), seed)


def run_rank(
    job: BoostingJob, on_round: Callable[[float], None], member: "Member | None" = None
) -> bytes:
    with _collective(member):
        return trees.fit_classifier(
            job.train, job.val, job.seed, job.threads, job.gpu, on_round=on_round
        )


@contextmanager
def _collective(member: "Member | None") -> Iterator[None]:
    """Rank 0 starts XGBoost's tracker, and the gang's store tells the others where it is."""
    if member is None or member.world_size == 1:
        yield
        return
    from distributed import get_worker
    from xgboost import collective
    from xgboost.core import XGBoostError
    from xgboost.tracker import RabitTracker

    timeout = max(1, round(member.timeout))
    if member.rank == 0:
        tracker = RabitTracker(member.world_size, get_worker().ip, sortby="task", timeout=timeout)
        tracker.start()
        member.store.set("tracker", json.dumps(tracker.worker_args()))
    address = json.loads(member.store.get("tracker"))
    task = f"{member.rank:06d}"
    try:
        with collective.CommunicatorContext(**address, dmlc_task_id=task, dmlc_timeout=timeout):
            yield
        if member.rank == 0:
            tracker.wait_for()
    except XGBoostError as error:
        # XGBoost has one type for all its errors, and names the source file of each.
        if "collective" in (cause := str(error).partition("Stack trace")[0].strip()):
            raise PeerLost(cause) from None
        raise
