import gc
import os
import signal
from pathlib import Path

import pytest

from tests.support import launcher
from tests.support.postgres import postgres, postgres_server  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"

# A background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Hundreds of processes start, and each would compile our source and search its imports for garbage.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(100_000)
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests" / "support" / "startup")])
)

os.environ.pop("PREFECT_API_URL", None)
os.environ.setdefault("GRAPHMILL_CACHE", str(ROOT / "build" / "kernels"))
os.environ |= {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    # Tests run side by side, and a spinning thread would hold a core that its partner needs.
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_THREAD_TIMEOUT": "4",
    # An idle cluster would spend a tenth of a core in each process on watching itself.
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "1s",
    # A LocalCluster would give up a worker that is killed twice, 15 seconds apart.
    "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "1h",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist a file stays on one worker, for its fixtures, and so do all flows, for their
    server. They are the longest group, so they start first."""
    for item in items:
        group = "flows" if item.path.parent.name == "flows" else item.path.relative_to(ROOT)
        item.add_marker(pytest.mark.xdist_group(str(group)))
    items.sort(key=lambda item: item.path.parent.name != "flows")


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """Under a memory limit every stage collects garbage, which must not search all that earlier
    files have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def run_stage(tmp_path):
    """`run_stage("mine", graph, mine={"patterns": ["triangle"]})`, in this test's own store."""
    from graphmill.tasks.runtime import runner
    from graphmill.tasks.runtime.progress import Listener
    from graphmill.tasks.runtime.settings import read_settings

    def run(name, graph=None, *, force=False, listener=None, **sections):
        base = {"store": tmp_path / "store", "load": {"graph": graph}}
        settings = read_settings(None, base, sections)
        return runner.run_stage(name, settings, listener or Listener(), force)

    return run


@pytest.fixture
def cli(tmp_path):
    """`cli("mine", graph, "--json")` runs the real command in this test's own folder."""
    return launcher.Launcher(tmp_path)


@pytest.fixture(scope="session")
def scheduler():
    """The address of a real two-worker Dask cluster. Even small work goes to its workers."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
    ) as cluster:
        yield cluster.scheduler_address
