"""Messages for Prefect's UI, where a setting is a field of the form and not a flag."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from graphmill.configs.base import flag_of, mark
from graphmill.configs.parsing import dotted
from graphmill.flows import form
from graphmill.tasks.runtime.settings import Settings, fields

_FLAG = re.compile(r"(?<![\w/.-])--[a-z][a-z-]*")


def for_the_form(message: str, stage: str = "", values: Mapping[str, Any] = {}) -> str:
    """Name fields in place of flags. A flag that two stages have is taken as `stage`'s.

    A message that begins with one of the paths in `values` gets that path's field put before it.
    """
    sections = [name for name in (stage, *Settings.model_fields) if name in Settings.model_fields]
    names = dict(reversed([*_flag_names(sections)])) | {"--set": "Changes"}
    declared = {setting: field for name in sections for setting, field in fields(name)}
    for setting, value in dotted(values).items():
        is_path = setting in declared and mark(declared[setting], "path")
        if is_path and isinstance(value, str) and message.startswith((f"{value}:", f"{value},")):
            message = f"{_field(setting)}: {message}"
    setting, colon, rest = message.partition(": ")
    if setting in declared:
        message = _field(setting) + colon + rest
    return _FLAG.sub(lambda flag: names.get(flag[0], flag[0]), message)


def _flag_names(sections: list[str]) -> Iterator[tuple[str, str]]:
    for name in sections:
        for setting, field in fields(name):
            on, _, off = flag_of(setting, field).partition("/")
            yield on, _field(setting)
            if off:
                yield off, f"{_field(setting)} set to no"


def _field(setting: str) -> str:
    """A setting that the form lacks is given under Changes, by its dotted name."""
    if not form.is_shown(setting):
        return setting
    return " › ".join(part.replace("_", " ").capitalize() for part in setting.split("."))
