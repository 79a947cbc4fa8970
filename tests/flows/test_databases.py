"""A whole run from PostgreSQL and Delta: what resume reads, and where a password may show."""

import json

import pyarrow as pa
import pytest
import yaml
from deltalake import write_deltalake
from prefect.blocks.system import Secret

import graphmill
from tests.support.postgres import PASSWORD, execute

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize("written", ["${secret:warehouse}", PASSWORD], ids=["block", "plain"])
def test_resume_reads_what_the_run_first_read(postgres, served, tmp_path, capfd, written):
    Secret(value=PASSWORD).save("warehouse", overwrite=True)
    execute(postgres, "CREATE TABLE pay AS VALUES (1, 2), (2, 3), (3, 1)")
    write_deltalake(tmp_path / "cards", pa.table({"id": [1, 2], "label": ["a", "b"]}))
    load = {"graph": postgres.replace(PASSWORD, written), "query": "TABLE pay", "nodes": "cards"}
    config = {"store": "store", "output": "out", "load": load, "cluster": {"workers": 1}}
    config |= {name: {"enabled": False} for name in ("partition", "train", "allreduce")}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "out").write_text("A file in the way fails the run at its end.")
    with pytest.raises(graphmill.RunFailed) as failure:
        graphmill.run(tmp_path / "job.yaml")

    (tmp_path / "out").unlink()
    execute(postgres, "INSERT INTO pay VALUES (3, 4)")
    write_deltalake(tmp_path / "cards", pa.table({"id": [3], "label": ["a"]}), mode="append")
    first = graphmill.resume(store=tmp_path / "store").stages["load"].metrics
    assert (first["edges"], first["labelled"], first["versions"]) == (3, 2, {"nodes": 0})
    later = graphmill.run(tmp_path / "job.yaml").stages["load"].metrics
    assert (later["edges"], later["labelled"], later["versions"]) == (4, 3, {"nodes": 1})

    said = [*capfd.readouterr(), str(failure.value)]
    said += [json.dumps(served.post(f"{kind}/filter", {})) for kind in ("logs", "artifacts")]
    assert PASSWORD not in "".join(said)
    files = (file for file in tmp_path.rglob("*") if file.is_file() and file.name != "job.yaml")
    holders = {file.parent.name for file in files if PASSWORD.encode() in file.read_bytes()}
    assert holders == ({"runs"} if written == PASSWORD else set())
