"""How long commands take as a user meets them: whole processes, imports included.

    python -m benchmarks.startup

The first demo has no compiled kernel, no Prefect database and no font cache.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import GRAPHMILL, Table, best_of, describe_machine, timed
from graphmill.engines.machine import available_cores

_CACHES = ("GRAPHMILL_CACHE", "MPLCONFIGDIR", "PREFECT_HOME")


def _run(arguments: list[str], folder: str, environment: dict[str, str]) -> None:
    command = [*GRAPHMILL, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"graphmill exited with {done.returncode}:\n{done.stderr[-2000:]}")


@contextmanager
def _serving(folder: str, environment: dict[str, str]) -> Iterator[None]:
    command = [*GRAPHMILL, "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
    ) as serve:
        try:
            assert serve.stderr
            if not any("Ctrl-C stops" in line for line in serve.stderr):
                raise RuntimeError("graphmill serve did not start")
            yield
        finally:
            serve.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {name: str(Path(folder, name)) for name in _CACHES}
        environment.pop("PREFECT_API_URL", None)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        graph = ".graphmill/inputs/demo-0"
        table = Table(describe_machine(available_cores()), {"command": 44, "seconds": 7})
        for label, runs, arguments in (
            ("demo, the first time", 1, ["demo"]),
            ("demo, in a new store", 1, ["demo", "--store", "other"]),
            ("run, for the first time on that graph", 1, ["run", graph]),
            ("run, every stage reused", 3, ["run", graph]),
            ("mine, reused", 5, ["mine", graph]),
            ("train, reused", 5, ["train", graph]),
            ("--help", 5, ["--help"]),
        ):
            run = partial(_run, arguments, folder, environment)
            table.row(label, best_of(runs, partial(timed, run), 20).seconds)
        with _serving(folder, environment):
            run = partial(_run, ["run", graph], folder, environment)
            table.row(
                "run, every stage reused, beside serve", best_of(5, partial(timed, run), 20).seconds
            )


if __name__ == "__main__":
    main()
