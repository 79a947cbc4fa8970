"""GraphML, streamed through expat so that a fault has a line and no entity is ever expanded."""

from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.formats.attributed import Records
from graphmill.storage.readers.input_file import InputFile
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.text.file import LINE_LIMIT

_DEPTH_LIMIT = 200
# Expat parses an unfinished element again with each chunk, so chunks must be large.
_CHUNK_BYTES = 2 << 20


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    line: int
    data: dict[str, str] = field(default_factory=dict)
    text: list[str] = field(default_factory=list)


class _Reader:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.open: list[_Element] = []
        self.keys: dict[str, str] = {}
        self.defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self.graphs = 0
        self.edge_default = False
        self.directions: set[bool] = set()
        self.last_tag_at = 0
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self.start
        self.parser.EndElementHandler = self.end
        self.parser.CharacterDataHandler = lambda text: self.open[-1].text.append(text)
        self.parser.EntityDeclHandler = lambda *_: self.refuse("XML entities are not allowed")

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self.records.place(self.parser.CurrentLineNumber)}: {cause}")

    def start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        self.last_tag_at = self.parser.CurrentByteIndex
        if not self.open and tag != "graphml":
            self.refuse(f"the document is <{tag}>, not <graphml>")
        if len(self.open) > _DEPTH_LIMIT:
            self.refuse(f"elements are nested deeper than the limit of {_DEPTH_LIMIT}")
        if self.open and self.open[-1].tag in ("data", "foreign"):
            tag = "foreign"
        elif tag == "hyperedge":
            self.refuse("hyperedges are not supported")
        elif tag == "graph" and len(self.open) == 1:
            self.graphs += 1
            if self.graphs > 1:
                self.refuse("a second graph starts; give one graph a file")
            self.edge_default = attributes.get("edgedefault") == "directed"
        for needed in {"node": ["id"], "key": ["id"], "edge": ["source", "target"]}.get(tag, []):
            if needed not in attributes:
                self.refuse(f"<{tag}> has no {needed}")
        self.open.append(_Element(tag, attributes, self.parser.CurrentLineNumber))

    def end(self, _name: str) -> None:
        element = self.open.pop()
        tag, attributes = element.tag, element.attributes
        if self.open:
            self.open[-1].text.clear()
        if tag == "default":
            self.open[-1].data["default"] = "".join(element.text).strip()
        elif tag == "data" and (text := "".join(element.text).strip()):
            key = attributes.get("key", "")
            self.open[-1].data[self.keys.get(key, key.lower())] = text
        elif tag == "key":
            name = self.keys[attributes["id"]] = attributes.get(
                "attr.name", attributes["id"]
            ).lower()
            for kind, defaults in self.defaults.items():
                if "default" in element.data and attributes.get("for", "all") in (kind, "all"):
                    defaults[name] = element.data["default"]
        elif tag == "node":
            self.records.add_vertex(
                attributes["id"], self.defaults[tag] | element.data, element.line
            )
        elif tag == "edge":
            stated = attributes.get("directed")
            self.directions.add(self.edge_default if stated is None else stated in ("true", "1"))
            if len(self.directions) > 1 and self.records.settings.directed is None:
                self.refuse(
                    "directed and undirected edges are mixed: give --directed or --undirected"
                )
            data = self.defaults[tag] | element.data
            self.records.add_edge(attributes["source"], attributes["target"], data, element.line)


def read_graphml(source: InputFile, settings: LoadSettings) -> EdgeFile:
    records = Records(source.name, "graphml", settings)
    reader = _Reader(records)
    try:
        with source.open() as file:
            fed = 0
            while chunk := file.read(_CHUNK_BYTES):
                reader.parser.Parse(chunk)
                fed += len(chunk)
                if fed - reader.last_tag_at > LINE_LIMIT:
                    reader.refuse("an element is longer than the limit of 16 MiB")
        reader.parser.Parse(b"", True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        reader.refuse(f"the XML is truncated or malformed ({cause})")
    records.directed = any(reader.directions or [reader.edge_default])
    return records.finish()
