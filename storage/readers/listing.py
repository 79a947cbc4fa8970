"""Which files a GRAPH names. Every cached command asks this, so it imports nothing heavy."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.storage.faults import ReadInterrupted, reading
from graphmill.storage.files import Location
from graphmill.storage.readers import manifests
from graphmill.storage.readers.table_formats import (
    current_version,
    refuse_table_parts,
    table_format,
)

DECLARED = "declared.parquet"
QUERY_RESULT = "query-result.parquet"

_OGB_MARKS = ("num-node-list", "num-edge-list", "num-node-dict")
_ARCHIVE = re.compile(r"\.(gz|gzip|bz2|zst|zstd|zip)$", re.IGNORECASE)
# Hidden files, job markers, notes, and what KONECT and Graphalytics ship beside their edges.
_NOT_DATA = re.compile(
    r"[._]|~\$|(readme|licen[cs]e)(\.|$)|(meta|ent)\.|.*\.(md|crc|properties|ya?ml)$", re.IGNORECASE
)


@dataclass(frozen=True)
class GraphFiles:
    """`companions` maps an edge file to those beside it that declare its vertices or direction.
    `left_out` are parts that their manifest does not name."""

    edges: tuple[str, ...]
    nodes: tuple[str, ...] = ()
    companions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()


def list_graph(graph: str | None, nodes: str | None = None) -> GraphFiles:
    """The edge files in reading order, and the node table's. `nodes` beats a folder's own table."""
    if not graph:
        raise InputError("no graph is given: name a file, or set load.graph in the config")
    place = _Place(graph)
    files = place.files()
    own_nodes: list[str] = []
    companions: dict[str, tuple[str, ...]] = {}
    if ogb := _ogb_files(place, files):
        files, own_nodes, companions = [*ogb.edges], [*ogb.nodes], ogb.companions
    elif place.is_folder():
        own_nodes = [file for file in files if stem(place.entry(file)) == "nodes"]
        named = [file for file in files if stem(place.entry(file)) == "edges"]
        if named and (own_nodes or place.entry(named[0]) == "edges.parquet"):
            companions[named[0]] = tuple(file for file in files if place.entry(file) == DECLARED)
            files = named
        files = _without(files, own_nodes)
    beside = list_nodes(nodes) if nodes else GraphFiles((), tuple(own_nodes))
    node_files = beside.nodes
    if len(files) > 1:
        files = _without(files, node_files)
    if len(files) == 1 and extension(files[0]) == "v":
        files = [_sibling(files[0], "e") or files[0]]
    for file in files:
        if extension(file) == "e":
            companions[file] = tuple(
                filter(None, [_sibling(file, "v"), _sibling(file, "properties")])
            )
    files = _without(files, [file for group in companions.values() for file in group])
    if not files:
        raise InputError(f"{graph}: holds no edge file")
    if files[1:] and (table := next(filter(table_format, files), None)):
        raise InputError(
            f"{graph}: holds the {str(table_format(table)).title()} table "
            f"{Location(table).parent.parent} among other data; name the table alone"
        )
    return GraphFiles(tuple(files), node_files, companions, (*place.left_out, *beside.left_out))


def list_nodes(nodes: str) -> GraphFiles:
    """The files of a node table that is named by itself."""
    place = _Place(nodes)
    files = place.files()
    ogb = _ogb_files(place, files)
    return GraphFiles((), ogb.nodes if ogb else tuple(files), left_out=tuple(place.left_out))


def _ogb_files(place: "_Place", files: list[str]) -> GraphFiles | None:
    """The files of the Open Graph Benchmark's `raw` folder, if this is one or holds one."""
    markers = [file for file in files if stem(file) in _OGB_MARKS]
    if not markers or not files[1:]:
        return None
    raw = Location(min(markers, key=len)).parent
    named = {stem(file): file for file in files if Location(file).parent == raw}
    if not {"edge", "num-edge-list", "num-node-list"} <= named.keys():
        raise InputError(
            f"{place.given}: is an OGB folder that lacks edge.csv.gz or one of its counts, so it "
            "is incomplete, or in a layout other than that of one plain graph"
        )
    nodes = [named[name] for name in ("node-feat", "node-label") if name in named]
    schemes = (raw.parent / "split").children() if raw.name == "raw" else []
    if len(schemes) == 1:
        folder = raw.parent / "split" / schemes[0]
        nodes += [(folder / name).url for name in folder.children() if extension(name) == "csv"]
    edges, counts = named["edge"], (named["num-node-list"], named["num-edge-list"])
    return GraphFiles((edges,), (counts[0], *nodes) if nodes else (), {edges: counts})


