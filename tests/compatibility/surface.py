"""What programs may rely on, a fact a line. `python -m tests.compatibility.surface` adds the new
facts to surface.txt, and never removes one."""

import dataclasses
import inspect
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import click

import graphmill
from graphmill import plugin
from graphmill.cli import graphmill as commands
from graphmill.flows import tasks
from graphmill.plugin import Context, StoredGraph
from graphmill.storage.outputs import Checkpoints, Draft, Output
from graphmill.tasks.cluster.cluster import Cluster
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.runtime.keywords import flow_scope, keywords, stage_scope
from graphmill.tasks.runtime.registry import built_in
from graphmill.tasks.runtime.settings import fields

PINNED = Path(__file__).with_name("surface.txt")
# What docs/writing-a-stage.md has a stage call. These methods' other arguments are not promised.
_DOCUMENTED_CALLS = {
    Context: ["must_divide(what, need)", "progress(label, total)"],
    Cluster: ["on_gpu(name, listener)", "pool()", "room()"],
    Pool: ["map(work, pieces, shared)"],
    StoredGraph: [
        *("csr()", "events()", "degrees()", "edge_batches()", "edge_batches(sources=)"),
        *("ids(range)", "with_ids(columns)", "with_ids(columns, range)", "vertex_name(index)"),
    ],
    Output: ["read(table)"],
    Draft: ["write(name, table)"],
    Checkpoints: ["put(name, bytes)", "get(name)"],
}


def current():
    return {*_python(), *_commands(), *_settings(), *_keywords(), *_plugin(), *_tasks()}


def pinned():
    return set(PINNED.read_text().splitlines())


def _python():
    for name in graphmill.__all__:
        found = getattr(graphmill, name)
        if inspect.isfunction(found):
            yield from _parameters(name, found)
        elif issubclass(found, Exception):
            yield from (f"python {name} is a {base.__name__}" for base in found.__mro__[1:-2])
            if "__init__" in vars(found):
                yield from _parameters(name, found)
        elif dataclasses.is_dataclass(found):
            members = {*vars(found), *(field.name for field in dataclasses.fields(found))}
            for member in (member for member in members if not member.startswith("_")):
                yield f"python {name}.{member}"
                if inspect.isfunction(method := getattr(found, member, None)):
                    yield from _parameters(f"{name}.{member}", method)


def _parameters(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        how = f"at {place}" if each.kind == each.POSITIONAL_OR_KEYWORD else each.kind.description
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"python {name}({each.name}{default}) {how}"


def _keywords():
    """Which setting each keyword reaches, so that a new setting cannot take one over."""
    scopes = {name: stage_scope(name) for name in built_in() if name != "report"}
    scopes |= {"run": flow_scope("pipeline"), "compare": flow_scope("compare")}
    for function, scope in scopes.items():
        for keyword, (setting, _) in keywords(scope).items():
            yield f"keyword {function}({keyword}) sets {setting}"


def _plugin():
    for name in plugin.__all__:
        yield f"plugin {name}"
        if dataclasses.is_dataclass(found := getattr(plugin, name)):
            members = {*dir(found), *(field.name for field in dataclasses.fields(found))}
            yield from (f"plugin {name}.{each}" for each in members if not each.startswith("_"))
        elif inspect.isfunction(found):
            yield from _parameters(f"plugin.{name}", found)
    for kind, calls in _DOCUMENTED_CALLS.items():
        for call in calls:
            name, *arguments = re.findall(r"\w+=?", call)
            by_name = {each[:-1]: None for each in arguments if each.endswith("=")}
            by_place = arguments[: len(arguments) - len(by_name)]
            inspect.signature(getattr(kind, name)).bind("self", *by_place, **by_name)
            yield f"plugin {kind.__name__}.{call}"


def _tasks():
    """Each takes the arguments of its stage's function."""
    for name in set(dir(tasks)) & set(built_in()):
        task, function = getattr(tasks, name), getattr(graphmill, name)
        if inspect.signature(task.fn) == inspect.signature(function):
            yield f"task {name}"


def _commands():
    for name in commands.list_commands(None):
        for each in commands.get_command(None, name).params:
            if isinstance(each, click.Argument):
                yield f"command {name} takes {each.name}"
                continue
            takes = "" if each.is_flag else " VALUE…" if each.multiple else " VALUE"
            sets = f" sets {each.setting}" if hasattr(each, "setting") else ""
            for flag in (*each.opts, *each.secondary_opts):
                yield f"command {name} {flag}{takes}{sets}"


def _settings():
    for section in graphmill.Settings.model_fields:
        for name, field in fields(section):
            yield f"setting {name} defaults to {field.default!r}"
            yield from (f"setting {name} allows {word!r}" for word in _words(field.annotation))


def _words(annotation):
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else _words(argument)


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | current())))
