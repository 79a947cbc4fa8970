import pytest

from graphmill.tasks.runtime.progress import Listener
from tests.tasks.cluster.gpu import standin


class Heard(Listener):
    def __init__(self):
        self.notes, self.warnings = [], []

    def note(self, message):
        self.notes.append(message)

    def warn(self, message):
        self.warnings.append(message)


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture
def rapids():
    standin.install()
    yield standin.state
    standin.remove()


@pytest.fixture
def rapids_workers(scheduler):
    """`rapids_workers(edges)` gives the settings of two workers whose GPUs hold that many each."""
    from distributed import Client

    with Client(scheduler, set_as_default=False) as client:

        def install(capacity):
            standin.install(capacity)
            client.run(standin.install, capacity)
            return {"scheduler": scheduler, "device": "gpu", "engine": "cugraph"}

        yield install
        client.run(standin.remove)
        standin.remove()


@pytest.fixture
def path_graph(tmp_path):
    (tmp_path / "path.txt").write_text("0 1\n1 2\n2 3\n")
    return tmp_path / "path.txt"
