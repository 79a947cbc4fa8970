"""How a stage offers its per-vertex results as features."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

if TYPE_CHECKING:
    from graphmill.configs.base import Section
    from graphmill.tasks.data.graph import StoredGraph
    from graphmill.tasks.runtime.context import Context


def as_recorded(own: Section, saved: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that put every hashed setting back as a model had it in training.

    A model records `Section.identity`, which leaves out a setting that was None. Any other that is
    missing did not exist then, or did not matter, and gets its default.
    """
    # Every command reads the stages' declarations, and `--help` must not wait for pydantic.
    from graphmill.configs.base import mark

    unrecorded = {
        name: None
        if type(None) in get_args(field.annotation)
        else field.get_default(call_default_factory=True)
        for name, field in type(own).model_fields.items()
        if mark(field, "hashed") is not False
    }
    return {**unrecorded, **saved, "enabled": True}


@dataclass(frozen=True)
class FeatureOffer:
    """A per-vertex table whose columns can be a model's structural features.

    The functions are given the offering stage's own section of the settings.
    """

    table: str
    # Makes the features from the table, in the context of the stage that wants them. By default
    # they are its columns as they stand. No feature may depend on a label.
    columns: Callable[[Any, Context], Mapping[str, Any]] | str | None = None
    # The changes to its settings that make the stage write the table.
    settings_for_features: Callable[[Any, StoredGraph], Mapping[str, Any]] = lambda *_: {}
    # The changes that reproduce a saved model's features, given the settings that it recorded.
    settings_for_model: Callable[[Any, Mapping[str, Any]], Mapping[str, Any]] = as_recorded
    # Settings that change the features but not the table. They join the reading stage's key.
    also_hashed: Callable[[Any], Mapping[str, Any]] = lambda _: {}
    # Further changes to its settings when the `features` stage runs, which takes more columns.
    settings_for_table: Callable[[Any, StoredGraph], Mapping[str, Any]] = lambda *_: {}
    # Words for a feature, given its name, that can stand as a reason in the report.
    describe: Callable[[str], str] = lambda name: name.replace("_", " ")
    # The setting in which a user can name the columns. If they do, `settings_for_table` adds none.
    named_in: str | None = None
