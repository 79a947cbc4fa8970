"""GML: nested lists of keys and values."""

import html
import re
from collections.abc import Iterator

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.formats.attributed import Records
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.values import show

OPENING = re.compile(
    r'(?:\s*#.*\n|\s*(?!graph\b)[A-Za-z]\w*[ \t]+(?:"[^"]*"|[\d.]+)){0,100}+\s*graph\s*\['
)

_TOKEN = re.compile(r'\n|#.*|"[^"]*"|[\[\]"]|[^\s\[\]"]+')
_ENTITY = re.compile(r"&(#[0-9]{1,7}|#x[0-9A-Fa-f]{1,6}|[A-Za-z]+);")
_DEPTH_LIMIT = 200


def read_gml(text: TextFile, settings: LoadSettings) -> EdgeFile:
    records = Records(text.name, "gml", settings, directed=False, weight_names=("weight", "value"))
    lists: list[tuple[str, int, dict[str, str]]] = [("", 1, {})]
    key = None
    graphs = line = 0
    for line, token in _tokens(text):
        if token == '"':
            raise InputError(f"{records.place(line)}: a quote is opened and never closed")
        if key is None and token == "]" and len(lists) > 1:
            _close(records, *lists.pop(), [name for name, _, _ in lists[1:]])
        elif key is None and (token[0].isalpha() or token[0] == "_"):
            key = token.lower()
        elif key is None or token == "]":
            raise InputError(f"{records.place(line)}: {show(token)} stands where it cannot")
        elif token == "[":
            graphs += key == "graph" and len(lists) == 1
            if graphs > 1:
                raise InputError(
                    f"{records.place(line)}: a second graph starts; give one graph a file"
                )
            if len(lists) > _DEPTH_LIMIT:
                raise InputError(
                    f"{records.place(line)}: nested deeper than the limit of {_DEPTH_LIMIT}"
                )
            lists.append((key, line, {}))
            key = None
        else:
            lists[-1][2][key] = _ENTITY.sub(lambda found: html.unescape(found[0]), token.strip('"'))
            key = None
    if key is not None or len(lists) > 1 or not graphs:
        raise InputError(
            f"{records.place(line)}: ends before its graph does, so it may be truncated"
        )
    return records.finish()


def _close(
    records: Records, name: str, line: int, values: dict[str, str], above: list[str]
) -> None:
    if name == "graph" and not above:
        records.directed = values.get("directed", "0") != "0"
    if above != ["graph"]:
        return
    for needed in {"node": ["id"], "edge": ["source", "target"]}.get(name, []):
        if needed not in values:
            raise InputError(f"{records.place(line)}: the {name} has no {needed}")
    if name == "node":
        records.add_vertex(values["id"], values, line)
    elif name == "edge":
        records.add_edge(values["source"], values["target"], values, line)


def _tokens(text: TextFile) -> Iterator[tuple[int, str]]:
    line = 1
    for block in text.blocks(quoted=True):
        for token in _TOKEN.findall(block.data.decode()):
            if token[0] not in "\n#":
                yield line, token
            line += token.count("\n")
