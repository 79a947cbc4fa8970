"""Fitting the graph filter, and choosing between it, the embedding model and their blend."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from graphmill.configs.errors import InputError
from graphmill.configs.recommend import RecommendSettings
from graphmill.engines.recommending.embedding import EmbeddingWeights
from graphmill.engines.recommending.filter_fitting import MOST_TRIALS, fit_filter
from graphmill.engines.recommending.graph_filter import FilterWeights, working_bytes
from graphmill.engines.recommending.interactions import Holdout, Matrix, hold_out, item_counts
from graphmill.engines.recommending.models import embedding_maker, filter_maker
from graphmill.engines.recommending.quality import Quality
from graphmill.engines.recommending.recommender import Recommender
from graphmill.engines.recommending.selection import Validation
from graphmill.storage.models import RecommenderDescription
from graphmill.tasks.cluster.gpu.fallback import on_gpu_if_it_fits
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.recommender import SCORING_GPU_PATH
from graphmill.tasks.data.recommender.edges import read_interactions
from graphmill.tasks.data.recommender.rows import StoredRows
from graphmill.tasks.data.recommender.serving import POPULAR, block_users
from graphmill.tasks.data.recommender.training import TrainedTable
from graphmill.tasks.runtime.context import Context

if TYPE_CHECKING:
    from graphmill.engines.cuda import Device

# A hop costs users × edges. The filter gets the hops that stay under the first figure, and
# `auto` leaves it out if a single one passes the second.
_HOPS_BUDGET, _TOO_COSTLY = 2e12, 2e13


@dataclass(frozen=True)
class Choice:
    filter: FilterWeights | None
    embedding: EmbeddingWeights | None
    filter_share: float = 0.5
    # On the validation edges, of each model and of the most popular items.
    qualities: dict[str, Quality] = field(default_factory=dict)
    gpu: bool = False

    def description(self, context: Context) -> RecommenderDescription:
        fitted = {"filter": self.filter, "embedding": self.embedding}
        names = [name for name, weights in fitted.items() if weights]
        # Without validation, the filter is the safer of the two.
        model = names[0]
        if self.qualities:
            candidates = [name for name in self.qualities if name != POPULAR]
            model = max(candidates, key=lambda name: self.qualities[name].ndcg)
        kept = {
            name: asdict(weights) if weights and model in (name, "blend") else None
            for name, weights in fitted.items()
        }
        return RecommenderDescription.model_validate(
            {
                "model": model,
                **kept,
                "embedding_dim": context.options.embedding_dim if kept["embedding"] else 0,
                "filter_share": {"filter": 1, "embedding": 0, "blend": self.filter_share}[model],
                "columns": context.graph.columns,
            }
        )


@dataclass(frozen=True)
class _FittingJob:
    top: int
    # Of the filter, which 0 leaves out.
    most_hops: int
    rows: StoredRows | None
    temperature: float
    room: int
    threads: int
    gpu: bool


def wants_filter(context: Context, matrix: Matrix) -> bool:
    """Raises if the filter is asked for and cannot fit."""
    options: RecommendSettings = context.options
    model, need = options.model, working_bytes(matrix, context.cluster.own_threads)
    if model == "filter":
        advice = "use fewer --threads, or --model embedding"
        context.cluster.require_memory("recommend: the graph filter", need, advice, driver=True)
    if model != "auto":
        return model == "filter"
    if matrix.shape[0] * matrix.nnz > _TOO_COSTLY:
        context.warn("the graph filter is not tried, as it would take hours; see --model filter")
        return False
    try:
        context.cluster.require_memory("it", need, "", libraries="torch", driver=True)
    except InputError as error:
        context.warn(f"the graph filter is not tried: {error}")
        return False
    return True


def choose(
    context: Context,
    matrix: Matrix,
    holdout: Holdout | None,
    with_filter: bool,
    table: TrainedTable | None,
) -> Choice:
    options: RecommendSettings = context.options
    if holdout is None:
        served = EmbeddingWeights(table.job.plan.temperature) if table else None
        return Choice(FilterWeights() if with_filter else None, served)
    cluster = context.cluster
    gpu = cluster.on_gpu(SCORING_GPU_PATH, context.listener)
    # Without a GPU this stays in the driver, which holds the interactions already.
    pool = cluster.pool(small=True, gpu=True) if gpu else Pool(1, cluster.own_threads)
    job = _FittingJob(
        min(options.top, matrix.shape[1]),
        max(1, int(_HOPS_BUDGET / (matrix.shape[0] * matrix.nnz))) if with_filter else 0,
        table.rows("validated") if table else None,
        table.job.plan.temperature if table else 0,
        cluster.room("torch" if table else "numba", driver=pool.client is None),
        pool.threads,
        gpu,
    )
    label = "Fitting the filter" if with_filter else "Tuning the model"
    with context.progress(label, MOST_TRIALS, may_end_early=True) as advance:
        if pool.client:
            ((_, choice),) = pool.map(_fit_on_worker, [job], context.graph, context.settings.seed)
        else:
            choice = _fit(job, holdout, lambda: advance(1))
    if gpu and not choice.gpu:
        context.warn("the models were tuned on the CPU: they do not fit the GPU's memory")
    return choice


def _fit_on_worker(job: _FittingJob, graph: StoredGraph, seed: int) -> Choice:
    """The worker holds out the same edges for itself, as they are too many to send."""
    holdout = hold_out(read_interactions(graph), seed)
    assert holdout is not None
    return _fit(job, holdout, lambda: None)


def _fit(job: _FittingJob, holdout: Holdout, on_trial: Callable[[], None]) -> Choice:
    choice, gpu = on_gpu_if_it_fits(partial(_fit_on_device, job, holdout, on_trial), job.gpu)
    return replace(choice, gpu=gpu)


def _fit_on_device(
    job: _FittingJob, holdout: Holdout, on_trial: Callable[[], None], device: "Device | None"
) -> Choice:
    top, rows, threads = job.top, job.rows, job.threads
    dim, streamed = (rows.dim, not rows.fits(job.room)) if rows else (0, False)
    block = block_users(top + 100, dim, job.room, threads, streamed=streamed)
    validation, counts = Validation(holdout, top, block, threads), item_counts(holdout.train)
    graph_filter = embedding = None
    qualities, share = {}, 0.5
    if job.most_hops:
        make_filter = filter_maker(holdout.train, device)
        weights = fit_filter(holdout, make_filter, top, job.most_hops, threads, on_trial)
        graph_filter = make_filter(weights)
        qualities["filter"] = validation.quality(Recommender(counts, graph_filter))
    if rows:
        make_embedding = embedding_maker(rows.passes(job.room), dim, counts, device)
        embedding = make_embedding(validation.tune_embedding(make_embedding, job.temperature))
        qualities["embedding"] = validation.quality(Recommender(counts, embedding=embedding))
    if graph_filter and embedding:
        share, qualities["blend"] = validation.tune_blend(
            Recommender(counts, graph_filter, embedding)
        )
    qualities[POPULAR] = validation.popular()
    return Choice(
        graph_filter.weights if graph_filter else None,
        embedding.weights if embedding else None,
        share,
        qualities,
    )
