"""What `graphmill doctor` finds out about this machine and a scheduler's workers."""

import platform
import secrets
from dataclasses import dataclass, field

from graphmill.configs.errors import InputError
from graphmill.engines.machine import available_cores
from graphmill.storage.files import Location
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.cluster import connect
from graphmill.tasks.cluster.gpu import check_runner, paths


@dataclass(frozen=True)
class PathStatus:
    """Why a GPU path could not be tried, or how it failed its check. Both None if it works."""

    obstacle: str | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Machine:
    host: str
    python: str
    cores: int
    installed_gpus: tuple[str, ...]
    visible_gpus: list[str]
    emulated: bool
    versions: dict[str, str | None]
    paths: dict[str, PathStatus]
    # What would make a run fail or give wrong results.
    problems: list[str] = field(default_factory=list)


def diagnose() -> Machine:
    """Check every path that this process could take."""
    obstacles = {path: paths.obstacle(path) for path in paths.every()}
    failures = check_runner.check([path for path, obstacle in obstacles.items() if not obstacle])
    return Machine(
        platform.node(),
        platform.python_version(),
        available_cores(),
        devices.installed_gpus(),
        devices.visible_gpus(),
        devices.emulated(),
        devices.versions(),
        {path: PathStatus(obstacles[path], failures.get(path)) for path in paths.every()},
        [f"{path} failed its check: {failure}" for path, failure in failures.items() if failure],
    )


def diagnose_workers(scheduler: str, store: Location) -> dict[str, Machine]:
    """Each worker by its address, with how it differs from this process among its problems."""
    probe = store / f"doctor-{secrets.token_hex(8)}"
    with connect(scheduler) as client:
        if not (addresses := sorted(client.nthreads())):
            raise InputError(f"--scheduler {scheduler}: no worker has joined it")
        try:
            client.run(available_cores)
        except ImportError as error:
            raise InputError(
                f"--scheduler {scheduler}: its workers need graphmill installed ({error})"
            ) from None
        (probe / "driver").replace(b"")
        try:
            futures = {
                address: client.submit(
                    _diagnose_worker, probe, devices.versions(), workers=[address], pure=False
                )
                for address in addresses
            }
            return dict(client.gather(futures))
        finally:
            probe.remove()


def _diagnose_worker(probe: Location, driver_versions: dict[str, str | None]) -> Machine:
    machine = diagnose()
    try:
        (probe / "driver").read()
        (probe / secrets.token_hex(8)).replace(b"")
    except (OSError, InputError) as error:
        machine.problems.append(f"it cannot read and write the store {probe.parent} ({error})")
    for package, version in machine.versions.items():
        # A driver with no GPU does not need the GPU's packages, and an older one lists fewer.
        ours = driver_versions.get(package)
        if version and ours and _release(version) != _release(ours):
            machine.problems.append(f"it has {package} {version}, and we have {ours}")
    return machine


def _release(version: str) -> str:
    """Without the build, as in PyTorch's 2.13.0+cpu."""
    return version.split("+")[0]
