"""Every stage, in running order: the packages in `tasks/stages`, and those of other packages."""

from __future__ import annotations

import keyword
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from graphmill.tasks import stages as built_in_package
from graphmill.tasks.runtime.stage import Stage

ENTRY_POINT = "graphmill.stages"
# A stage's name is also a command, a key of the config, and a folder of the store.
_RESERVED = {
    *("demo", "run", "resume", "serve", "compare", "payments", "runs", "gc", "doctor"),
    "inspect",
    *("cluster", "notify", "store", "output", "csv", "seed", "changes", "recompute"),
    *("leases", "sources", "inputs", "parsed", "settings"),
}


@cache
def built_in() -> dict[str, Stage]:
    packages = Path(built_in_package.__path__[0]).glob("*/__init__.py")
    modules = (import_module(f"{built_in_package.__name__}.{p.parent.name}") for p in packages)
    return _extended({}, (module.STAGE for module in modules))


@cache
def stages() -> dict[str, Stage]:
    return _extended(built_in(), _plugins())


def may_have_plugins() -> bool:
    """A quick look for `--help`, which importlib.metadata would slow from 60 to 90 ms."""
    files = (file for folder in sys.path for file in Path(folder).glob("*-info/entry_points.txt"))
    return any(ENTRY_POINT.encode() in file.read_bytes() for file in files)


def _plugins() -> Iterator[Stage]:
    """A broken plugin is left out with a warning, so that it cannot take every command down."""
    from importlib.metadata import entry_points

    taken = {*_RESERVED, *built_in()}
    for entry in entry_points(group=ENTRY_POINT):
        try:
            stage = entry.load()
            if not re.fullmatch("[a-z][a-z0-9_]*", stage.name) or keyword.iskeyword(stage.name):
                raise ValueError(f"its name {stage.name!r} is no lower-case identifier")
            if stage.name in taken or find_spec(f"graphmill.{stage.name}"):
                raise ValueError(f"its name {stage.name!r} is taken")
            # Every setting needs a default.
            stage.settings_class()
        except Exception as error:
            _leave_out(entry.value, f"{type(error).__name__}: {error}")
        else:
            taken.add(stage.name)
            yield stage


def _extended(known: dict[str, Stage], new: Iterable[Stage]) -> dict[str, Stage]:
    """Put each new stage directly after the last of those that it must follow."""
    order = list(known.values())
    waiting = sorted(new, key=lambda stage: stage.name, reverse=True)
    while waiting:
        places = {stage.name: place for place, stage in enumerate(order)}
        ready = next((stage for stage in waiting if _predecessors(stage) <= set(places)), None)
        if ready is None:
            break
        waiting.remove(ready)
        order.insert(max((places[name] + 1 for name in _predecessors(ready)), default=0), ready)
    for stage in waiting:
        missing = _predecessors(stage) - {each.name for each in order}
        _leave_out(stage.name, f"it follows {', '.join(sorted(missing))}, which is not installed")
    return {stage.name: stage for stage in order}


def _predecessors(stage: Stage) -> set[str]:
    inputs = () if callable(stage.reads) else stage.reads
    return {"load", *stage.after, *inputs} - {stage.name}


def _leave_out(name: str, problem: str) -> None:
    print(f"warning: the stage {name} is left out: {problem}", file=sys.stderr)
