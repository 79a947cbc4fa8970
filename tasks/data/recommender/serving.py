"""Writing each user's top items from a saved model, a block of users at a time on the workers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from graphmill.engines.recommending.interactions import Indices, Matrix
from graphmill.engines.recommending.pieces import Arrays, by_users
from graphmill.engines.recommending.quality import Quality
from graphmill.engines.recommending.recommender import user_bytes
from graphmill.storage.models import SavedRecommender
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow, whole
from graphmill.tasks.cluster.gpu.fallback import on_gpu_if_it_fits
from graphmill.tasks.cluster.memory import Libraries
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.recommender import SCORING_GPU_PATH
from graphmill.tasks.data.recommender.evaluation import Evaluation
from graphmill.tasks.data.recommender.model_file import read_recommender, saved_rows
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Table
from graphmill.tasks.runtime.stage import Result

if TYPE_CHECKING:
    from graphmill.engines.cuda import Device

POPULAR = "most popular items"
# Users times items. With fewer, this process's threads finish before workers would have started.
_SMALL = 2_000_000_000
# A piece reads the model afresh, so it is large. Its lists take some 40 bytes an entry.
_PIECE_USERS, _PIECE_ENTRIES = 8192, 1 << 20
# A GPU scores sooner, but takes as long to read the model.
_GPU_PIECE_USERS = 65_536
_BLOCK_USERS = 1024
_SHOWN_USERS, _SHOWN_ITEMS = 5, 5


@dataclass(frozen=True)
class _ServingJob:
    model: SavedRecommender
    graph: StoredGraph
    top: int
    room: int
    threads: int
    # Users in a piece, and in each block of it that a thread takes.
    piece: int
    block: int
    draft: Draft
    gpu: bool


def block_users(top: int, dim: int, room: int, threads: int, *, streamed: bool) -> int:
    """A table that is streamed is read three times for each block, so its blocks are larger."""
    fitting = max(1, room // (3 * threads * user_bytes(top, dim)))
    return fitting if streamed else min(fitting, _BLOCK_USERS)


def serve(
    context: Context,
    model: SavedRecommender,
    histories: Matrix,
    test: StoredGraph | None,
    libraries: Libraries,
) -> Result:
    """Write `recommendations` for the graph's users, whose items are the rows of `histories`."""
    (users, items), top = histories.shape, context.settings.recommend.top
    small = users * items < _SMALL and not context.settings.cluster.workers
    gpu = context.cluster.on_gpu(SCORING_GPU_PATH, context.listener)
    pool, rows = context.cluster.pool(small=small, gpu=gpu), saved_rows(model, items)
    room = context.cluster.room(libraries, driver=pool.client is None)
    dim, streamed = (rows.dim, not rows.fits(room)) if rows else (0, False)
    block = block_users(top, dim, room, pool.threads, streamed=streamed)
    most = _GPU_PIECE_USERS if gpu else _PIECE_USERS
    size = max(1, min(most, _PIECE_ENTRIES // min(top, items), -(-users // pool.workers)))
    job = _ServingJob(
        model, context.graph, top, room, pool.threads, size, block, context.draft, gpu
    )
    pieces = ((first, histories[first : first + size]) for first in range(0, users, size))

    counts, item_ids = model.tensor("item_counts"), whole(model.table("items")["id"])
    evaluation, full_lists, users_on_gpu = Evaluation(context, test, histories, item_ids), 0, 0
    with context.timed("kernel"), context.progress("Scoring", users) as advance:
        for (first, _), (lists, on_gpu) in pool.map(_serve_piece, pieces, job):
            users_on_gpu += len(lists) if on_gpu else 0
            evaluation.add(slice(first, first + len(lists)), lists, counts)
            full_lists += int(np.count_nonzero((lists >= 0).sum(axis=1) == top))
            if first == 0:
                examples = _examples(context.graph, lists, item_ids)
            advance(len(lists))
    if gpu and users_on_gpu < users:
        context.warn(
            f"{users - users_on_gpu:,} of {users:,} users were scored on the CPU: the model does "
            "not fit the GPU's memory"
        )

    own, popular = evaluation.qualities()
    measured = {"recall": own.recall, "ndcg": own.ndcg}
    measured |= {"popular_recall": popular.recall, "popular_ndcg": popular.ndcg}
    metrics = {
        "model": model.description.model,
        "users": users,
        "items": items,
        "top": top,
        "short_lists": users - full_lists,
        "coverage": own.coverage,
        "popular_coverage": popular.coverage,
        "test_users": evaluation.test_users,
        **(measured if evaluation.test_users else dict.fromkeys(measured)),
    }
    findings = [examples]
    if evaluation.test_users:
        title = f"On the test edges of {evaluation.test_users:,} users"
        qualities = {model.description.model: own, POPULAR: popular}
        findings.insert(0, quality_table(title, qualities, top))
    return Result(metrics, findings, "gpu" if users_on_gpu else "cpu")


def quality_table(title: str, qualities: Mapping[str, Quality], top: int, note: str = "") -> Table:
    columns = ["model", f"recall at {top}", f"NDCG at {top}", "coverage"]
    rows: list[list[Cell]] = [
        [name, round(each.recall, 4), round(each.ndcg, 4), each.coverage]
        for name, each in qualities.items()
    ]
    return Table(title, columns, rows, note, units={"coverage": "share"})


def _serve_piece(piece: tuple[int, Matrix], job: _ServingJob) -> tuple[Indices, bool]:
    """The lists, and whether a GPU made them."""
    first, histories = piece
    (lists, scores), on_gpu = on_gpu_if_it_fits(partial(_top_items, histories, job), job.gpu)
    users, places = np.nonzero(lists >= 0)
    ids = job.graph.ids(range(first, first + len(lists)))["id"]
    columns = {
        "id": ids.take(to_arrow(users)),
        "rank": to_arrow(places.astype(np.int32) + 1),
        "item": job.model.table("items")["id"].take(to_arrow(lists[users, places])),
        "score": to_arrow(scores[users, places]),
    }
    job.draft.write("recommendations", pa.table(columns), first // job.piece)
    return lists, on_gpu


def _top_items(histories: Matrix, job: _ServingJob, device: "Device | None") -> Arrays:
    model = read_recommender(job.model, job.room, device)
    return by_users(
        lambda users: model.top(histories[users], job.top),
        *(histories.shape[0], job.block, job.threads),
    )


def _examples(graph: StoredGraph, lists: Indices, item_ids: pa.Array) -> Table:
    shown = lists[:_SHOWN_USERS, :_SHOWN_ITEMS]
    rows = [
        [str(user), ", ".join(str(item_ids[item]) for item in items.tolist() if item >= 0)]
        for user, items in zip(graph.ids(range(len(shown)))["id"], shown, strict=True)
    ]
    return Table("The first users' lists", ["user", "best items"], rows)
