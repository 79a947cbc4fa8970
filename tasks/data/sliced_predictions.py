"""The tables of `predictions`, written a slice of the vertices at a time.

The ranked list is a sample sort through the scratch area: each slice is spilled into buckets of
consecutive ranks, each bucket is sorted, and the ranks are sent back to the slices.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.engines.gnn.records import Scores
from graphmill.storage.outputs import Draft
from graphmill.storage.scratch import Spill, bucket_batches
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.data.predictions import (
    SHOWN,
    UNLISTED,
    Predictions,
    class_columns,
    rank_tiers,
    top_table,
)
from graphmill.tasks.data.score_files import StoredScores
from graphmill.tasks.runtime.findings import Table

# The order of the list.
_KEY = np.dtype([("tier", "i1"), ("negated", "f8"), ("index", "i8")])
_SAMPLES = 128


@dataclass(frozen=True)
class SlicedPredictions:
    """As `Predictions`, but `given` reads the label and split columns of a range of vertices."""

    loaded: StoredGraph
    classes: pa.Array
    scores: StoredScores
    given: Callable[[range], Mapping[str, Any]]
    positive: int | None
    sides: Sequence[str] | None
    has_features: bool

    def write(self, draft: Draft) -> list[Table]:
        if len(self.scores.files.slices) == 1:
            ((vertices, scores),) = self.scores
            ranked_by = self.positive, self.sides, self.has_features
            whole = Predictions(self.loaded, self.classes, scores, self.given(vertices), *ranked_by)
            return whole.write(draft)
        ranks: list[Spill] = []
        shown = []
        if self.positive is not None:
            top, listed = _write(draft, "ranking", self._sorted(self._spill_by_rank(), ranks))
            shown = [top_table(self.classes[self.positive].as_py(), top, listed)]
        _write(draft, "predictions", self._predictions(ranks))
        return shown

    def _predictions(self, ranks: Sequence[Spill]) -> Iterator[pa.Table]:
        for i, (vertices, scores) in enumerate(self.scores):
            columns = class_columns(self.classes, scores)
            if self.positive is not None:
                own = np.empty(len(vertices), np.int64)
                for batch in bucket_batches(ranks, i):
                    own[batch["index"].to_numpy() - vertices.start] = batch["rank"].to_numpy()
                score = scores.by_class[self.positive]
                columns |= {"score": score, "rank": own, "log_odds": scores.log_odds}
            yield self.loaded.with_ids({**columns, **self.given(vertices)}, vertices)

    def _keys(self, vertices: range, scores: Scores) -> NDArray[Any]:
        keys = np.empty(len(vertices), _KEY)
        keys["tier"] = rank_tiers(self.loaded, self.sides, self.has_features, vertices)
        keys["negated"], keys["index"] = -scores.log_odds, np.arange(vertices.start, vertices.stop)
        return keys

    def _spill_by_rank(self) -> list[Spill]:
        """The list's rows, in as many buckets as there are slices."""
        rng, files = np.random.default_rng(0), self.scores.files
        drawn = [rng.choice(self._keys(*each), _SAMPLES) for each in self.scores]
        splitters = np.sort(np.concatenate(drawn))[_SAMPLES::_SAMPLES]
        spills = []
        for i, (vertices, scores) in enumerate(self.scores):
            keys = self._keys(vertices, scores)
            # Comparing records is slow, so the few splitters are looked up, not the many keys.
            order, buckets = np.lexsort((keys["negated"], keys["tier"])), np.empty(len(keys), int)
            starts = np.searchsorted(keys[order], splitters)
            buckets[order] = np.searchsorted(starts, np.arange(len(keys)), "right")
            columns = {
                "score": scores.by_class[self.positive],
                **self.given(vertices),
                "log_odds": scores.log_odds,
                **{name: keys[name].copy() for name in ("tier", "index")},
            }
            table = self.loaded.with_ids(columns, vertices)
            spills.append(files.scratch.spill(f"ranking/{i}", table, buckets, len(drawn)))
        return spills

    def _sorted(self, spills: Sequence[Spill], ranks: list[Spill]) -> Iterator[pa.Table]:
        """The list, a bucket at a time. Every vertex's rank is added to `ranks`, by slice."""
        files, ranked = self.scores.files, 0
        for bucket in range(len(spills)):
            table = pa.Table.from_batches(bucket_batches(spills, bucket), spills[0].schema)
            tiers = table["tier"].to_numpy()
            # The rows arrive in index order, and the sort is stable.
            table = table.take(np.lexsort((-table["log_odds"].to_numpy(), tiers)))
            table = table.add_column(0, "rank", pa.array(np.arange(len(table)) + ranked + 1))
            ranked += len(table)
            slices = table["index"].to_numpy() // files.slice_rows
            own = table.select(["index", "rank"])
            ranks.append(files.scratch.spill(f"ranks/{bucket}", own, slices, len(spills)))
            yield table.drop_columns(["tier", "index"]).slice(0, int((tiers < UNLISTED).sum()))


def _write(draft: Draft, name: str, pieces: Iterable[pa.Table]) -> tuple[pa.Table, int]:
    """Write one table, and give its first few rows and its length."""
    pieces = iter(pieces)
    piece = next(pieces)
    top, count = piece.schema.empty_table(), 0
    # Trying a dictionary on scores, which hardly repeat, takes most of the time.
    repeating = [field.name for field in piece.schema if not pa.types.is_floating(field.type)]
    with draft.writer(name, piece.schema, use_dictionary=repeating) as writer:
        pieces = chain(iter([piece]), pieces)
        for piece in pieces:
            if len(piece):
                writer.write_table(piece)
                count += len(piece)
            if missing := min(SHOWN - len(top), len(piece)):
                top = pa.concat_tables([top, piece.take(np.arange(missing))])
    return top, count
