"""How a running stage speaks to whoever started it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]


class Listener:
    """Hears notes, warnings and progress. This one ignores them."""

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    @contextmanager
    def progress(self, label: str, total: float, done: float = 0) -> Iterator[Advance]:
        """Long work, of which `done` was finished earlier. Call the result with each amount."""
        yield lambda _: None
