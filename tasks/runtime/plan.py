"""What the planner has settled for a run. A stage reads this, and never asks about later stages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from graphmill.storage.models import SavedModel, SavedRanker, SavedRecommender
    from graphmill.storage.sources import Source
    from graphmill.tasks.data.graph import StoredGraph
    from graphmill.tasks.runtime.offer import FeatureOffer
    from graphmill.tasks.runtime.settings import Settings


@dataclass(frozen=True)
class LabelPlan:
    """How the labels become training targets. See train's settings of the same names."""

    positive: str | None
    unlabelled: Literal["ignore", "negative"]

    def changes_split(self, graph: StoredGraph) -> bool:
        """Whether other vertices train than the labels alone would give."""
        return self.positive is not None and (self.unlabelled == "negative" or not graph.features)


@dataclass(frozen=True)
class FeaturePlan:
    """What the model's input is made of. See train's settings of the same names."""

    model: Literal["gcn", "sage"] = "gcn"
    scaling: Literal["auto", "none", "standard"] = "auto"
    structural: bool = False
    # The stages whose tables become structural features, in the order of their columns.
    offers: Mapping[str, FeatureOffer] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    # The stage that a single-stage command is for. None in a flow.
    command: str | None = None
    # None until load has run, and for a command that takes no graph.
    graph: StoredGraph | None = None
    # The stages to run after load, in order, and why some of those have nothing to do.
    stages: Sequence[str] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)
    # None if the run learns nothing from the labels.
    labels: LabelPlan | None = None
    features: FeaturePlan = FeaturePlan()
    # The saved model whose recipe the run follows. Stages read a copy of it in the store.
    model: SavedModel | None = None
    # In place of `model`, if rank or recommend wrote the file.
    ranker: SavedRanker | None = None
    recommender: SavedRecommender | None = None
    model_source: Source | None = None
    # The stages whose tables the `features` stage takes, in running order.
    table_offers: Mapping[str, FeatureOffer] = field(default_factory=dict)

    def training_recipe(self) -> dict[str, Any]:
        """The settings that make a model's input, which its file records."""
        offering = [name for name in self.features.offers if self.settings.section(name).enabled]
        names = ["partition", "approximate", *offering]
        return {"seed": self.settings.seed} | {
            n: self.settings.section(n).identity() for n in names
        }
