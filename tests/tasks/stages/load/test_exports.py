"""Files as warehouses, Spark and other graph tools write them, through the real command."""

import json
import re
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from graphmill.cli import graphmill
from graphmill.configs.errors import InputError

EXPORTS = Path(__file__).parent / "exports"
CASES = json.loads((EXPORTS / "cases.json").read_text())


def says(patterns, text):
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_export(monkeypatch, tmp_path, case):
    monkeypatch.chdir(EXPORTS)
    done = CliRunner().invoke(graphmill, [*case["args"], "--store", f"{tmp_path}/store", "--json"])
    refused = isinstance(done.exception, InputError)
    assert refused or done.exit_code == 0, done.exception
    # A file's own name must not pass for the cause.
    said = f"{done.stderr}{done.exception or ''}".replace(f"{EXPORTS}/{case['args'][1]}", "")
    if "refused" in case:
        assert refused
        assert says(case["refused"], said), said
        return
    assert says(case.get("said", []), said), said
    if "metrics" not in case or ("or_said" in case and says(case["or_said"], said)):
        return
    assert not refused, said
    summary = json.loads(done.stdout)
    assert {name: summary["metrics"][name] for name in case["metrics"]} == case["metrics"]
    if "splits" in case:
        splits = Counter(pq.read_table(summary["outputs"]["labels"])["split"].to_pylist())
        assert {name: splits[name] for name in case["splits"]} == case["splits"]
