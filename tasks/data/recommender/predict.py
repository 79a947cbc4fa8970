"""Serving a later graph's users from a saved recommender. This is `predict`'s body for one."""

import numpy as np
from numpy.typing import NDArray

from graphmill.configs.errors import InputError
from graphmill.engines.recommending.interactions import Matrix, interactions, users_of
from graphmill.storage.models import SavedRecommender
from graphmill.storage.readers.buffers import whole
from graphmill.tasks.data.recommender.edges import places_in, read_interactions, side_ids
from graphmill.tasks.data.recommender.evaluation import load_test
from graphmill.tasks.data.recommender.model_file import saved_interactions
from graphmill.tasks.data.recommender.serving import serve
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.stage import Result


def serve_saved(context: Context, model: SavedRecommender) -> Result:
    graph, trained = context.graph, model.description.columns
    ends = [graph.columns.get(end) for end in ("dst", "src")]
    if all(ends) and ends == [trained.get(end) for end in ("src", "dst")]:
        raise InputError(f"{model.name}: --src and --dst are swapped: its users were {ends[0]!r}")
    if "time" in trained and not graph.has_events:
        context.warn("the model's edges had times and these have none, so all count as the latest")
    test = load_test(context)
    users = places_in(whole(model.table("users")["id"]), side_ids(graph, "src"))
    items = places_in(whole(model.table("items")["id"]), side_ids(graph, "dst"))
    histories = _histories(saved_interactions(model), read_interactions(graph), users, items)
    new_items = np.count_nonzero(items < 0)
    if new_items:
        context.warn(
            f"{new_items:,} of {len(items):,} items are new to the model, which neither uses nor "
            "recommends them until it is trained again"
        )
    served = serve(context, model, histories, test, "numba")
    metrics = {
        **served.metrics,
        "new_users": np.count_nonzero(users < 0),
        "new_items": new_items,
        "users_without_items": np.count_nonzero(np.diff(histories.indptr) == 0),
    }
    return Result(metrics, served.findings, served.device)


def _histories(
    saved: Matrix, later: Matrix, users: NDArray[np.int32], items: NDArray[np.int32]
) -> Matrix:
    """The later graph's users with the model's items: those gained since, then the saved ones.

    `users` and `items` are the later graph's places in the model, or -1.
    """
    known_users = np.flatnonzero(users >= 0)
    earlier, is_known = saved[users[known_users]], items[later.indices] >= 0
    earlier_users = known_users[users_of(earlier)]
    ages = earlier.data + np.diff(later.indptr)[earlier_users]
    return interactions(
        np.r_[users_of(later)[is_known], earlier_users],
        np.r_[items[later.indices[is_known]], earlier.indices],
        (len(users), saved.shape[1]),
        -np.r_[later.data[is_known], ages],
    )
