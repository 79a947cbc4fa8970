"""The Dask cluster of a run. It starts when a stage first needs it, and stops with the run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from graphmill.configs.cluster import ClusterSettings
from graphmill.configs.errors import InputError, StageFailed
from graphmill.engines.machine import available_cores, total_memory
from graphmill.storage.files import Location, stamp
from graphmill.tasks.cluster import devices
from graphmill.tasks.cluster.gpu import memory, paths
from graphmill.tasks.cluster.memory import (
    Libraries,
    is_host_out_of_memory,
    oom_error,
    require_here,
    require_of_workers,
)
from graphmill.tasks.cluster.pool import Pool
from graphmill.tasks.cluster.room import Process, measure_workers, memory_of_each
from graphmill.tasks.runtime.progress import Listener

if TYPE_CHECKING:
    from distributed import Client

# Every worker holds its own copy of the graph, so further cores go to threads.
_MAX_DEFAULT_WORKERS = 4
_BYTES_PER_DEFAULT_WORKER = 1 << 30
_CONNECT_SECONDS = 15
_WORKER_WAIT_SECONDS = 120


class Cluster:
    def __init__(self, settings: ClusterSettings, store: Location) -> None:
        self.settings = settings
        self._store = store
        self._client: Client | None = None
        self._opened = ExitStack()
        self._on_gpu: dict[str, bool] = {}
        self._gpu_workers_failure: str | None = None
        self._driver: Process | None = None
        self._measured_workers: list[Process] = []

    def __enter__(self) -> Cluster:
        if self.settings.gpu_demand:
            # Refuse a missing GPU now, even if every stage turns out to be reused.
            _ = self.device
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        if isinstance(error, Exception) and is_host_out_of_memory(error):
            raise oom_error(error) from error

    def close(self) -> None:
        """Kill local workers, or leave a scheduler. The next use starts afresh."""
        self._client = None
        self._opened.close()

    @property
    def is_local(self) -> bool:
        """Whether the workers are this process's own children."""
        return self.settings.scheduler is None

    @cached_property
    def device(self) -> Literal["cpu", "gpu"]:
        """Where kernels and training run."""
        if self.settings.device == "cpu":
            return "cpu"
        if devices.emulated():
            return "gpu"
        if self.is_local:
            obstacle = devices.why_no_gpu()
        else:
            obstacle = next(filter(None, self.client().run(devices.why_no_gpu).values()), None)
        if obstacle and self.settings.gpu_demand:
            raise InputError(f"{self.settings.gpu_demand}: {obstacle}")
        return "cpu" if obstacle else "gpu"

    def on_gpu(self, path: str, listener: Listener) -> bool:
        """Whether to take one of `gpu.paths.PATHS`. If not, despite GPUs, it says why, once."""
        if path not in self._on_gpu:
            self._on_gpu[path] = self.device == "gpu" and self._gpu_path_works(path, listener)
        return self._on_gpu[path]

    def _gpu_path_works(self, path: str, listener: Listener) -> bool:
        # A local pool here is the driver: neither question makes a CUDA call in it.
        machines = self.pool(small=True)
        if obstacle := next(filter(None, machines.on_each(paths.obstacle, path)), None):
            listener.note(f"{path} stays off the GPU: {obstacle}")
            return False
        if self.settings.device == "gpu":
            return True
        if self._gpu_workers_failure:
            listener.warn(f"{path} stays off the GPU, where {self._gpu_workers_failure}")
            return False
        from graphmill.tasks.cluster.gpu import check_runner

        if failure := next(filter(None, machines.on_each(check_runner.failure, path)), None):
            listener.warn(
                f"{path} stays off the GPU, where it failed its check against the CPU "
                f"({failure}); `graphmill doctor` checks it again"
            )
        return failure is None

    @cached_property
    def workers(self) -> int:
        """How many workers there are, or will be. Asking starts no local ones."""
        asked = self.settings.workers
        if not self.is_local:
            return asked or len(self.client().nthreads())
        if self._has_gpu_workers:
            gpus = len(devices.visible_gpus())
            if asked and asked > gpus:
                raise InputError(
                    f"--workers {asked}: there is one worker a GPU, and {gpus} are visible; "
                    "ask for fewer, or for --device cpu"
                )
            return asked or gpus
        by_cores = available_cores() // (self.settings.threads or 1)
        fitting = min(by_cores, total_memory() // _BYTES_PER_DEFAULT_WORKER)
        return asked or max(1, min(fitting, _MAX_DEFAULT_WORKERS))

    @cached_property
    def threads(self) -> int:
        """Kernel threads in each worker."""
        if self.settings.threads:
            return self.settings.threads
        if self.is_local:
            return max(1, available_cores() // self.workers)
        # A scheduler's workers share their host's cores.
        cores = self.client().run(available_cores)
        hosts = Counter(urlsplit(address).hostname for address in cores)
        return max(1, min(count // hosts[urlsplit(at).hostname] for at, count in cores.items()))

    @property
    def own_threads(self) -> int:
        """Kernel threads for work in this process."""
        return self.settings.threads or available_cores()

    def pool(self, *, small: bool = False, gpu: bool = False, torch: bool = False) -> Pool:
        """Where to run pieces of work. `small` work is not worth starting workers for.

        A scheduler's workers are running already, and may have the only GPUs, so they get it all.
        Work for a `gpu`, by `torch` or not, runs in this process only if it will never start
        workers, whose memory it would hold.
        """
        real_gpu = gpu and self._has_gpu_workers
        trims = bool(self.settings.memory_bytes or self.settings.working_bytes) or not self.is_local
        if self.is_local and ((small and not real_gpu) or self.workers == 1):
            if real_gpu:
                memory.share_pool(with_torch=torch)
            return Pool(1, self.own_threads, trims=trims)
        return Pool(self.workers, self.threads, self.client(), trims)

    def begin_stage(self) -> None:
        """Free what earlier stages left, and measure the rest. `room` then holds for the stage."""
        self._driver = Process.this(memory_of_each(1, self.settings.memory_bytes))
        self._measured_workers = measure_workers(self._client) if self._client else []

    def room(self, libraries: Libraries = "numba", *, driver: bool = False) -> int:
        """Bytes that each worker, or with `driver` this process, may spend on arrays."""
        if self.settings.working_bytes:
            return self.settings.working_bytes
        limit = self.settings.memory_bytes
        if driver or (self.is_local and self.workers == 1):
            self._driver = self._driver or Process.this(memory_of_each(1, limit))
            return self._driver.room(libraries)
        if not self.is_local:
            self._measured_workers = self._measured_workers or measure_workers(self.client())
        workers = self._measured_workers or [Process(memory_of_each(self.workers, limit))]
        return min(worker.room(libraries) for worker in workers)

    def require_memory(
        self,
        what: str,
        need: int,
        advice: str,
        *,
        processes: int = 1,
        libraries: Libraries = "numba",
        driver: bool = False,
    ) -> None:
        """Refuse `what` unless each of `processes` workers can hold `need` bytes.

        Leave imports out of `need`, and name the largest of the `libraries`: "torch" for training
        and scoring. `advice` names the settings that need less. With `driver`, the work stays on
        this machine even if there is a scheduler.
        """
        if self.is_local or driver:
            require_here(what, need, advice, processes, libraries, self.settings.memory_bytes)
        else:
            require_of_workers(what, need, advice, processes, libraries, self.client())

    def client(self) -> Client:
        if self._client is None:
            try:
                self._client = self._start() if self.is_local else self._connect()
            except BaseException:
                self.close()
                raise
        return self._client

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold this around work that needs every worker at once, or two runs could deadlock."""
        from distributed import Lock

        with self.client().as_current(), Lock("graphmill-all-workers"):
            yield

    def reaches(self, file: Location) -> bool:
        """Whether every worker sees this very file."""
        if self.is_local:
            return True
        return set(self.client().run(_identity, file).values()) == {_identity(file)} - {None}

    @property
    def _has_gpu_workers(self) -> bool:
        return self.device == "gpu" and not (devices.emulated() or self._gpu_workers_failure)

    def _start(self) -> Client:
        from graphmill.tasks.cluster.local_workers import local_workers

        self.require_memory("starting Dask", 0, "", processes=self.workers, libraries="arrow")
        start = partial(local_workers, self.workers, self.settings.memory_bytes)
        if self._has_gpu_workers:
            try:
                return self._opened.enter_context(start(gpu=True))
            except StageFailed as error:
                # Busy or broken GPUs must not stop a run that has given them no work.
                if self.settings.gpu_demand or any(self._on_gpu.values()):
                    raise
                self._gpu_workers_failure = str(error)
        return self._opened.enter_context(start(gpu=False))

    def _connect(self) -> Client:
        place, client = f"--scheduler {self.settings.scheduler}", connect(self.settings.scheduler)
        self._opened.callback(client.close)
        wanted = self.settings.workers or 1
        try:
            client.wait_for_workers(wanted, timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"{place}: fewer than {wanted} workers have joined it") from None
        try:
            seen = client.run(_identity, self._store / "store.json")
        except ImportError as error:
            raise InputError(f"{place}: its workers need graphmill installed ({error})") from None
        if without_store := [address for address, identity in seen.items() if identity is None]:
            raise InputError(
                f"{place}: worker {without_store[0]} cannot see the store {self._store}; "
                "put it on a shared folder or on object storage"
            )
        return client


def connect(address: str | None) -> Client:
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there ({error})"
        ) from None


def _identity(file: Location) -> str | None:
    try:
        info = file.info()
    except (OSError, InputError):
        return None
    return stamp({**info, "ino": None}) or str(info["size"])
