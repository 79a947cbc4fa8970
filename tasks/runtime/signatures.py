"""Writing each stage's Python function from its settings.

The built-in stages' functions are kept in `tasks/functions.py`, where editors and mypy can read
them. A plugin's is compiled when it is first asked for, as `dataclasses` does with `__init__`.
"""

import keyword
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from graphmill.configs.base import mark
from graphmill.configs.settings import SharedSettings
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.keywords import COMMON, flow_scope, keywords, stage_scope
from graphmill.tasks.runtime.results import StageResult

_HEADER = '''"""Each built-in stage as a Python function.

Generated from the settings by `python -m graphmill.reference --write`. Do not edit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack

from graphmill.configs.base import Section
from graphmill.tasks.runtime.calls import call_stage
from graphmill.tasks.runtime.results import StageResult

# A number that is given for text is read as it is written.
Text = str | float
Path = str | PathLike[str]
WholeSection = Mapping[str, Any] | Section
'''
_GRAPH = "A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a result."
_RETURNS = """
    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause."""


def module_source() -> str:
    built_in = registry.built_in()
    sections = [*built_in, "compare", "cluster", "notify"]
    common, graph = _parameters(COMMON), _parameters(["load"])
    scope = [n for n in flow_scope("compare") if n in built_in or n in SharedSettings.model_fields]
    # `source` is also the first parameter of `run`, which declares it itself.
    run = {n: f for n, f in _parameters(scope).items() if n not in {*common, *graph, "source"}}
    names = [name for name in built_in if name != "report"]
    blocks = [
        "__all__ = [\n" + "".join(f'    "{name}",\n' for name in sorted(names)) + "]\n",
        _typed_dict("CommonOptions(TypedDict", common, [s for s in sections if s not in graph]),
        _typed_dict("GraphOptions(CommonOptions", graph),
        _typed_dict("RunOptions(GraphOptions", run),
        *map(_function_source, names),
    ]
    return "\n\n".join([_HEADER, *blocks])


@cache
def compiled_function(name: str) -> Callable[..., StageResult]:
    namespace: dict[str, Any] = {"__name__": "graphmill"}
    exec(_HEADER + _function_source(name), namespace)
    function: Callable[..., StageResult] = namespace[name]
    return function


def _function_source(name: str) -> str:
    stage = registry.stages()[name]
    own = _parameters(n for n in stage_scope(name) if n == name or n not in ("load", *COMMON))
    shares_load = stage.takes_graph and name != "load"
    parameters = ["graph: object", "*"] if stage.takes_graph else ["*"]
    parameters += [f"{key}: {_type(field)} = {_default(field)}" for key, field in own.items()]
    parameters += ["force: bool = False", "quiet: bool = False"]
    parameters.append(f"**options: Unpack[{'Graph' if shares_load else 'Common'}Options]")
    shared = "The keywords of `load`, and " if shares_load else ""
    described = {
        **({"graph": _GRAPH} if stage.takes_graph else {}),
        **{key: field.description or "" for key, field in own.items()},
        "force": "Recompute this stage even if the store has its output.",
        "quiet": "Show no progress and no warnings.",
        "**options": f"{shared}`store`, `output`, `workers` and the other shared settings.",
    }
    indents: Any = {"initial_indent": " " * 8, "subsequent_indent": " " * 12}
    lines = [textwrap.fill(f"{key}: {text}", 100, **indents) for key, text in described.items()]
    doc = "\n".join([stage.summary, "", "    Args:", *lines, _RETURNS])
    doc = doc.replace("\\", "\\\\").replace('"', '\\"')
    signature = "".join(f"    {parameter},\n" for parameter in parameters)
    return (
        f'def {name}(\n{signature}) -> StageResult:\n    """{doc}\n    """\n'
        f'    return call_stage("{name}", locals())\n'
    )


def _parameters(scope: Iterable[str]) -> dict[str, FieldInfo]:
    hidden = {"enabled", "graph", "force", "quiet", "options", *keyword.kwlist}
    # A default that cannot be written as a literal leaves its setting to `**options`.
    return {
        name: field
        for name, (_, field) in keywords(scope).items()
        if name not in hidden and type(field.default) in (str, float, int, bool, list, NoneType)
    }


def _typed_dict(head: str, declared: Mapping[str, FieldInfo], sections: Iterable[str] = ()) -> str:
    types = {name: _type(field) for name, field in declared.items()}
    types |= dict.fromkeys(sections, "WholeSection")
    return f"class {head}, total=False):\n" + "".join(f"    {n}: {t}\n" for n, t in types.items())


def _type(field: FieldInfo) -> str:
    text = "Path" if mark(field, "path") else "Text"

    def written(kind: Any) -> str:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return written(arguments[0])
        if origin in (Union, UnionType):
            return " | ".join(map(written, arguments))
        if origin is Literal:
            return f"Literal[{', '.join(map(_literal, arguments))}]"
        if origin is list:
            return f"Sequence[{written(arguments[0])}] | {written(arguments[0])}"
        names = {str: text, NoneType: "None", int: "int", float: "float", bool: "bool"}
        return names.get(kind, "Any")

    return mark(field, "accepts") or written(field.annotation)


def _default(field: FieldInfo) -> str:
    value = field.default
    return _literal(tuple(value) if isinstance(value, list) else value)


def _literal(value: object) -> str:
    text = repr(value)
    return text if "\\" in text or '"' in text else text.replace("'", '"')
