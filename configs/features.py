"""Settings of the features stage."""

from pydantic import field_validator

from graphmill.configs.base import StageSection, option


class FeatureSettings(StageSection):
    """One table of features, with a row for each vertex."""

    hops: int = option(
        2, "How many steps away the columns of neighbours reach.", metavar="N", ge=0, le=3
    )
    columns: list[str] = option(
        [],
        "Make exactly these columns, in this order, such as those of an earlier table that a "
        "model was trained on. By default they are chosen to suit the graph.",
        flag="--column",
        metavar="NAME",
    )

    @field_validator("columns")
    @classmethod
    def _without_repeats(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))
