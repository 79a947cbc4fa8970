"""All the settings of a run: the shared ones, and a section for each stage in the registry."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model
from pydantic.fields import FieldInfo

from graphmill.configs.base import Section, StageSection
from graphmill.configs.errors import InputError, SettingsError
from graphmill.configs.parsing import (
    Values,
    anchored,
    dotted,
    merged,
    read_yaml,
    section_of,
    validated,
)
from graphmill.configs.settings import SharedSettings
from graphmill.tasks.runtime import registry


def _stage_field(name: str) -> tuple[type[StageSection], Any]:
    """A stage that is opt-in is off until its section is given."""
    stage = registry.stages()[name]
    model = stage.settings_class
    default = partial(model, enabled=False) if stage.opt_in and model().is_on else model
    return model, Field(default_factory=default, description=stage.summary)


if TYPE_CHECKING:
    from graphmill.configs.allreduce import AllreduceSettings
    from graphmill.configs.approximate import ApproximateSettings
    from graphmill.configs.load import LoadSettings
    from graphmill.configs.mine import MineSettings
    from graphmill.configs.partition import PartitionSettings
    from graphmill.configs.place import PlaceSettings
    from graphmill.configs.predict import PredictSettings
    from graphmill.configs.rank import RankSettings
    from graphmill.configs.train import TrainSettings
    from graphmill.configs.traverse import TraverseSettings

    # The model is made at run time. These hints let mypy check the built-in sections.
    class _StageSections(Section):
        load: LoadSettings
        mine: MineSettings
        traverse: TraverseSettings
        partition: PartitionSettings
        approximate: ApproximateSettings
        rank: RankSettings
        train: TrainSettings
        predict: PredictSettings
        allreduce: AllreduceSettings
        place: PlaceSettings

        def __getattr__(self, stage: str) -> Any: ...

else:
    _StageSections = create_model(
        "_StageSections",
        __base__=Section,
        **{name: _stage_field(name) for name in registry.stages()},
    )


class Settings(SharedSettings, _StageSections):
    """What a config file holds. Each stage's section is an attribute, such as `settings.train`."""

    if TYPE_CHECKING:

        def __init__(self, **values: Any) -> None: ...

    def section(self, stage: str) -> StageSection:
        found: StageSection = getattr(self, stage)
        return found

    def pipeline_stages(self) -> list[str]:
        """The stages of a whole run. Disabled ones are included, to be reported as skipped."""
        stages = registry.stages().items()
        return [name for name, stage in stages if not stage.opt_in or self.section(name).is_on]

    def require_graph(self) -> None:
        """A whole run needs one, although some stages do not."""
        if self.load.graph is None:
            raise SettingsError("load.graph: no graph is given", self.model_dump(mode="json"))

    def at_start(self) -> Self:
        """As a run records them: a window such as `30d` is fixed where it stands now."""
        return self.changed("load", **self.load.fixed_window())

    def changed(self, section: str, /, **values: Any) -> Self:
        """A copy with some of one section's settings replaced."""
        old: Section = getattr(self, section)
        new = type(old).model_validate(old.model_dump(exclude_unset=True) | values)
        return self.model_copy(update={section: new})


def read_settings(
    config: str | os.PathLike[str] | None = None,
    *overrides: Mapping[str, Any],
    flags: Mapping[str, str] = {},
) -> Settings:
    """The config file's settings, if there is one, under each of the overrides in turn.

    `flags` gives, by dotted name, the flag that an error should blame.
    """
    values: Values = {}
    lines: dict[str, str] = {}
    if config is not None:
        values = anchored(read_yaml(Path(config), lines), Path(config).absolute().parent, Settings)
    asks_to_predict = "predict" in values
    for override in overrides:
        values = merged(values, anchored(override, Path.cwd(), Settings))
        for name in dotted(override):
            lines.pop(name, None)
    values.setdefault("store", str(Path.cwd() / Settings.model_fields["store"].default))
    try:
        settings = validated(Settings, values, {**lines, **flags})
    except InputError as error:
        raise SettingsError(str(error), values) from None
    if asks_to_predict and settings.predict.enabled and not settings.predict.model_file:
        raise SettingsError(f"{lines['predict']}: predict needs a model_file", values)
    return settings


def recorded_values(recorded: Mapping[str, Any]) -> Values:
    """A run's recorded settings, without the unused sections of plugins that have since gone."""
    return {
        name: value
        for name, value in recorded.items()
        if name in Settings.model_fields or not isinstance(value, Mapping) or value.get("enabled")
    }


def fields(name: str) -> Iterator[tuple[str, FieldInfo]]:
    """The settings, by dotted name, of a section (`train`) or of one setting (`train.model`)."""
    first, _, second = name.partition(".")
    field = Settings.model_fields[first]
    if (section := section_of(field)) is None:
        yield name, field
        return
    for inner, field in section.model_fields.items():
        if second in ("", inner):
            yield f"{first}.{inner}", field
