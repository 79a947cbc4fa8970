"""Where load keeps parsed input files, and which of them each load uses, for `gc` to spare."""

from collections.abc import Iterable
from contextlib import suppress

from graphmill.storage.files import Location
from graphmill.storage.outputs import Draft

# Entries are stored as the outputs of a stage of this name would be.
PARSED = "parsed"
_USED = "parsed.json"


def record_use(draft: Draft, keys: Iterable[str]) -> None:
    """Call before looking at the entries: `gc` unpublishes first and reads these lists second."""
    (draft.folder / _USED).write_json(list(keys))


def used_by(attempt: Location) -> list[str]:
    """The keys of the entries that a load uses, whether it has ended or not."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return list((attempt / _USED).read_json())
    return []
