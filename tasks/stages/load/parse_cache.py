"""The parse cache: each input file's chunks, kept in the store under the file's checksum.

An entry holds every row of its file, so that it serves any window. It is an output like a stage's:
written to a folder of its own, published by its manifest, and checked before it is reused.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.files import digest
from graphmill.storage.outputs import Draft, Output
from graphmill.storage.parse_cache import PARSED, record_use
from graphmill.storage.readers.listing import extension
from graphmill.storage.readers.model import EdgeFile, in_order
from graphmill.storage.readers.partitions import hive_keys
from graphmill.storage.sources import Source, require_unchanged
from graphmill.storage.store import DamagedOutput
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.stages.load import STAGE
from graphmill.tasks.stages.load.chunks import CHUNK_SUFFIX, ReadTask
from graphmill.tasks.stages.load.listing import companions_role

OpenFiles = Callable[[LoadSettings, Sequence[int]], list[EdgeFile]]

# These readers have done all their work before their pieces are read.
_READ_WHOLE_ON_OPENING = ("graphml", "gml", "lg", "pajek", "npz", "xlsx")
# The settings that apply only after parsing, or only to the node table.
_NOT_FOR_PARSING = {
    "since",
    "until",
    "partition_key",
    "duplicates",
    "query",
    "nodes_query",
    "nodes_sheet",
    "id_column",
    "label_column",
    "default_label",
    "features",
    "missing_features",
}
# In bytes of `EdgeFile.memory`: a few million rows.
MOST_EXTRA_BYTES = 256 << 20


class ParseCache:
    """One load's use of the cache. New entries are published when the block ends without error."""

    def __init__(
        self,
        context: Context,
        files: Sequence[EdgeFile],
        open_files: OpenFiles,
        threads: int,
    ) -> None:
        """`files` were opened with the window, and `open_files` opens some of them again."""
        self._context, self._files, self._threads = context, files, threads
        self._keys = {
            at: digest(self._recipe(at))[:32]
            for at, file in enumerate(files)
            if file.pieces and file.format not in _READ_WHOLE_ON_OPENING
        }
        record_use(context.draft, self._keys.values())
        self._hits = {} if context.forced else self._find_entries()
        self._unwindowed = self._open_unwindowed(open_files)
        self._drafts = {at: context.store.draft(PARSED, self._keys[at]) for at in self._unwindowed}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None:
                self._publish()
        finally:
            self.clear_drafts()

    @property
    def parsed_files(self) -> int:
        """Files without an entry, except those that the window rules out unread."""
        return sum(
            bool(file.pieces or file.declared) and at not in self._hits
            for at, file in enumerate(self._files)
        )

    def tasks(self, at: int) -> list[ReadTask]:
        """How to read a file: from its entry, into a new one, or past the cache."""
        if entry := self._hits.get(at):
            names = (name for name in entry.manifest["files"] if name.endswith(CHUNK_SUFFIX))
            return [ReadTask(entry.folder / name) for name in sorted(names)]
        if draft := self._drafts.get(at):
            pieces = enumerate(self._unwindowed[at].pieces)
            return [ReadTask(piece, draft.folder / f"{number:06d}") for number, piece in pieces]
        return [ReadTask(piece) for piece in self._files[at].pieces]

    def bypass(self, at: int) -> None:
        """Give up the file's new entry, so that only its rows in the window are parsed."""
        self._drafts.pop(at).folder.remove()

    def clear_drafts(self) -> None:
        """Remove what was written to the new entries."""
        for draft in self._drafts.values():
            with suppress(OSError):
                draft.folder.remove()

    def _publish(self) -> None:
        """Raises `SourceChanged` unless what was parsed is what the keys' checksums describe."""

        def check(at: int) -> None:
            for source in self._sources(at):
                require_unchanged(source)

        def publish(at: int) -> None:
            self._context.store.publish(drafts[at], {"recipe": self._recipe(at)})

        list(in_order(check, self._drafts, self._threads))
        drafts: dict[int, Draft]
        drafts, self._drafts = self._drafts, {}
        list(in_order(publish, drafts, self._threads))

    def _sources(self, at: int) -> list[Source]:
        sources = self._context.sources
        return [sources["edges"][at], *sources.get(companions_role(at), ())]

    def _recipe(self, at: int) -> dict[str, Any]:
        """Everything that decides a file's chunks. Its hash is the entry's key."""
        (source, *companions), settings = self._sources(at), self._context.settings.load
        return {
            "version": STAGE.version,
            "settings": {
                name: value
                for name, value in settings.identity().items()
                if name not in _NOT_FOR_PARSING
            },
            "sources": [
                [source.checksum, extension(source.url), hive_keys(source.url)],
                *([companion.checksum, companion.file.name] for companion in companions),
            ],
            "layout": _layout(self._files[at]),
        }

    def _find_entries(self) -> dict[int, Output]:
        def find(key: str) -> Output | DamagedOutput | None:
            try:
                return self._context.store.find(PARSED, key)
            except DamagedOutput as damage:
                return damage

        entries = {}
        results = in_order(find, self._keys.values(), self._threads)
        for at, found in zip(self._keys, results, strict=True):
            if isinstance(found, DamagedOutput):
                self._context.listener.warn(
                    f"the parsed copy of {self._files[at].name} is damaged, and will be rebuilt: "
                    f"{found}"
                )
            elif found is not None:
                entries[at] = found
        return entries

    def _open_unwindowed(self, open_files: OpenFiles) -> dict[int, EdgeFile]:
        """The files that get a new entry, opened so as to give all their rows."""
        settings, files = self._context.settings.load, self._files
        missing = [at for at in self._keys if at not in self._hits]
        if not (missing and settings.window):
            return {at: files[at] for at in missing}
        # A file takes its columns from the first with a header, or from a file that is only one.
        named = [at for at, file in enumerate(files) if file.header]
        headers = [at for at, f in enumerate(files) if f.format == "edgelist" and not f.pieces]
        chosen = sorted({*missing, *named[:1], *headers})
        try:
            opened = open_files(settings.model_copy(update={"since": None, "until": None}), chosen)
        except InputError:
            return {}
        whole = dict(zip(chosen, opened, strict=True))
        return {at: whole[at] for at in missing if _can_stand_in(whole[at], files[at])}


def _can_stand_in(whole: EdgeFile, windowed: EdgeFile) -> bool:
    """One month of a file of years is read sooner by its statistics than it is cached."""
    extra, allowed = whole.memory - windowed.memory, max(windowed.memory, MOST_EXTRA_BYTES)
    return extra <= allowed and _layout(whole) == _layout(windowed)


def _layout(file: EdgeFile) -> list[Any]:
    """Columns are matched across files, so this may depend on the file's neighbours."""
    return [file.format, file.columns, file.header, file.weighted, file.bipartite, file.null_ends]
