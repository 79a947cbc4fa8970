"""Finding a ranking in the store, with the graph that it ranks."""

from collections.abc import Iterable
from contextlib import suppress

from graphmill.configs.errors import InputError
from graphmill.storage.outputs import Output
from graphmill.storage.runs import Runs
from graphmill.storage.store import DamagedOutput, Store

# Where a run has the lists of two stages, the first of these is its ranking.
RANKING_STAGES = ("rank", "predict", "train")
_LATEST = "ranking.json"


def remember_ranking(store: Store, output: Output, graph: Output | None) -> None:
    """Note the last ranking that was made or reused. A single command leaves no run record."""
    if graph and "ranking" in output.tables:
        keys = {output.stage: output.key, "load": graph.key}
        (store.root / _LATEST).write_json(keys)


def find_ranking(store: Store, name: str | None) -> tuple[Output, Output]:
    """A ranking and its graph. `name` is a run or a ranking's key, and None means the latest."""
    if name in (None, "latest"):
        keys = _latest_keys(store)
    elif stage := next((s for s in RANKING_STAGES if name in (store.root / s).children()), None):
        keys = {stage: str(name)}
    else:
        stages = Runs(store).get(str(name)).stages
        keys = {stage: each["key"] for stage, each in stages.items() if "metrics" in each}
    ranked = first_ranking(_peek(store, stage, keys.get(stage)) for stage in RANKING_STAGES)
    if ranked is None:
        which = "there is no ranking" if name in (None, "latest") else f"{name!r} has no ranking"
        raise InputError(
            f"{store.root}: {which} in the store; make one with `graphmill rank` or "
            "`graphmill predict`, or name another store with --store"
        )
    for key in (keys.get("load"), ranked.manifest["inputs"].get("load")):
        if graph := _peek(store, "load", key):
            return ranked, graph
    raise InputError(
        f"{store.root}: the graph of {ranked.stage} {ranked.key} is no longer in the store; run "
        f"{ranked.stage} again"
    )


def first_ranking(outputs: Iterable[Output | None]) -> Output | None:
    return next((each for each in outputs if each and "ranking" in each.tables), None)


def _latest_keys(store: Store) -> dict[str, str]:
    """An older store has no note, and `gc` may have taken what it names: then the newest counts."""
    with suppress(FileNotFoundError, ValueError):
        keys: dict[str, str] = (store.root / _LATEST).read_json()
        if any(_peek(store, stage, keys.get(stage)) for stage in RANKING_STAGES):
            return keys
    stored = (
        _peek(store, stage, key)
        for stage in RANKING_STAGES
        for key in (store.root / stage).children()
    )
    newest_first = sorted(filter(None, stored), key=lambda o: o.manifest["created"], reverse=True)
    newest = first_ranking(newest_first)
    return {newest.stage: newest.key} if newest else {}


def _peek(store: Store, stage: str, key: str | None) -> Output | None:
    """Checking every file against the manifest would read far more than one case needs."""
    with suppress(DamagedOutput):
        return store.peek(stage, key) if key else None
    return None
