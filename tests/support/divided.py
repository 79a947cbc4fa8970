"""Comparing a stage's divided path with its whole one."""

from dataclasses import asdict

import pytest

from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import findings_of

TINY = {"working_memory": "4KB"}
# These say how the work was done, not what it found.
_OF_THE_PATH = ("algorithms", "blocking", "chunks", "chunks_reused")


class Notes(Listener):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"


def write_graph(folder, twin):
    rows = "".join(f"{a} {b} {w}\n" for a, b, w in twin.edges(data="weight", default=1))
    (folder / "edges.txt").write_text(rows)
    return folder / "edges.txt"


def assert_same_results(whole, divided, *tables):
    """Exactly, but for floats, whose sums are taken in another order."""
    assert whole.output.folder != divided.output.folder
    for table in tables:
        assert divided.output.read(table).schema == whole.output.read(table).schema
    assert _results(divided, tables) == _approximately(_results(whole, tables))


def _results(result, tables):
    return {
        "tables": [result.output.read(table).to_pydict() for table in tables],
        "metrics": {k: v for k, v in result.metrics.items() if k not in _OF_THE_PATH},
        "findings": [asdict(finding) for finding in findings_of(result.output)],
        "warnings": list(result.warnings),
    }


def _approximately(value):
    if isinstance(value, dict):
        return {key: _approximately(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_approximately, value))
    return pytest.approx(value, rel=1e-6, abs=1e-14) if isinstance(value, float) else value
