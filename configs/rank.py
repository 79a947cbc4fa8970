"""Settings of the rank stage."""

from typing import Any, Literal

from pydantic import PositiveInt, field_validator

from graphmill.configs import ranks
from graphmill.configs.base import StageSection, option
from graphmill.configs.train import Label

ModelName = Literal["trees", "sage"]


class RankSettings(StageSection):
    """Rank the vertices by their chance of having one label, and give the reasons."""

    positive: Label = option(None, "The label to look for. Required.", metavar="LABEL")
    unlabelled: Literal["ignore", "negative"] = option(
        "ignore", "What a vertex without a label is: negative suits a list of known positives."
    )
    top_k: list[PositiveInt] = option(
        [10, 100, 1000], "Report the precision of the first K.", metavar="K"
    )
    models: list[ModelName] = option(
        ["trees", "sage"],
        "What to try: boosted trees, GraphSAGE, or both and their blend.",
        metavar="trees,sage",
        accepts='str | Sequence[Literal["trees", "sage"]]',
        min_length=1,
    )
    reasons: int = option(
        1000, "Give reasons for the first N vertices of the list.", metavar="N", ge=0
    )
    with_train: bool = option(
        False,
        "In a pipeline, run train too, although its own settings are all at their defaults.",
        flag="",
        hashed=False,
    )
    restarts: int = ranks.RESTARTS
    rank_timeout: float = ranks.RANK_TIMEOUT

    @field_validator("models", mode="before")
    @classmethod
    def _split_at_commas(cls, given: Any) -> Any:
        if not isinstance(given, str | list | tuple):
            return given
        items = [given] if isinstance(given, str) else given
        names = {name.strip() for item in items for name in str(item).split(",")}
        return sorted(names, reverse=True)
