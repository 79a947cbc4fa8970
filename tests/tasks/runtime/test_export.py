import csv
import hashlib
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphmill
from graphmill import InputError
from graphmill.storage.files import Location
from graphmill.tasks.runtime.export import export
from graphmill.tasks.runtime.progress import Listener

PATH = pa.table({"src": ["a", "b"], "dst": ["b", "c"]})
NAMES = ["report.html", "vertices.parquet", "model.safetensors"]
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


def test_the_manifest_has_each_checksum_and_names_other_stages_files(tmp_path, capsys):
    out = tmp_path / "out"
    out.mkdir()
    for name in ("model.safetensors", "predictions.parquet", "notes.txt"):
        (out / name).write_text("of last week")
    graphmill.traverse(PATH, store=tmp_path / "store", output=out, csv=True)
    assert "not this one: model.safetensors, predictions.parquet\n" in capsys.readouterr().err
    assert json.loads((out / "manifest.json").read_text()) == {
        "run": None,
        "stale": ["model.safetensors", "predictions.parquet"],
        "files": {
            name: hashlib.sha256((out / name).read_bytes()).hexdigest()
            for name in ("values.parquet", "values.csv")
        },
    }


@pytest.mark.parametrize("renames", range(4))
def test_a_killed_export_never_passes_for_a_whole_one(tmp_path, renames):
    """The process dies before its first, second, third or last rename."""
    script = f"""if True:
        import os, sys
        from graphmill.storage.files import Location
        from graphmill.tasks.runtime.export import export
        from graphmill.tasks.runtime.progress import Listener

        def hook(event, _, seen=[]):
            if event == "os.rename" and (seen.append(0) or len(seen) > {renames}):
                os._exit(9)

        sys.addaudithook(hook)
        files = dict.fromkeys({NAMES}, lambda sink: sink.write(b"new"))
        export(files, Location.of("."), "", (), Listener())
    """
    old = dict.fromkeys(NAMES, lambda sink: sink.write(b"old"))
    export(old, Location.of(tmp_path), "monday", (), Listener())
    (tmp_path / ".mine.0123abcd").write_text("the user's own")
    assert subprocess.run([sys.executable, "-P", "-c", script], cwd=tmp_path).returncode == 9
    new = {name for name in NAMES if (tmp_path / name).read_text() == "new"}
    assert len(new) == renames
    assert ("report.html" in new) == (len(new) == len(NAMES))
    assert not (tmp_path / "manifest.json").exists()

    export(old, Location.of(tmp_path), "tuesday", (), Listener())
    assert {file.name for file in tmp_path.iterdir()} == {*NAMES, "manifest.json", ".mine.0123abcd"}


def test_a_users_own_manifest_is_kept(tmp_path, capsys):
    (tmp_path / "manifest.json").write_text('{"name": "ours"}')
    graphmill.traverse(PATH, store=tmp_path / "store", output=tmp_path)
    assert "manifest.json is not graphmill's" in capsys.readouterr().err
    assert (tmp_path / "manifest.json").read_text() == '{"name": "ours"}'
    assert (tmp_path / "values.parquet").exists()


def test_load_writes_its_tables_but_never_over_its_input(tmp_path):
    out, store = tmp_path / "out", tmp_path / "store"
    graphmill.load(PATH, store=store, output=out, csv=True)
    ids = pq.read_table(out / "vertices.parquet")["id"].to_pylist()
    with open(out / "edges.csv", newline="") as file:
        edges = [(ids[int(row["src"])], ids[int(row["dst"])]) for row in csv.DictReader(file)]
    assert edges == [("a", "b"), ("b", "c")]

    pq.write_table(PATH, tmp_path / "edges.parquet")
    with pytest.raises(InputError, match=r"edges\.parquet is an input"):
        graphmill.load(tmp_path / "edges.parquet", store=store, output=tmp_path)
    assert pq.read_table(tmp_path / "edges.parquet") == PATH


def test_a_stage_with_nothing_to_export_says_so(tmp_path, capsys):
    graphmill.approximate(PATH, parts=1, store=tmp_path / "store", output=tmp_path / "out")
    assert "approximate has no result tables" in capsys.readouterr().err


def test_no_stage_overwrites_an_input_or_calls_it_stale(tmp_path, capsys):
    nodes = tmp_path / "values.csv"
    nodes.write_text("id,label\na,x\n")
    options = {"nodes": nodes, "store": tmp_path / "store", "output": tmp_path}
    with pytest.raises(InputError, match=r"values\.csv is an input"):
        graphmill.traverse(PATH, csv=True, **options)
    graphmill.traverse(PATH, **options)
    assert nodes.read_text() == "id,label\na,x\n"
    assert "earlier run" not in capsys.readouterr().err
