"""Runs the Slurm recipe with scripts in place of the programs that it starts."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

RECIPE = Path(__file__).parents[2] / "deployments" / "gpu-cluster.sbatch"
_RECORD = 'env > "$0.env"; printf "%s\\n" "$@" > "$0.arguments"; : > "$0.done"'
_PROGRAMS = {
    "ip": "echo ib0 UP 127.0.0.1/8",
    "dask": _RECORD,
    "srun": _RECORD,
    # The recipe ends the other two when this one ends.
    "graphmill": f"{_RECORD}; until [ -e dask.done -a -e srun.done ]; do sleep 0.01; done",
}


def slurm_commands(folder):
    """The arguments and the environment that each program gets, on 4 nodes of 8 GPUs."""
    for name, script in _PROGRAMS.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    given = {"SLURM_JOB_NUM_NODES": "4", "SLURM_GPUS_ON_NODE": "8"}
    given["PATH"] = f"{folder}:/usr/bin:/bin"
    subprocess.run(["bash", RECIPE, "job.yaml"], env=given, cwd=folder, check=True, timeout=60)

    def lines(name):
        return (folder / name).read_text().splitlines()

    return {
        name: SimpleNamespace(
            arguments=lines(f"{name}.arguments"),
            environment=dict(line.split("=", 1) for line in lines(f"{name}.env")),
        )
        for name in ("dask", "srun", "graphmill")
    }
