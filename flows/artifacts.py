"""What a stage shows in Prefect's UI: logs, progress, tables and plots."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from graphmill.storage.faults import cause
from graphmill.tasks.runtime.findings import Finding, Table, numeric_columns, text_rows
from graphmill.tasks.runtime.progress import Advance, Listener, Meter, TickingListener
from graphmill.tasks.runtime.results import StageResult, findings_of
from graphmill.tasks.stages.report import FIGURES_FILE

_PROGRESS_SECONDS = 4


class PrefectListener(TickingListener):
    """Speaks to the current task run, and to one more listener beside it."""

    def __init__(self, other: Listener, worded: Callable[[str], str] = str) -> None:
        """`worded` rewrites a message for the UI."""
        super().__init__()
        self._other, self.worded = other, worded
        self._logger = get_run_logger()

    def note(self, message: str) -> None:
        self._logger.info("%s", self.worded(message))
        self._other.note(message)

    def warn(self, message: str) -> None:
        self._logger.warning("%s", self.worded(message))
        self._other.warn(message)

    @contextmanager
    def running(self, stage: str) -> Iterator[None]:
        with super().running(stage), self._other.running(stage):
            yield

    @contextmanager
    def progress(
        self, label: str, total: float, done: float = 0, *, may_end_early: bool = False
    ) -> Iterator[Advance]:
        with (
            super().progress(label, total, done, may_end_early=may_end_early) as ours,
            self._other.progress(label, total, done, may_end_early=may_end_early) as theirs,
        ):

            def advance(amount: float) -> None:
                ours(amount)
                theirs(amount)

            yield advance

    def show(self, ticks: Iterator[Meter]) -> None:
        """One bar a stage. A server that misses an update is no reason to stop."""
        bar: UUID | None = None
        for count, meter in enumerate(ticks, 1):
            if count % _PROGRESS_SECONDS == 0:
                percent = min(100, 100 * meter.done / meter.total) if meter.total else 0
                text = escaped(f"{meter.label}: {meter.status()}")
                with suppress(Exception):
                    if bar is None:
                        bar = create_progress_artifact(percent, description=text)  # type: ignore[assignment]
                    else:
                        update_progress_artifact(bar, percent, text)
        if bar is not None:
            with suppress(Exception):
                update_progress_artifact(bar, 100, "Ended")


@contextmanager
def best_effort(name: str, listener: Listener) -> Iterator[None]:
    """The results are safe in the store, so failing to show them fails nothing."""
    try:
        yield
    except Exception as error:
        problem = cause(error).partition("\n")[0]
        listener.warn(f"{name}: its results could not be shown in Prefect's UI ({problem})")


def publish(name: str, result: StageResult, worded: Callable[[str], str]) -> None:
    """Show a stage's tables and where its files are. The report brings every stage's plots."""
    blocks = [f"Reused: nothing that {result.stage} reads has changed."] if result.cached else []
    paths = result.outputs
    if result.stage == "report":
        paths = {"report": result.metrics["report"], **paths}
    blocks += [f"**Warning:** {escaped(worded(warning))}" for warning in result.warnings]
    files = Table("Files", ["name", "path"], list(paths.items()))
    blocks += _tables([*findings_of(result.output), files])
    if result.stage == "report":
        for figure in (result.output.folder / FIGURES_FILE).read_json():
            title, note = escaped(figure["title"]), escaped(figure["note"])
            blocks += [f"### {title}", f"![{title}]({figure['image']})", note]
    _create(name, blocks)


def publish_findings(name: str, findings: Sequence[Finding]) -> None:
    _create(name, _tables(findings))


def escaped(text: str) -> str:
    """Users' text as Markdown that shows just that text."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", re.sub(r"[\r\n]+", " ", text))


def _create(name: str, blocks: list[str]) -> None:
    key = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    create_markdown_artifact("\n\n".join(blocks), key=key, description=escaped(name))


def _tables(findings: Iterable[Finding]) -> list[str]:
    blocks = []
    for table in findings:
        if isinstance(table, Table):
            rule = ["--:" if numeric else ":--" for numeric in numeric_columns(table)]
            cells = [list(map(escaped, row)) for row in (table.columns, *text_rows(table))]
            lines = [f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:])]
            blocks += [f"### {escaped(table.title)}", "\n".join(lines), escaped(table.note)]
    return blocks
