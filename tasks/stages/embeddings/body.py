"""Train `recommend`'s embedding model, and keep only its vectors."""

from graphmill.engines.recommending.embedding import EmbeddingWeights
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.data.recommender.edges import read_for_training
from graphmill.tasks.data.recommender.training import record_training, train_table
from graphmill.tasks.data.recommender.vectors import write_vectors
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table
from graphmill.tasks.runtime.stage import Result

_TOP = 20


@explain_gpu_oom("embeddings")
def run(context: Context) -> Result:
    with context.timed("prepare"):
        matrix, holdout = read_for_training(context)
    with context.timed("kernel"):
        table = train_table(context, matrix, holdout, _TOP, keep_validated=False)
    plan = table.job.plan
    write_vectors(context, matrix, table.rows("final"), EmbeddingWeights(plan.temperature))
    metrics, charts = record_training(context, table)
    ndcg = table.val_ndcg if holdout else None
    metrics |= {"vertices": context.graph.vertices, "embedding_dim": plan.dim, "val_ndcg": ndcg}
    row: list[Cell] = [context.graph.vertices, plan.dim, metrics["epochs"], ndcg]
    columns = ["vertices", "width", "epochs", f"NDCG at {_TOP} of held-out edges"]
    summary = Table("The vectors", columns, [row])
    return Result(metrics, [summary, *charts], "gpu" if table.job.gpu else "cpu")
