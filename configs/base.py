"""What every section of the settings is made of."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.fields import FieldInfo


def option(
    default: Any,
    description: str,
    *,
    title: str | None = None,
    flag: str | None = None,
    metavar: str | None = None,
    hashed: bool = True,
    path: bool | Literal["or-name"] = False,
    accepts: str | None = None,
    **limits: Any,
) -> Any:
    """Declare one setting.

    `flag` replaces the field's own name on the command line: a list repeats a singular flag, a
    boolean may give both forms (`--directed/--undirected`), and "" means no flag. `hashed=False`
    marks a setting that cannot change the result, and keeps it out of the output's key. A `path`
    (or list of them) starts at the config file; it is never hashed, because its content is.
    "or-name" also allows a built-in name in its place. `accepts` is the keyword's type in the
    Python API, where that takes more than the annotation says. `limits` are pydantic's: `ge=1`.
    """
    marks: dict[str, Any] = {
        "flag": flag,
        "metavar": metavar,
        "hashed": hashed and not path,
        "path": path,
        "accepts": accepts,
    }
    return Field(default, title=title, description=description, json_schema_extra=marks, **limits)


def parsed_by(parse: Callable[[str], object], *names: str) -> Any:
    """A validator for settings that stay text, such as `64MiB`, but that `parse` must accept."""

    def check(value: str | list[str] | None) -> str | list[str] | None:
        for text in [value] if isinstance(value, str) else value or []:
            parse(text)
        return value

    return field_validator(*names)(check)


def mark(field: FieldInfo, name: str) -> Any:
    """One of the marks that `option` put on a field."""
    extra = field.json_schema_extra
    return extra.get(name) if isinstance(extra, dict) else None


def flag_of(setting: str, field: FieldInfo) -> str:
    """A setting's flag, or the pair `--on/--off` of a switch."""
    flag: str = mark(field, "flag") or "--" + setting.rpartition(".")[2].replace("_", "-")
    return f"{flag}/--no-{flag[2:]}" if field.default is True and "/" not in flag else flag


class Section(BaseModel):
    """A group of settings. Validators raise ValueError with a message for the user."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        field_title_generator=lambda name, _: name.replace("_", " ").capitalize(),
    )

    def identity(self) -> dict[str, Any]:
        """The settings that decide the result."""
        declared = type(self).model_fields.items()
        hashed = {name for name, field in declared if mark(field, "hashed") is not False}
        return self.model_dump(mode="json", include=hashed, exclude_none=True)


class StageSection(Section):
    """The settings of one stage."""

    enabled: bool = option(True, "Run this stage in the pipeline.", flag="", hashed=False)

    @property
    def is_on(self) -> bool:
        return self.enabled
