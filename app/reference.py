"""The settings reference. `python -m graphmill.reference` prints it, with any plugin's stages.

In a checkout, `--write` updates both files that follow from the settings.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

from pydantic.fields import FieldInfo

from graphmill.configs.base import mark
from graphmill.configs.parsing import section_of
from graphmill.flags import SettingFlag
from graphmill.tasks.runtime.settings import Settings, fields
from graphmill.tasks.runtime.signatures import module_source

_OPENING = """# Settings

Generated from the models in `configs/` by `python -m graphmill.reference`. A setting has the same
name in a config file, in `--set SECTION.NAME=VALUE` and as a keyword of the Python API.
"""


def page() -> str:
    declared = Settings.model_fields.items()
    blocks = [_OPENING, _table((name, field) for name, field in declared if not section_of(field))]
    for name, field in declared:
        if section_of(field):
            blocks += [f"## {name}\n\n{field.description}\n", _table(fields(name))]
    return "\n".join(blocks)


def generated_files() -> dict[str, str]:
    return {"docs/settings.md": page(), "tasks/functions.py": module_source()}


def _table(settings: Iterable[tuple[str, FieldInfo]]) -> str:
    lines = ["| setting | flag | default | meaning |", "|---|---|---|---|"]
    for name, field in settings:
        flag = SettingFlag(name, field, hidden=False)
        usage = " / ".join([*flag.opts, *flag.secondary_opts])
        usage += "" if flag.is_flag else f" {flag.metavar}"
        cells = [
            f"`{name.rpartition('.')[2]}`",
            "" if mark(field, "flag") == "" else f"`{usage}`",
            _default(field.default),
            field.description or "",
        ]
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def _default(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


if __name__ == "__main__":
    if sys.argv[1:] == ["--write"]:
        for path, text in generated_files().items():
            Path(path).write_text(text, "utf-8")
    else:
        print(page(), end="")
