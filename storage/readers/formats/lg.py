"""The .lg format of gSpan and GraMi: `v ID LABEL` and `e SRC DST [LABEL]`."""

import re
from itertools import islice

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.formats.attributed import Records
from graphmill.storage.readers.formats.preamble import statements
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.text.file import TextFile
from graphmill.storage.readers.values import show


def resembles_lg(text: TextFile, by_name: bool) -> bool:
    lines = [line for _, line in islice(statements(text, "#"), 50)]
    tagged = [line for line in lines if re.match(r"[tve]\s", line)]
    vertices = [
        line for line in tagged if re.match(r"v\s+\S+" if by_name else r"v\s+\S+\s+\S", line)
    ]
    if not vertices or lines[0][0] not in "tv":
        return False
    return by_name or lines[0].startswith("t #") or len(tagged) == len(lines) > 2


def read_lg(text: TextFile, settings: LoadSettings) -> EdgeFile:
    records = Records(text.name, "lg", settings)
    lines = (line for block in text.blocks() for line in block.data.decode().split("\n")[:-1])
    started = ended = False
    for number, line in enumerate(lines, 1):
        tag, *cells = line.split() or ["#"]
        if tag == "t" or (tag == "#" and cells[:1] == ["t"]):
            ended = started
        elif tag.startswith("#"):
            continue
        elif ended:
            raise InputError(
                f"{records.place(number)}: a second graph starts; give one graph a file"
            )
        elif tag == "v" and cells:
            records.add_vertex(cells[0], {"label": cells[1]} if cells[1:] else {}, number)
            started = True
        elif tag == "e" and len(cells) in (2, 3):
            records.add_edge(cells[0], cells[1], {"label": cells[2]} if cells[2:] else {}, number)
        else:
            raise InputError(
                f"{records.place(number)}: expected 'v ID LABEL' or 'e SRC DST', found {show(line)}"
            )
    return records.finish()
