"""Writing each user's top items from a saved model, a block of users at a time on the workers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from graphmill.engines.recommending.interactions import Indices, Matrix
from graphmill.engines.recommending.pieces import Arrays, by_users
from graphmill.engines.recommending.quality import Quality
from graphmill.engines.recommending.recommender import Recommender, user_bytes
from graphmill.storage.models import SavedRecommender
from graphmill.storage.outputs import Draft
from graphmill.storage.readers.buffers import to_arrow, whole
from graphmill.tasks.cluster.gpu.fallback import on_gpu_if_it_fits
from graphmill.tasks.cluster.gpu.memory import released_after
from graphmill.tasks.cluster.memory import Libraries
from graphmill.tasks.cluster.resident import held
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
# Each piece reads a streamed table afresh, so it is large. Its lists take some 40 bytes an entry.
_PIECE_USERS, _PIECE_ENTRIES = 8192, 1 << 20
# A GPU scores sooner, but takes as long to read the table.
_GPU_PIECE_USERS = 65_536
_BLOCK_USERS = 1024
_SHOWN_USERS, _SHOWN_ITEMS = 5, 5


@dataclass(frozen=True)
class _ServingJob:
    # It cannot be hashed, and the draft tells one run's model from another's.
    model: SavedRecommender = field(compare=False)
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
    with (
        released_after(pool, _release),
        context.timed("kernel"),
        context.progress("Scoring", users) as advance,
    ):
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
    scorer = _scorer(job)
    (lists, scores), on_gpu = scorer.top_items(histories)
    users, places = np.nonzero(lists >= 0)
    ids = job.graph.ids(range(first, first + len(lists)))["id"]
    columns = {
        "id": ids.take(to_arrow(users)),
        "rank": to_arrow(places.astype(np.int32) + 1),
        "item": scorer.item_ids.take(to_arrow(lists[users, places])),
        "score": to_arrow(scores[users, places]),
    }
    job.draft.write("recommendations", pa.table(columns), first // job.piece)
    return lists, on_gpu


class _Scorer:
    """A process's model. Once it has not fitted the GPU, the remaining pieces stay on the CPU."""

    def __init__(self, job: _ServingJob) -> None:
        self._job, self._tries_gpu = job, job.gpu
        self._model_by_gpu: dict[bool, Recommender] = {}
        self.item_ids = job.model.table("items")["id"]

    def top_items(self, histories: Matrix) -> tuple[Arrays, bool]:
        found, on_gpu = on_gpu_if_it_fits(partial(self._score, histories), self._tries_gpu)
        self._tries_gpu = on_gpu
        return found, on_gpu

    def _score(self, histories: Matrix, device: "Device | None") -> Arrays:
        job, model = self._job, self._model(device)
        return by_users(
            lambda users: model.top(histories[users], job.top),
            *(histories.shape[0], job.block, job.threads),
        )

    def _model(self, device: "Device | None") -> Recommender:
        gpu = device is not None
        if (model := self._model_by_gpu.get(gpu)) is None:
            # The host has room for only one.
            self._model_by_gpu.clear()
            model = read_recommender(self._job.model, self._job.room, device)
            self._model_by_gpu[gpu] = model
        return model


@held
def _scorer(job: _ServingJob) -> _Scorer:
    return _Scorer(job)


def _release() -> None:
    _scorer.cache_clear()


def _examples(graph: StoredGraph, lists: Indices, item_ids: pa.Array) -> Table:
    shown = lists[:_SHOWN_USERS, :_SHOWN_ITEMS]
    rows = [
        [str(user), ", ".join(str(item_ids[item]) for item in items.tolist() if item >= 0)]
        for user, items in zip(graph.ids(range(len(shown)))["id"], shown, strict=True)
    ]
    return Table("The first users' lists", ["user", "best items"], rows)
