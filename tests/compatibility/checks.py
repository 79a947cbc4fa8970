"""What must hold of a store of any release."""

from pathlib import Path

import pyarrow.parquet as pq

from graphmill.storage.parse_cache import PARSED
from graphmill.tasks.runtime.findings import Table, text_rows
from graphmill.tasks.runtime.results import StageResult, findings_of
from graphmill.tasks.runtime.settings import read_settings
from graphmill.tasks.stages.report import figures


def open_every_output(store):
    """Check every file, read every table and draw every finding. Gives the stages' names."""
    manifests = sorted(Path(store.root.url).glob("*/*/manifest.json"))
    outputs = [store.find(*file.parts[-3:-1]) for file in manifests]
    for output in (each for each in outputs if each.stage != PARSED):
        for name, path in StageResult(output, cached=True).summary()["outputs"].items():
            # Unlike Arrow's `equals`, this takes NaN for equal to NaN.
            assert output.read(name).to_pandas().equals(pq.read_table(path).to_pandas()), name
        for found in findings_of(output):
            assert text_rows(found) if isinstance(found, Table) else figures.image(found)
    return {output.stage for output in outputs}


def assert_settings_are_read(run):
    read = read_settings(None, run.settings).model_dump(mode="json")
    for section, values in run.settings.items():
        whole = isinstance(values, dict)
        assert read[section].items() >= values.items() if whole else read[section] == values
