"""Command-line flags, derived from the settings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from graphmill.configs.base import flag_of, mark
from graphmill.configs.parsing import Values, merged, nested, takes_list
from graphmill.tasks.runtime.settings import fields


class SettingFlag(click.Option):
    """A flag for the setting of a dotted name. It passes text on: the model does the checking."""

    def __init__(self, setting: str, field: FieldInfo, hidden: bool) -> None:
        self.setting = setting
        kinds = list(_kinds(field.annotation))
        is_switch = bool in kinds
        super().__init__(
            [setting.replace(".", "__"), flag_of(setting, field)],
            default=None,
            is_flag=is_switch or None,
            multiple=takes_list(field),
            metavar=mark(field, "metavar") or _metavar(kinds),
            help=f"{field.description or ''}{_remarks(field)}",
            hidden=hidden,
        )


def setting_flags(
    *names: str, hidden: Iterable[str] = ()
) -> Callable[[click.Command], click.Command]:
    """Give a command flags for whole sections (`train`) and single settings (`train.model`)."""

    def add(command: click.Command) -> click.Command:
        flags: dict[str, SettingFlag] = {}
        for name in [*names, *hidden]:
            for setting, field in fields(name):
                if mark(field, "flag") != "":
                    flag = SettingFlag(setting, field, hidden=name not in names)
                    flags.setdefault(flag.opts[0], flag)
        own = [param for param in command.params if isinstance(param, click.Option)]
        arguments = [param for param in command.params if param not in own]
        command.params = [*arguments, *flags.values(), *own]
        return command

    return add


def given(options: Mapping[str, Any]) -> tuple[Values, dict[str, str]]:
    """The settings that the current command's flags gave, and the flag of each."""
    context = click.get_current_context()
    values: Values = {}
    flags = {}
    for param in context.command.params:
        name = param.name or ""
        typed = context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        if isinstance(param, SettingFlag) and typed and name in options:
            values = merged(values, nested(param.setting, options[name]))
            flags[param.setting] = param.opts[0]
    return values, flags


def _kinds(annotation: Any) -> Iterator[Any]:
    """The plain types and literals inside `list[X] | None`."""
    if get_origin(annotation) in (None, Literal):
        yield annotation
    elif get_origin(annotation) is Annotated:
        yield from _kinds(get_args(annotation)[0])
    else:
        for argument in get_args(annotation):
            yield from _kinds(argument)


def _metavar(kinds: list[Any]) -> str:
    if get_origin(kinds[0]) is Literal:
        return "|".join(map(str, get_args(kinds[0])))
    return {int: "N", float: "X"}.get(kinds[0], "TEXT")


def _remarks(field: FieldInfo) -> str:
    remarks = []
    if isinstance(field.default, list):
        remarks += [f"default: {', '.join(map(str, field.default))}"] if field.default else []
    elif not isinstance(field.default, bool | None):
        remarks.append(f"default: {field.default}")
    if takes_list(field):
        remarks.append("repeatable")
    return f"  [{'; '.join(remarks)}]" if remarks else ""
