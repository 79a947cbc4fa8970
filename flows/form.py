"""The settings as a flow's parameters, and as the form that Prefect's UI draws from them."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, TypeVar

from prefect import Flow
from prefect.utilities.callables import ParameterSchema
from pydantic import Field, WithJsonSchema

from graphmill.configs.base import Section
from graphmill.configs.mine import DEFAULT_PATTERNS, MineSettings
from graphmill.configs.parsing import Values, assignments, merged, section_of
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

_KEPT = ("type", "title", "description", "default", "enum", "items", "minimum", "maximum")
# The form cannot fold a section away, and every setting would make it a dozen screens long. It
# shows these, and all of any other section; `Changes` reaches the rest.
_SHOWN = {"cluster": ("device", "workers")} | {
    name: stage.form for name, stage in registry.stages().items() if stage.form is not None
}
# False in a section that is whole. The form sends it back with the fields that it does not show.
_MERGE = "merge"
# In a section, the values that the form shows in place of an unset field. Left as they are, they
# still mean unset: the key of a default run stays, and `motifs` alone counts no patterns.
_IMPLIED = "implied"
_PATTERNS = {"patterns": list(DEFAULT_PATTERNS)}
_SHOWING_PATTERNS = {**_PATTERNS, _IMPLIED: _PATTERNS}
# A checkbox could not say "let the file decide".
_ANSWERS = {True: "yes", False: "no"}

Changes = Annotated[
    Sequence[str],
    WithJsonSchema({"type": "array", "items": {"type": "string"}}),
    Field(description="Any other setting, as NAME=VALUE. For example: train.dropout=0.2"),
]
Recompute = Annotated[
    Sequence[str],
    WithJsonSchema({"type": "array", "items": {"type": "string", "enum": list(registry.stages())}}),
    Field(description="Stages to run even if the store has their output."),
]


def is_shown(setting: str) -> bool:
    """Whether the form has a field for a dotted name, such as `load.nodes`, or for a section."""
    first, _, second = setting.partition(".")
    if (field := Settings.model_fields.get(first)) is None:
        return False
    section = section_of(field)
    return not second or (section is not None and second in _SHOWN.get(first, section.model_fields))


def takes_settings(*, but: Collection[str]) -> Callable[[F], F]:
    """Spell a function's `**parameters` out as one parameter a section, for Prefect to read."""

    def declare(function: F) -> F:
        own = inspect.signature(function).parameters.values()
        parameters = []
        for name, schema in _schemas(Settings).items():
            if name in but:
                continue
            # The form would send a default of None back, and the server refuse it as no string.
            default = schema.get("default", {} if schema["type"] == "object" else "")
            default = _SHOWING_PATTERNS if name == "mine" else default
            kind = Annotated[Any, WithJsonSchema(schema), Field(description=schema["description"])]
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
                )
            )
        parameters += [parameter for parameter in own if parameter.kind == parameter.KEYWORD_ONLY]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return function

    return declare


def require_output(schema: ParameterSchema) -> None:
    """Make the form refuse an empty Output, where the server would put its own value back."""
    schema.required = [*schema.required, "output"]
    schema.properties["output"]["description"] += " For none, type a space."


def to_parameters(settings: Settings, flow: Flow[..., Any]) -> Values:
    """What the flow's form shows for these settings."""
    taken = flow.parameters.properties
    return {name: value for name, value in _values(settings).items() if name in taken}


def _values(settings: Section) -> Values:
    values: Values = {}
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, Section):
            values[name] = {**_values(value), _MERGE: False}
        elif isinstance(value, bool) and field.default is None:
            values[name] = _ANSWERS[value]
        elif value is not None or field.default is not None:
            values[name] = value
    if isinstance(settings, MineSettings) and settings.chosen_patterns() and not settings.patterns:
        values |= _SHOWING_PATTERNS
    return values


def from_parameters(
    model: type[Section], parameters: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Values:
    """A run's parameters over its deployment's.

    Prefect replaces a whole section when a run gives one field of it, so merge here. A section
    that the form sent whole stands as it is, or a field could never be cleared. With `defaults`,
    a person may have typed the values, and blanks around them are dropped.
    """
    values: Values = {}
    for name, value in (_trimmed(parameters) if defaults else parameters).items():
        field = model.model_fields.get(name)
        section = field and section_of(field)
        if section and isinstance(value, Mapping):
            # Prefect passes a section that nobody gave as {}, which must not turn its stage on.
            if whole := _whole(value, defaults.get(name) or {}):
                values[name] = from_parameters(section, whole, {})
        elif field and field.default is None and value in ("", []):
            values[name] = None
        elif field and value == "":
            continue
        elif value is not None or not section:
            values[name] = value
    return values


def from_changes(changes: Iterable[str]) -> Values:
    """The items of `Changes` as settings. Blanks around a value and blank items are dropped."""
    items = (item.partition("=") for item in _stripped(list(changes)))
    return assignments(name + equals + value.lstrip() for name, equals, value in items)


def _whole(given: Mapping[str, Any], deployed: Mapping[str, Any]) -> Values:
    """A section's settings, without the form's own keys."""
    if given.get(_MERGE, True):
        return merged(_whole({**deployed, _MERGE: False}, {}), _whole({**given, _MERGE: False}, {}))
    implied = given.get(_IMPLIED, {})
    return {
        name: value
        for name, value in given.items()
        if name not in (_MERGE, _IMPLIED) and not (name in implied and value == implied[name])
    }


def _trimmed(parameters: Mapping[str, Any], prefix: str = "") -> Values:
    """Only fields that the form shows: a hidden one, such as a delimiter, may be a blank."""
    trimmed = dict(parameters)
    for name, value in parameters.items():
        if is_shown(prefix + name):
            is_section = isinstance(value, Mapping)
            trimmed[name] = _trimmed(value, f"{name}.") if is_section else _stripped(value)
    return trimmed


def _stripped(value: Any) -> Any:
    if isinstance(value, list):
        return [item for item in map(_stripped, value) if item not in ("", None)]
    return value.strip() if isinstance(value, str) else value


@cache
def _schemas(model: type[Section]) -> dict[str, Values]:
    """Flat schemas with no unions and no references, which the UI draws badly."""
    declared = model.model_json_schema()["properties"]
    schemas = {}
    for name, field in model.model_fields.items():
        schema = dict(declared[name])
        if section := section_of(field):
            inner = _schemas(section)
            shown = enumerate(_SHOWN.get(name, inner))
            ordered = {key: {**inner[key], "position": at} for at, key in shown}
            if "enabled" in ordered:
                ordered["enabled"]["default"] = field.get_default(call_default_factory=True).enabled
            words = {"title": name.replace("_", " ").capitalize(), "description": field.description}
            schemas[name] = {"type": "object", "properties": ordered, **words}
            continue
        schema |= schema.pop("anyOf", [{}])[0]
        if schema.get("default") is None:
            schema.pop("default", None)
            if schema["type"] == "boolean":
                schema |= {"type": "string", "enum": list(_ANSWERS.values())}
        schemas[name] = {key: schema[key] for key in _KEPT if key in schema}
    return schemas
