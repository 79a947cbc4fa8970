"""Interrupts while native code runs. That code never returns, so only a kill can end it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.launcher import wait_for
from tests.support.processes import Family

PRELUDE = """
import ctypes, os, pathlib, signal, sys
signal.signal(signal.SIGTERM, signal.default_int_handler)

def stuck(*_, **__):
    pathlib.Path("busy").touch()
    while True:
        ctypes.PyDLL(None).sleep(1000)
"""
WORKERS = """
from graphmill.configs.cluster import ClusterSettings
from graphmill.storage.files import Location
from graphmill.tasks.cluster.cluster import Cluster

try:
    with Cluster(ClusterSettings(workers=2, device="cpu"), Location.of(".")) as cluster:
        list(cluster.pool().map(stuck, [0, 1]))
except KeyboardInterrupt:
    sys.exit(130)
"""
METIS = """
import numpy as np, pymetis
from graphmill.engines.graph import Graph
from graphmill.engines.partition import metis_parts

def deaf(*_, **__):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    stuck()

pymetis.part_graph = deaf
try:
    metis_parts(Graph.from_edges(9, range(8), range(1, 9)), 2, np.zeros(9, bool), 0)
except KeyboardInterrupt:
    sys.exit(130)
"""


@contextmanager
def running(script, folder):
    """Also checks that it ends with no message, and leaves no process behind."""
    family = Family()
    with subprocess.Popen(
        [sys.executable, "-P", "-c", PRELUDE + script],
        cwd=folder,
        env=os.environ | family.env,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            yield process, family
            wait_for(lambda: not family.members(), seconds=30)
            assert process.stderr.read() == ""
        finally:
            family.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_metis_ends_with_its_parent(tmp_path, stop):
    with running(METIS, tmp_path) as (process, _):
        wait_for((tmp_path / "busy").exists)
        process.send_signal(stop)
        assert process.wait(30) == (-stop if stop == signal.SIGKILL else 130)


def test_busy_workers_are_killed(tmp_path):
    with running(WORKERS, tmp_path) as (process, _):
        wait_for((tmp_path / "busy").exists)
        process.terminate()
        assert process.wait(30) == 130


def test_ctrl_c_while_workers_start(tmp_path):
    # Their start never ends either.
    (tmp_path / "slow.py").write_text("import time; open('busy', 'w'); time.sleep(1000)")
    preload = "import dask; dask.config.set({'distributed.worker.preload': ['slow.py']})"
    with running(preload + WORKERS, tmp_path) as (process, _):
        wait_for((tmp_path / "busy").exists)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
