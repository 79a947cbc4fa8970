"""Files as warehouses, Spark and other graph tools write them, through the real command."""

import json
import re
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from graphmill.cli import graphmill

EXPORTS = Path(__file__).parent / "exports"
CASES = json.loads((EXPORTS / "cases.json").read_text())


def says(patterns, text):
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_export(monkeypatch, tmp_path, case):
    monkeypatch.chdir(EXPORTS)
    arguments = [*case["args"], "--store", str(tmp_path / "store"), "--json"]
    done = CliRunner().invoke(graphmill, arguments, catch_exceptions=False)
    # A file's own name must not pass for the cause.
    said = done.stderr.replace(f"{EXPORTS}/{case['args'][1]}", "")
    if "refused" in case:
        assert (done.exit_code, says(case["refused"], said)) == (2, True), said
        return
    assert done.exit_code in (0, 2), said
    assert says(case.get("said", []), said), said
    if "metrics" not in case or ("or_said" in case and says(case["or_said"], said)):
        return
    assert done.exit_code == 0, said
    summary = json.loads(done.stdout)
    assert {name: summary["metrics"][name] for name in case["metrics"]} == case["metrics"]
    if "splits" in case:
        splits = Counter(pq.read_table(summary["outputs"]["labels"])["split"].to_pylist())
        assert {name: splits[name] for name in case["splits"]} == case["splits"]
