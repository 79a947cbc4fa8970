"""The settings as a flow's parameters, and as the form that Prefect's UI draws from them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import Field, WithJsonSchema

from graphmill.configs.base import Section
from graphmill.configs.parsing import Values, merged, section_of

F = TypeVar("F", bound=Callable[..., Any])

_KEPT = ("type", "title", "description", "default", "enum", "items", "minimum", "maximum")
# A checkbox could not say "let the file decide".
_ANSWERS = {True: "yes", False: "no"}


def takes_settings(model: type[Section]) -> Callable[[F], F]:
    """Spell a function's `**parameters` out as one parameter a section, for Prefect to read."""

    def declare(function: F) -> F:
        own = inspect.signature(function).parameters.values()
        parameters = []
        for name, schema in _schemas(model).items():
            default = schema.pop("default", None)
            label = Field(title=schema.pop("title"), description=schema.pop("description"))
            kind = Annotated[Any, WithJsonSchema(schema), label]
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
                )
            )
        parameters += [parameter for parameter in own if parameter.kind == parameter.KEYWORD_ONLY]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return function

    return declare


def to_parameters(settings: Section) -> Values:
    """What the form shows for these settings."""
    values: Values = {}
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, Section):
            values[name] = to_parameters(value)
        elif isinstance(value, bool) and field.default is None:
            values[name] = _ANSWERS[value]
        elif value is not None or field.default is not None:
            values[name] = value
    return values


def from_parameters(
    model: type[Section], parameters: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Values:
    """A run's parameters over its deployment's.

    Prefect replaces a whole section when a run gives one field of it, so merge here. A section
    that the form sent whole stands as it is, or a field could never be cleared.
    """
    values: Values = {}
    for name, value in parameters.items():
        field = model.model_fields.get(name)
        section = field and section_of(field)
        if section and isinstance(value, Mapping):
            always = {key for key, each in section.model_fields.items() if each.default is not None}
            whole = len(always) > 1 and always <= set(value)
            value = value if whole else merged(defaults.get(name) or {}, value)
            values[name] = from_parameters(section, value, {})
        elif field and field.default is None and value in ("", []):
            values[name] = None
        elif value is not None or not section:
            values[name] = value
    return values


def _schemas(model: type[Section]) -> dict[str, Values]:
    """Flat schemas with no unions and no references, which the UI draws badly."""
    declared = model.model_json_schema()["properties"]
    schemas = {}
    for name, field in model.model_fields.items():
        schema = dict(declared[name])
        if section := section_of(field):
            inner = _schemas(section)
            ordered = {
                key: {**each, "position": at} for at, (key, each) in enumerate(inner.items())
            }
            words = {"title": field.title, "description": field.description}
            schemas[name] = {"type": "object", "properties": ordered, **words}
            continue
        schema |= schema.pop("anyOf", [{}])[0]
        if schema.get("default") is None:
            schema.pop("default", None)
            if schema["type"] == "boolean":
                schema |= {"type": "string", "enum": list(_ANSWERS.values())}
        schemas[name] = {key: schema[key] for key in _KEPT if key in schema}
    return schemas
