"""The settings that belong to no stage. The registry adds a section for each stage to them."""

from typing import Self

from pydantic import Field, model_validator

from graphmill.configs.base import Section, option
from graphmill.configs.cluster import ClusterSettings
from graphmill.configs.compare import CompareSettings
from graphmill.configs.notify import NotifySettings


class SharedSettings(Section):
    compare: CompareSettings = Field(
        default_factory=CompareSettings, description="The variants that `graphmill compare` trains."
    )
    cluster: ClusterSettings = Field(
        default_factory=ClusterSettings, description="Where the work runs."
    )
    notify: NotifySettings = Field(
        default_factory=NotifySettings, description="Who hears of a failed run."
    )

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
