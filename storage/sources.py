"""Files from outside the store, identified by their content."""

import time
from contextlib import suppress
from dataclasses import dataclass

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location, digest, stamp
from graphmill.storage.store import Store

# A file changed this recently could change again within one tick of its file system's clock.
_SETTLING_SECONDS = 2


@dataclass(frozen=True)
class Source:
    """An input file. `url` is the user's name for it, and `file` is where to read it."""

    url: str
    file: Location
    size: int | None
    checksum: str


def identify(url: str, store: Store) -> Source:
    """Hash a file, unless the store remembers its checksum under the same size and times."""
    file = Location.of(url)
    memo = store.root / "sources" / f"{digest(file.url)[:32]}.json"
    try:
        info = file.info()
        mark = stamp(info)
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            if mark and (known := memo.read_json())["stamp"] == mark:
                return Source(url, file, info["size"], known["sha256"])
        settled = not file.is_local or time.time() - info["mtime"] > _SETTLING_SECONDS
        checksum = file.checksum()
    except FileNotFoundError:
        raise InputError(f"{url}: no such file") from None
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{url}: {error.strerror or error}") from None
    if mark and settled:
        memo.write_json({"url": file.url, "stamp": mark, "sha256": checksum})
    return Source(url, file, info["size"], checksum)


def copy_into(store: Store, source: Source) -> Source:
    """The same file inside the store, for workers that cannot reach the original."""
    copy = store.root / "inputs" / source.checksum[:32] / source.file.name
    if not copy.exists():
        copy.replace_with(source.file)
    return Source(source.url, copy, source.size, source.checksum)
