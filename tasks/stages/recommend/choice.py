"""Fitting the graph filter, and choosing between it, the embedding model and their blend."""

from dataclasses import asdict, dataclass, field

from graphmill.configs.errors import InputError
from graphmill.configs.recommend import RecommendSettings
from graphmill.engines.machine import available_cores
from graphmill.engines.recommending.embedding import EmbeddingModel, EmbeddingWeights
from graphmill.engines.recommending.filter_fitting import MOST_TRIALS, fit_filter
from graphmill.engines.recommending.graph_filter import FilterWeights, GraphFilter, working_bytes
from graphmill.engines.recommending.interactions import Holdout, Matrix, item_counts
from graphmill.engines.recommending.quality import Quality
from graphmill.engines.recommending.recommender import Recommender
from graphmill.engines.recommending.selection import Validation
from graphmill.storage.models import RecommenderDescription
from graphmill.tasks.data.recommender.serving import POPULAR, block_users
from graphmill.tasks.data.recommender.training import TrainedTable
from graphmill.tasks.runtime.context import Context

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


def wants_filter(context: Context, matrix: Matrix) -> bool:
    """Raises if the filter is asked for and cannot fit."""
    options: RecommendSettings = context.options
    model, need = options.model, working_bytes(matrix, _threads(context))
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
    top, threads = min(options.top, matrix.shape[1]), _threads(context)
    room = context.cluster.room("torch" if table else "numba", driver=True)
    rows = table.rows("validated") if table else None
    dim, streamed = (rows.dim, not rows.fits(room)) if rows else (0, False)
    block = block_users(top + 100, dim, room, threads, streamed=streamed)
    validation, counts = Validation(holdout, top, block, threads), item_counts(holdout.train)
    graph_filter = embedding = None
    qualities, share = {}, 0.5
    if with_filter:
        hops = max(1, int(_HOPS_BUDGET / (matrix.shape[0] * matrix.nnz)))
        with context.progress("Fitting the filter", MOST_TRIALS, may_end_early=True) as advance:
            weights = fit_filter(holdout, top, hops, threads, lambda: advance(1))
        graph_filter = GraphFilter(holdout.train, holdout.train.T.tocsr(), weights)
        qualities["filter"] = validation.quality(Recommender(counts, graph_filter))
    if table and rows:
        blocks = rows.passes(room)
        served = validation.tune_embedding(blocks, dim, table.job.plan.temperature)
        embedding = EmbeddingModel(blocks, dim, counts, served)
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


def _threads(context: Context) -> int:
    return context.settings.cluster.threads or available_cores()