def extension(path: str) -> str:
    """The extension in lower case, behind any of compression."""
    name = path.partition("?")[0] if is_web(path) else path
    return posixpath.splitext(_ARCHIVE.sub("", name))[1][1:].lower()


class _Place:
    """A file, a folder or a glob, on this machine or behind a URL."""

    def __init__(self, given: str) -> None:
        self.given = given
        self.left_out: list[str] = []
        self.remote: Any = None
        self.root = os.path.abspath(os.path.expanduser(given.removeprefix("file://")))
        if "://" in given and not given.startswith("file://"):
            location = Location.of(given)
            self.remote, self.root = location.filesystem, location.url

    def is_folder(self) -> bool:
        if self.remote is None:
            return os.path.isdir(self.root)
        return not is_web(self.root) and bool(self.remote.isdir(self.root))

    def exists(self) -> bool:
        return bool(self.remote.exists(self.root) if self.remote else os.path.exists(self.root))

    def entry(self, file: str) -> str:
        """The name, directly in this folder, that is or holds the file."""
        return file[len(self.root) :].lstrip("/").partition("/")[0]

    def files(self) -> list[str]:
        try:
            with reading(self.given):
                found = self._without_leftovers(self._find())
        except (InputError, ReadInterrupted):
            raise
        except Exception as error:  # Each file system has errors of its own.
            raise InputError(f"{self.given}: cannot be listed: {error}") from error
        if not found:
            raise InputError(f"{self.given}: no data file is there")
        return sorted(set(found), key=_natural)

    def _without_leftovers(self, found: list[str]) -> list[str]:
        if found == [self.root]:
            is_manifest = manifests.is_manifest_name(self.root) and not is_web(self.root)
            parts = manifests.named_parts(self.root) if is_manifest else None
            return found if parts is None else parts
        refuse_table_parts(self.given, found)
        data, self.left_out = manifests.sort_out(found)
        return data

    def _find(self) -> list[str]:
        if self.is_folder():
            return self._walk()
        if is_web(self.root) or self.exists():
            if self.remote is None and not os.path.isfile(self.root):
                raise InputError(f"{self.given}: is a pipe or a device; save it as a file")
            return [self.root]
        if glob.has_magic(self.root):
            return [file for match in self._matches() for file in _Place(match)._find()]
        raise InputError(f"{self.given}: no such file or folder")

    def _matches(self) -> list[str]:
        if self.remote is None:
            found = glob.glob(self.root, recursive=True)
        else:
            found = [self.remote.unstrip_protocol(path) for path in self.remote.glob(self.root)]
        return [path for path in found if not posixpath.basename(path).startswith(("_", "."))]

    def _walk(self) -> list[str]:
        walk = self.remote.walk(self.root) if self.remote else os.walk(self.root, followlinks=True)
        found = []
        for folder, folders, names in walk:
            base = self.remote.unstrip_protocol(folder) if self.remote else folder
            if version := current_version(Location(base), folders):
                folders.clear()
                found.append(version)
                continue
            folders[:] = [name for name in folders if not name.startswith((".", "_"))]
            found += [
                posixpath.join(base, name)
                for name in filter(None, names)
                if not _NOT_DATA.match(name) or manifests.WRITE_MARKER.fullmatch(name)
            ]
        return found


def _sibling(path: str, wanted: str) -> str | None:
    bare = _ARCHIVE.sub("", path)
    name = f"{posixpath.splitext(bare)[0]}.{wanted}"
    return next((p for p in (name + path[len(bare) :], name) if _Place(p).exists()), None)


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def stem(path: str) -> str:
    """The file's name in lower case, without its extensions."""
    return posixpath.splitext(_ARCHIVE.sub("", posixpath.basename(path)))[0].lower()


def _without(files: list[str], others: Iterable[str]) -> list[str]:
    left_out = set(others)
    return [file for file in files if file not in left_out]


def _natural(path: str) -> tuple[list[int | str], str]:
    """Order in which part-2 comes before part-10."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path
