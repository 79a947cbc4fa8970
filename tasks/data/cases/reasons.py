"""A case's reasons: the stored ones, or for a vertex further down the list, the same worked out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.storage.readers.buffers import to_arrow, to_numpy, whole
from graphmill.tasks.data.cases.ranking import StoredRanking
from graphmill.tasks.data.features.table import FeatureTable
from graphmill.tasks.data.links import Vertices
from graphmill.tasks.data.ranker import TREES_FILE
from graphmill.tasks.data.ranker.stored import StoredFeatures

_COLUMNS = ["feature", "value", "contribution"]


def reasons_of(ranking: StoredRanking, vertices: Vertices) -> list[pa.Table | None]:
    """Each vertex's features, from that which most raises its score. None if it has no reasons."""
    if "reasons" not in ranking.output.tables:
        return [None] * len(vertices)
    found = dict(zip(vertices.tolist(), _stored(ranking, vertices), strict=True))
    if "reason_features" not in ranking.output.tables:
        return list(found.values())
    features = ranking.output.read("reason_features")
    missing = np.array([v for v in found if not found[v] and ranking.ranks[v] <= ranking.listed])
    if len(missing) and ranking.features:
        table = FeatureTable.of(ranking.features)
        found |= zip(missing.tolist(), _computed(ranking, table, features, missing), strict=True)
    return [reasons and _described(reasons, features) for reasons in found.values()]


def _stored(ranking: StoredRanking, vertices: Vertices) -> list[pa.Table | None]:
    ids, stored = ranking.graph.ids_at(vertices), ranking.output.table("reasons")
    batches = (b.filter(pc.is_in(b["id"], whole(ids["id"]))) for b in stored.batches())
    rows = pa.Table.from_batches(batches, stored.schema)
    found = []
    for at in range(len(vertices)):
        own = rows
        for name in ids.column_names:
            own = own.filter(pc.equal(own[name], ids[name][at]))
        found.append(own.select(_COLUMNS) if len(own) else None)
    return found


def _computed(
    ranking: StoredRanking, table: FeatureTable, features: pa.Table, vertices: Vertices
) -> list[pa.Table]:
    from graphmill.engines.ranking.trees import shap_values

    shift = to_numpy(whole(features["shift"]))
    rows = StoredFeatures(table.table("features"), table.names, shift).take(vertices)
    trees = (ranking.output.folder / TREES_FILE).read()
    share, found = ranking.output.metrics["trees_share"] or 1, []
    for values, shap in zip(rows + shift, shap_values(trees, rows, 1), strict=True):
        contributions = share * shap[:-1]
        order = np.argsort(-contributions, kind="stable")
        order = order[contributions[order] != 0]
        columns = [
            features["feature"].take(to_arrow(order)),
            to_arrow(values[order], nulls=np.isnan(values[order])),
            to_arrow(contributions[order]),
        ]
        found.append(pa.table(columns, _COLUMNS))
    return found


def _described(reasons: pa.Table, features: pa.Table) -> pa.Table:
    own = features.take(pc.index_in(reasons["feature"], whole(features["feature"])))
    for name in ("description", "typical"):
        reasons = reasons.append_column(name, own[name])
    return reasons
