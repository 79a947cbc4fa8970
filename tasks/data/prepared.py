"""What stages work out from a loaded graph, such as its CSR: made once, and then mapped.

The files lie in `arrays/` beside load's output. They are no part of it, and may be deleted.
Straight after a load, its edges are taken from memory. If that stage is also the command's last,
what it makes from them is written only for its workers, so the command does not wait for that.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphmill.storage.files import Location, digest
from graphmill.storage.outputs import Output

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Arrays = Sequence[NDArray[Any]]

# Raise it when the meaning of any kept array changes.
_VERSION = 1
# A smaller graph is prepared in a few hundredths of a second.
LEAST_EDGES = 2_000_000
# The results need the disk more.
_MOST_OF_FREE_SPACE = 0.1


@dataclass
class Handover:
    """What one stage of a run leaves in memory for the next."""

    # The columns of the edges, by the folder that load wrote them to.
    edges: dict[Location, Mapping[str, NDArray[Any]]] = field(default_factory=dict)
    unsaved: dict[Path, Arrays] = field(default_factory=dict)
    is_first_stage: bool = False
    defers_saving: bool = False

    def begin_stage(self, *, may_defer: bool) -> None:
        """Only the stage straight after load gets its edges.

        A stage `may_defer` saving if no other follows it, and it writes to none of its arrays.
        """
        self.is_first_stage = bool(self.edges) and not self.is_first_stage
        self.defers_saving = self.is_first_stage and may_defer
        self.unsaved.clear()
        if not self.is_first_stage:
            self.edges.clear()


# The runner sets it while a stage's body runs. A worker has none.
HANDOVER: ContextVar[Handover | None] = ContextVar("graphmill_handover", default=None)


def kept_arrays(loaded: Output, name: str, build: Callable[[], Arrays]) -> Arrays:
    """Arrays that follow from the graph's edges alone, from an earlier call if there was one."""
    metrics, handover = loaded.metrics, HANDOVER.get()
    if not loaded.folder.is_local or metrics["edges"] < LEAST_EDGES:
        return build()
    from graphmill.storage.arrays import map_arrays

    source = digest([_VERSION, loaded.checksum("edges"), metrics["vertices"], metrics["directed"]])
    path = Path(loaded.folder.parent.path, "arrays", f"{name}-{source[:16]}")
    if arrays := (handover and handover.unsaved.get(path)) or map_arrays(path):
        return arrays
    arrays = build()
    if handover and handover.defers_saving:
        handover.unsaved[path] = arrays
    else:
        _save(path, arrays)
    return arrays


def share_with_workers() -> None:
    """Call this before workers ask for what this process has prepared."""
    handover = HANDOVER.get()
    while handover and handover.unsaved:
        _save(*handover.unsaved.popitem())


def _save(path: Path, arrays: Arrays) -> None:
    from graphmill.storage.arrays import save_arrays

    free = shutil.disk_usage(path.parent.parent).free
    if sum(array.nbytes for array in arrays) < _MOST_OF_FREE_SPACE * free:
        save_arrays(path, arrays)
