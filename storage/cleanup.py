"""Freeing the space that no kept or running run needs."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from graphmill.storage.files import Location
from graphmill.storage.leases import live_leases
from graphmill.storage.outputs import SCRATCH
from graphmill.storage.parse_cache import PARSED, used_by
from graphmill.storage.runs import Run, Runs
from graphmill.storage.store import CHECKPOINTS, MANIFEST, DamagedOutput, Store


@dataclass
class Garbage:
    runs: list[str] = field(default_factory=list)
    # Bytes, by folder within the store.
    folders: dict[str, int] = field(default_factory=dict)


def collect(store: Store, stages: Iterable[str], keep: int, days: float, dry_run: bool) -> Garbage:
    """Remove what is older than `days` and is not needed by the `keep` newest or running runs.

    Scratch files go at any age, once their stage is no longer running.
    """
    runs, horizon = Runs(store), datetime.now(UTC) - timedelta(days=days)
    kept, dropped = _sort_runs(runs, keep, horizon)
    garbage = Garbage(runs=[run.id for run in dropped])
    needed = {
        f"{name.partition(':')[0]}/{stage['key']}/{stage.get('attempt', CHECKPOINTS)}"
        for run in kept
        for name, stage in run.stages.items()
        if "key" in stage
    }
    needed_keys = {name.rpartition("/")[0] for name in needed}
    for stage in stages:
        for key in (store.root / stage).children():
            spared = {
                name.rpartition("/")[2] for name in needed if name.startswith(f"{stage}/{key}/")
            }
            if f"{stage}/{key}" in needed_keys:
                spared |= {CHECKPOINTS, _published(store, stage, key) or ""}
            garbage.folders |= _collect_key(store, stage, key, spared, horizon, dry_run)
    used = _parsed_keys(store, (store.root / "load").children(), garbage.folders)
    for key in (store.root / PARSED).children():
        spared = {_published(store, PARSED, key) or ""} if key in used else set()
        garbage.folders |= _collect_key(store, PARSED, key, spared, horizon, dry_run)
    for folder in _unused_inputs(store, kept, horizon):
        garbage.folders[f"inputs/{folder.name}"] = _size(folder)
        if not dry_run:
            folder.remove()
    if not dry_run:
        for run in dropped:
            runs.remove(run)
        _remove_dead_leases(store)
    return garbage


def _sort_runs(runs: Runs, keep: int, horizon: datetime) -> tuple[list[Run], list[Run]]:
    kept: list[Run] = []
    dropped: list[Run] = []
    for age, run in enumerate(reversed(runs.all())):
        recent = datetime.fromisoformat(run.ended or run.started) > horizon
        (kept if age < keep or recent or runs.state(run) == "running" else dropped).append(run)
    return kept, dropped


def _collect_key(
    store: Store, stage: str, key: str, spared: set[str], horizon: datetime, dry_run: bool
) -> dict[str, int]:
    home, published = store.root / stage / key, _published(store, stage, key)
    folders = [home / name for name in home.children() if name not in {MANIFEST, *spared}]
    expired = {folder.name: _size(folder) for folder in folders if _changed(folder) <= horizon}
    for attempt in home.children():
        if attempt not in {MANIFEST, *expired} and (home / attempt / SCRATCH).exists():
            expired[f"{attempt}/{SCRATCH}"] = _size(home / attempt / SCRATCH)
    if not expired or _claimed(store, stage, key):
        return {}
    if not dry_run:
        if published in expired:
            # Unpublish, then look again: a run that claimed the key meanwhile may have found it.
            manifest = (home / MANIFEST).read()
            (home / MANIFEST).remove()
            if _claimed(store, stage, key):
                if not (home / MANIFEST).exists():
                    (home / MANIFEST).replace(manifest)
                return {}
        for name in expired:
            (home / name).remove()
        with suppress(OSError):
            if home.is_local:
                home.filesystem.rmdir(home.path)
    return {f"{stage}/{key}/{name}": size for name, size in expired.items()}


def _unused_inputs(store: Store, kept: list[Run], horizon: datetime) -> Iterator[Location]:
    """Copies of inputs. No lease names them, so none goes while anything runs."""
    files = [
        url
        for run in kept
        for roles in run.files.values()
        for urls in roles.values()
        for url in urls
    ]
    for name in (store.root / "inputs").children():
        folder = store.root / "inputs" / name
        used = any(url == folder.url or url.startswith(f"{folder.url}/") for url in files)
        if not used and _changed(folder) <= horizon and not live_leases(store):
            yield folder


def _remove_dead_leases(store: Store) -> None:
    folder = store.root / "leases"
    listed = folder.children()
    live = live_leases(store)
    for name in listed:
        if name.removesuffix(".json") not in live:
            (folder / name).remove()


def _claimed(store: Store, stage: str, key: str) -> bool:
    claims = {claim for claims in live_leases(store).values() for claim in claims}
    if stage == PARSED:
        loads = [claim.removeprefix("load/") for claim in claims if claim.startswith("load/")]
        return key in _parsed_keys(store, loads)
    return f"{stage}/{key}" in claims


def _parsed_keys(store: Store, loads: Iterable[str], removed: Collection[str] = ()) -> set[str]:
    """The parse cache's entries that the attempts of these keys of load use."""
    attempts = (
        f"load/{key}/{name}" for key in loads for name in (store.root / "load" / key).children()
    )
    return {key for name in attempts if name not in removed for key in used_by(store.root / name)}


def _published(store: Store, stage: str, key: str) -> str | None:
    with suppress(DamagedOutput):
        output = store.peek(stage, key)
        return output.folder.name if output else None
    return None


def _size(folder: Location) -> int:
    return sum(info["size"] for info in folder.files().values())


def _changed(folder: Location) -> datetime:
    times = [folder.filesystem.modified(info["name"]) for info in folder.files().values()]
    return max(times, default=datetime.fromtimestamp(0, UTC))
