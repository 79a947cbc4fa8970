"""All the settings of a run: a section a stage, and what the stages share."""

from typing import Any, Self

from pydantic import Field, model_validator

from graphmill.configs.allreduce import AllreduceSettings
from graphmill.configs.approximate import ApproximateSettings
from graphmill.configs.base import Section, StageSection, option
from graphmill.configs.cluster import ClusterSettings
from graphmill.configs.compare import CompareSettings
from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.configs.mine import MineSettings
from graphmill.configs.notify import NotifySettings
from graphmill.configs.partition import PartitionSettings
from graphmill.configs.place import PlaceSettings
from graphmill.configs.predict import PredictSettings
from graphmill.configs.train import TrainSettings
from graphmill.configs.traverse import TraverseSettings


class ReportSettings(StageSection):
    title: str | None = option(None, "The report's heading. Default: the graph's file name.")


def _section(model: type[Section], title: str, description: str) -> Any:
    return Field(default_factory=model, title=title, description=description)


class Settings(Section):
    load: LoadSettings = _section(LoadSettings, "Load", "The graph, and how to read it.")
    mine: MineSettings = _section(MineSettings, "Mine", "Patterns to count or list.")
    traverse: TraverseSettings = _section(
        TraverseSettings, "Traverse", "Centralities, distances and components."
    )
    partition: PartitionSettings = _section(
        PartitionSettings, "Partition", "How the graph is cut for training."
    )
    approximate: ApproximateSettings = _section(
        ApproximateSettings, "Approximate", "What each part keeps of the others."
    )
    train: TrainSettings = _section(TrainSettings, "Train", "The node classifier.")
    predict: PredictSettings = _section(
        PredictSettings, "Predict", "A saved model, to apply in place of training."
    )
    allreduce: AllreduceSettings = _section(
        AllreduceSettings, "Allreduce", "The network on which training is forecast."
    )
    place: PlaceSettings = _section(PlaceSettings, "Place", "Where embedding tables should live.")
    report: ReportSettings = _section(ReportSettings, "Report", "The HTML report.")
    compare: CompareSettings = _section(
        CompareSettings, "Compare", "The variants that `graphmill compare` trains."
    )
    cluster: ClusterSettings = _section(ClusterSettings, "Cluster", "Where the work runs.")
    notify: NotifySettings = _section(NotifySettings, "Notify", "Who hears of a failed run.")

    store: str = option(
        ".graphmill", "Folder or URL where results are kept.", metavar="DIR|URL", path=True
    )
    output: str | None = option(
        None,
        "Folder that also gets the report and result tables, under fixed names.",
        metavar="DIR",
        path=True,
    )
    csv: bool = option(False, "Also write each table in the output folder as CSV.")
    seed: int = option(0, "Seed of everything random.", ge=0, lt=2**31)

    @model_validator(mode="after")
    def _csv_needs_a_folder(self) -> Self:
        if self.csv and self.output is None:
            raise ValueError("--csv needs a folder to write to: give --output")
        return self

    def require_graph(self) -> None:
        """A whole run needs one, although some stages do not."""
        if self.load.graph is None:
            raise InputError("load.graph: no graph is given")

    def at_start(self) -> "Settings":
        """As a run keeps them: a window such as `30d` is fixed where it stands now."""
        return self.changed("load", **self.load.fixed_window())

    def changed(self, section: str, **values: Any) -> "Settings":
        """A copy with some of one section's settings replaced."""
        old: Section = getattr(self, section)
        new = type(old).model_validate(old.model_dump(exclude_unset=True) | values)
        return self.model_copy(update={section: new})
