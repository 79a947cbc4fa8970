"""Hold out some edges, fit the models, choose on those edges, and serve the saved choice."""

from typing import Any

import pyarrow as pa

from graphmill.configs.recommend import RecommendSettings
from graphmill.engines.recommending.interactions import Holdout, users_of
from graphmill.storage.models import RecommenderDescription
from graphmill.storage.readers.buffers import to_arrow
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.data import MODEL_FILE
from graphmill.tasks.data.recommender import model_file
from graphmill.tasks.data.recommender.edges import read_for_training, side_ids
from graphmill.tasks.data.recommender.evaluation import load_test
from graphmill.tasks.data.recommender.serving import POPULAR, quality_table, serve
from graphmill.tasks.data.recommender.training import record_training, train_table
from graphmill.tasks.data.recommender.vectors import write_vectors
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Finding
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.recommend.choice import Choice, choose, wants_filter

_UNTRAINED = {"embedding_hit_rate": None, "bytes_sent": {"allreduce": 0, "all_to_all": 0}}


@explain_gpu_oom("recommend")
def run(context: Context) -> Result:
    options: RecommendSettings = context.options
    test = load_test(context)
    with context.timed("prepare"):
        matrix, holdout = read_for_training(context)
    with_filter, table = wants_filter(context, matrix), None
    with context.timed("kernel"):
        if options.model != "filter":
            table = train_table(context, matrix, holdout, options.top, keep_validated=True)
        choice = choose(context, matrix, holdout, with_filter, table)
    description = choice.description(context)
    rows = table.rows("final") if table and description.embedding else None
    saved = model_file.save(context, description, matrix, rows)

    served = serve(context, saved, matrix, test, "torch" if table else "numba")
    metrics = {**served.metrics, "model_file": context.draft.reference(MODEL_FILE), **_UNTRAINED}
    findings = list(served.findings)
    if holdout:
        measured, shown = _record_validation(context, holdout, choice, description)
        metrics |= measured
        findings.insert(len(findings) - 1, shown)
    if table and choice.embedding:
        write_vectors(context, matrix, table.rows("final"), choice.embedding)
        costs, charts = record_training(context, table)
        metrics, findings = metrics | costs, findings + charts
    fitted_on_gpu = choice.gpu or (table and table.job.gpu)
    return Result(metrics, findings, "gpu" if fitted_on_gpu else served.device)


def _record_validation(
    context: Context, holdout: Holdout, choice: Choice, description: RecommenderDescription
) -> tuple[dict[str, Any], Finding]:
    graph, model = context.graph, description.model
    users = side_ids(graph, "src").take(to_arrow(holdout.users[users_of(holdout.held)]))
    items = side_ids(graph, "dst").take(to_arrow(holdout.held.indices))
    context.draft.write("validation", pa.table({"id": users, "item": items}))
    own, popular = choice.qualities[model], choice.qualities[POPULAR]
    if popular.ndcg > own.ndcg:
        context.warn(
            "the most popular items do better than the model on the validation edges, so these "
            "interactions say little about each user's own taste"
        )
    metrics = {
        "filter_share": description.filter_share,
        "val_users": len(holdout.users),
        "val_recall": own.recall,
        "val_ndcg": own.ndcg,
        "val_popular_recall": popular.recall,
        "val_popular_ndcg": popular.ndcg,
        "candidates": {n: each.ndcg for n, each in choice.qualities.items() if n != POPULAR},
    }
    which = "latest" if graph.has_events else "random"
    title = f"On the {which} edges held out from {len(holdout.users):,} users"
    note = f"Chosen: {model}. The models were tuned on these edges, which flatters them a little."
    return metrics, quality_table(title, choice.qualities, context.options.top, note)
