"""Settings from YAML, mappings and `--set` overrides, with errors that a person can act on."""

import difflib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from graphmill.configs.addresses import SQLITE, is_database
from graphmill.configs.base import Section, mark
from graphmill.configs.errors import InputError

S = TypeVar("S", bound=Section)
Values = dict[str, Any]

_NULLS = ("", "~", "null", "Null", "NULL")


def is_config(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith((".yaml", ".yml"))


def assignments(texts: Iterable[str]) -> Values:
    """`["train.epochs=50"]` as `{"train": {"epochs": "50"}}`."""
    values: Values = {}
    for text in texts:
        name, equals, given = text.partition("=")
        if not equals or not name.strip():
            raise InputError(f"--set {text}: expected NAME=VALUE, such as train.epochs=50")
        value: Any = None if given.strip() in _NULLS else given
        if given.lstrip().startswith(("[", "{")):
            value = parse_yaml(given, f"--set {name}", {})
        values = merged(values, nested(name.strip(), value))
    return values


def nested(name: str, value: Any) -> Values:
    """A value under a dotted name, as mappings within mappings."""
    first, dot, rest = name.partition(".")
    return {first: nested(rest, value) if dot else value}


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Values:
    """`base` with `changes` laid over it, field by field."""
    result = dict(base)
    for name, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
        result[name] = merged(result[name], value) if both else value
    return result


def dotted(values: Mapping[str, Any]) -> Values:
    """Nested mappings as one, under names such as `train.epochs`."""
    flat: Values = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in dotted(value).items()}
        else:
            flat[name] = value
    return flat


def anchored(values: Mapping[str, Any], folder: Path, model: type[Section]) -> Values:
    """Make paths absolute, and take a single value for a list of one."""
    result = dict(values)
    for name, value in values.items():
        field = model.model_fields.get(name)
        if field is None:
            continue
        if section := section_of(field):
            if value is None or isinstance(value, Mapping):
                result[name] = anchored(value or {}, folder, section)
            continue
        if isinstance(value, tuple):
            value = list(value)
        if takes_list(field) and not isinstance(value, list | None):
            value = [value]
        result[name] = (
            _absolute(value, folder, mark(field, "path")) if mark(field, "path") else value
        )
    return result


def validated(model: type[S], values: Mapping[str, Any], lines: Mapping[str, str] = {}) -> S:
    """Check values against a model. `lines` says where in a file each dotted name stands."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(model, error.errors()[0], lines)) from None


def section_of(field: FieldInfo) -> type[Section] | None:
    kind: Any = field.annotation
    is_class = isinstance(kind, type) and get_origin(kind) is None
    return kind if kind and is_class and issubclass(kind, Section) else None


def takes_list(field: FieldInfo) -> bool:
    return any(get_origin(kind) is list for kind in (field.annotation, *get_args(field.annotation)))


def _absolute(value: Any, folder: Path, kind: bool | str) -> Any:
    if isinstance(value, list):
        return [_absolute(item, folder, kind) for item in value]
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str) and value.startswith(SQLITE):
        return SQLITE + _absolute(value.removeprefix(SQLITE), folder, True)
    if not isinstance(value, str) or not value or "://" in value or is_database(value):
        return value
    if kind == "or-name" and not is_config(value) and os.sep not in value:
        return value
    return os.path.abspath(folder / os.path.expanduser(value))


def read_yaml(path: Path, lines: dict[str, str]) -> Values:
    try:
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    values = parse_yaml(text, str(path), lines)
    if not isinstance(values, dict | None):
        raise InputError(f"{path}: expected sections such as `load:` and `train:`")
    return values or {}


def parse_yaml(text: str | bytes, place: str, lines: dict[str, str]) -> Any:
    """Scalars stay text until their field reads them, so the id `007` does not become 7."""
    import yaml

    def build(node: yaml.Node, prefix: str, depth: int) -> Any:
        if depth > 4:
            raise InputError(f"{place}, line {node.start_mark.line + 1}: nested too deeply")
        if isinstance(node, yaml.SequenceNode):
            return [build(item, prefix, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        mapping: Values = {}
        for key, value in node.value:
            name, where = str(key.value), f"{place}, line {key.start_mark.line + 1}"
            if name in mapping:
                raise InputError(f"{where}: `{prefix}{name}` is given twice")
            lines[prefix + name] = where
            mapping[name] = build(value, f"{prefix}{name}.", depth + 1)
        return mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{place}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{place}: not valid YAML: {str(error).splitlines()[0]}") from None
    return None if root is None else build(root, "", 0)


def _explain(model: type[Section], error: ErrorDetails, lines: Mapping[str, str]) -> str:
    path = [part for part in error["loc"] if isinstance(part, str)]
    name = ".".join(path)
    place = f"{lines[name]}: " if name in lines else ""
    if error["type"] == "extra_forbidden":
        return f"{place}unknown setting `{name}`{_suggestion(model, path)}"
    if error["type"] == "model_type":
        return f"{place}{name} is a section, and needs `name: value` pairs under it"
    if error["type"] == "value_error":
        return f"{place}{name or 'settings'}: {error['msg'].removeprefix('Value error, ')}"
    cause = error["msg"].removeprefix("Input ").removeprefix("Value ").split(", unable to")[0]
    return f"{place}{name}: {cause[0].lower()}{cause[1:]}, but is {error['input']!r}"


def _suggestion(model: type[Section], path: list[str]) -> str:
    known: dict[str, list[str]] = {"": list(model.model_fields)}
    for name, field in model.model_fields.items():
        if section := section_of(field):
            known[f"{name}."] = list(section.model_fields)
    here, wrong = "".join(f"{part}." for part in path[:-1]), path[-1]
    for prefix, names in known.items():
        if wrong in names:
            return f"; did you mean `{prefix}{wrong}`?"
    if near := difflib.get_close_matches(wrong, known.get(here, []), n=1):
        return f"; did you mean `{here}{near[0]}`?"
    return f"; the settings there are {', '.join(known.get(here, []))}"
