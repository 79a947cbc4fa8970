"""Notes, warnings and progress from a running stage."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from datetime import timedelta

Advance = Callable[[float], None]

# An estimate needs this much time and this share of the work behind it, at an even pace.
_MIN_SECONDS, _MIN_SHARE, _MAX_PACE_RATIO = 3, 0.02, 1.5


class Listener:
    """Receives notes, warnings and progress. This base class ignores them."""

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    @contextmanager
    def running(self, stage: str) -> Iterator[None]:
        """Held around a whole stage, so that its time shows even if it reports no progress."""
        yield

    @contextmanager
    def progress(
        self, label: str, total: float, done: float = 0, *, may_end_early: bool = False
    ) -> Iterator[Advance]:
        """Long work, of which `done` was finished earlier. Call the result with each amount."""
        yield lambda _: None


class Meter:
    """How far some work has come. With a `total` of 0, only its time is known."""

    def __init__(
        self,
        label: str,
        total: float = 0,
        done: float = 0,
        may_end_early: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.label, self.total, self.done = label, total, done
        self._may_end_early, self._clock, self._started = may_end_early, clock, clock()
        # Times and amounts done. They start at the first advance, which leaves start-up out.
        self._samples: deque[tuple[float, float]] = deque(maxlen=10_000)

    def advance(self, amount: float) -> None:
        self.done += amount
        now = self._clock()
        if amount and (not self._samples or now - self._samples[-1][0] > 0.2):
            self._samples.append((now, self.done))

    @property
    def seconds_left(self) -> float | None:
        """None unless the pace has been even enough to go by."""
        # Only the later half counts, because the first pieces are often the slowest.
        samples, now = list(self._samples)[len(self._samples) // 2 :], self._clock()
        if self._may_end_early or len(samples) < 3:
            return None
        (start, first), (middle, half) = samples[0], samples[len(samples) // 2]
        done = self.done
        if now - start < _MIN_SECONDS or done - first < _MIN_SHARE * (self.total - done):
            return None
        slower, faster = sorted([(half - first) / (middle - start), (done - half) / (now - middle)])
        if faster > _MAX_PACE_RATIO * slower or slower <= 0:
            return None
        return max(self.total - done, 0) * (now - start) / (done - first)

    def status(self) -> str:
        """For example `40%, 0:00:12 so far, about 0:00:18 left`."""
        words = [f"{_as_time(self._clock() - self._started)} so far"]
        if self.total:
            words.insert(0, f"{min(self.done / self.total, 1):.0%}")
        if (left := self.seconds_left) is not None:
            words.append(f"about {_as_time(left)} left")
        return ", ".join(words)


class TickingListener(Listener):
    """Shows the innermost running work from its own thread, since a kernel blocks the main one."""

    def __init__(self) -> None:
        self._meters: list[Meter] = []

    def show(self, ticks: Iterator[Meter]) -> None:
        """Draw each tick. They come once a second, and end with the outermost work."""
        raise NotImplementedError

    @contextmanager
    def running(self, stage: str) -> Iterator[None]:
        with self._metered(Meter(stage)):
            yield

    @contextmanager
    def progress(
        self, label: str, total: float, done: float = 0, *, may_end_early: bool = False
    ) -> Iterator[Advance]:
        with self._metered(meter := Meter(label, total, done, may_end_early)):
            yield meter.advance

    @contextmanager
    def _metered(self, meter: Meter) -> Iterator[None]:
        ended, ticker = threading.Event(), None

        def ticks() -> Iterator[Meter]:
            while not ended.wait(1):
                yield from self._meters[-1:]

        if not self._meters:
            ticker = threading.Thread(
                target=copy_context().run, args=[self.show, ticks()], daemon=True
            )
            ticker.start()
        self._meters.append(meter)
        try:
            yield
        finally:
            self._meters.remove(meter)
            ended.set()
            if ticker:
                ticker.join(timeout=1)


def _as_time(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
