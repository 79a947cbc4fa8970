import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill import InputError

FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"]
HARMLESS = ["-5", "a=b", 'say "hi", twice', "two\nlines", "007"]


def test_no_cell_of_a_csv_is_a_formula(tmp_path):
    names = FORMULAS + HARMLESS
    edges = pa.table({"src": names, "dst": names[1:] + names[:1]})
    options = {"store": tmp_path / "store", "output": tmp_path, "csv": True, "quiet": True}
    graphmill.mine(edges, patterns=["wedge"], per_vertex=True, list=True, **options)

    def rows(name):
        with open(tmp_path / f"{name}.csv", newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    expected = {"'" + name: "3" for name in FORMULAS} | dict.fromkeys(HARMLESS, "3")
    assert {row["id"]: row["wedge"] for row in rows("per_vertex")} == expected
    assert {name for row in rows("matches") for name in json.loads(row["vertices"])} == set(names)
    assert set(pq.read_table(tmp_path / "per_vertex.parquet")["id"].to_pylist()) == set(names)


def test_an_export_that_cannot_finish_replaces_nothing(tmp_path):
    options = {"store": tmp_path / "store", "output": tmp_path / "out", "quiet": True}
    graphmill.traverse(pa.table({"src": [1], "dst": [2]}), **options)
    before = (tmp_path / "out" / "values.parquet").read_bytes()
    (tmp_path / "out" / "values.csv").mkdir()
    with pytest.raises(InputError, match=r"values\.csv is a folder"):
        graphmill.traverse(pa.table({"src": [3], "dst": [4]}), csv=True, **options)
    assert (tmp_path / "out" / "values.parquet").read_bytes() == before


def test_a_table_that_only_an_earlier_run_wrote_is_pointed_out(tmp_path, capsys):
    edges, options = pa.table({"src": [1], "dst": [2]}), {"store": tmp_path, "output": tmp_path}
    graphmill.traverse(edges, csv=True, **options)
    assert "earlier run" not in capsys.readouterr().err
    graphmill.traverse(edges, **options)
    assert "earlier run, not this one: values.csv" in capsys.readouterr().err
