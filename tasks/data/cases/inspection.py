"""`inspect`: one account's case, published in the store as a stage's output is."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import pyarrow as pa

from graphmill.configs.errors import InputError
from graphmill.configs.times import MICROSECOND, age
from graphmill.engines.machine import available_cores
from graphmill.storage.faults import writing
from graphmill.storage.files import Location, digest
from graphmill.storage.leases import Lease
from graphmill.storage.outputs import Draft, Output
from graphmill.storage.rankings import find_ranking
from graphmill.storage.store import DamagedOutput, Store
from graphmill.tasks.data.cases import INSPECT
from graphmill.tasks.data.cases.case import read_cases
from graphmill.tasks.data.cases.lookup import find_vertex
from graphmill.tasks.data.cases.page import CasePage
from graphmill.tasks.data.cases.ranking import StoredRanking
from graphmill.tasks.data.pages import render_page
from graphmill.tasks.runtime import findings
from graphmill.tasks.runtime.export import stage_files
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.progress import Listener
from graphmill.tasks.runtime.results import FINDINGS_FILE, StageResult
from graphmill.tasks.runtime.runner import to_json
from graphmill.tasks.runtime.settings import Settings

MOST_HOPS = 3
_PAGE = "case.html"
_EXPORTED = ("neighbours", "case_reasons", "ring", "cycles")
# Raise it whenever the same question would get another answer.
_VERSION = 1
# Trying dictionaries on a hub's other columns would take as long as writing them.
_REPEATING = ["side", "direction", "hop", "via", "links", "payments"]


def inspect(
    settings: Settings,
    listener: Listener,
    vertex_id: str,
    *,
    run: str | None,
    hops: int,
    side: str | None,
    within: str | None,
    html: str | os.PathLike[str] | None,
    force: bool,
) -> StageResult:
    question = _checked({"id": vertex_id, "side": side, "hops": hops, "within": within})
    store = Store.open(settings.store, create=False)
    ranked, loaded = find_ranking(store, run)
    inputs = {each.stage: each.key for each in (ranked, loaded)}
    recipe = {"version": _VERSION, "settings": question, "inputs": [inputs, ranked.folder.name]}
    key, output = digest(recipe)[:16], None
    with writing(store.root.url), Lease(store) as lease:
        for claimed in {**inputs, INSPECT: key}.items():
            lease.claim(*claimed)
        with suppress(DamagedOutput):
            output = None if force else store.find(INSPECT, key)
        cached = output is not None
        if output is None:
            threads = settings.cluster.threads or available_cores()
            ranking = StoredRanking.of(store, ranked, loaded, threads)
            draft = store.draft(INSPECT, key)
            with _explaining_damage(store, ranked, loaded):
                facts = _answer(ranking, question, draft)
            output = store.publish(draft, {"recipe": recipe, "inputs": inputs, **facts})
        result = StageResult(output, cached)
        for warning in result.warnings:
            listener.warn(warning)
        if html is not None:
            _write(Location.of(html), stage_files(result, [_PAGE], False)[_PAGE])
        if settings.output:
            _export(result, Location.of(settings.output), settings.csv, listener)
    return result


def _checked(question: dict[str, Any]) -> dict[str, Any]:
    if question["hops"] not in range(1, MOST_HOPS + 1):
        raise InputError(f"inspect: --hops {question['hops']!r}: give 1 to {MOST_HOPS}")
    if question["side"] not in (None, "src", "dst"):
        raise InputError(f"inspect: --side {question['side']!r}: give src or dst")
    try:
        within = None if question["within"] is None else age(question["within"]) // MICROSECOND
    except ValueError as error:
        raise InputError(f"inspect: --within: {error}") from None
    if within == 0:
        raise InputError(f"inspect: --within {question['within']}: give a time above 0")
    # Bytes on a command line that are not UTF-8 are no id, but must reach the error message.
    return question | {"id": question["id"].encode(errors="replace").decode(), "within": within}


@contextmanager
def _explaining_damage(store: Store, *outputs: Output) -> Iterator[None]:
    """The files are checked against their manifests only once reading them has failed."""
    try:
        yield
    except (OSError, pa.ArrowException):
        for output in outputs:
            try:
                store.find(output.stage, output.key)
            except DamagedOutput as damage:
                raise InputError(f"inspect: {damage}; run {outputs[0].stage} again") from None
        raise


def _answer(ranking: StoredRanking, question: dict[str, Any], draft: Draft) -> dict[str, Any]:
    """Write the case's tables and page, and give the facts for its manifest."""
    start, warnings, ranked = time.perf_counter(), list[str](), ranking.output
    vertex = find_vertex(ranking, question["id"], question["side"], warnings.append)
    (case,) = read_cases(
        ranking, np.array([vertex]), question["hops"], question["within"], warnings.append
    )
    if "reasons" in ranked.tables and case.rank is not None and case.reasons is None:
        warnings.append(
            f"its reasons are not stored, and cannot be worked out; run {ranked.stage} again"
        )
    tables = {"neighbours": case.neighbours, "reasons": case.reasons, "cycles": case.cycles}
    for name, table in (tables | {"ring": case.ring and case.ring.members}).items():
        if table is not None:
            draft.write(name, table, use_dictionary=_REPEATING, write_statistics=False)
    page = CasePage.of(case, warnings)
    overview = Table(page.title, list(page.tiles), [list(page.tiles.values())], page.summary)
    shown = [findings.encode(table) for table in (overview, *page.tables)]
    (draft.folder / FINDINGS_FILE).write_json(to_json(shown))
    origin = f"From the list that {ranked.stage} made on {ranked.manifest['created'][:10]}."
    html = render_page("inspect.html.j2", title=page.title, page=page, origin=origin)
    metrics = {
        "id": ranking.graph.ids_at([vertex])["id"][0].as_py(),
        "side": case.party.side,
        "rank": case.rank,
        "score": case.score,
        "known": case.known,
        "in_degree": len(case.direct["in"]) + len(case.direct["both"]),
        "out_degree": len(case.direct["out"]) + len(case.direct["both"]),
        "ring": case.ring and case.ring.number,
        "cycles": None if case.cycles is None else case.cycle_count,
        "ranking": ranked.key,
        "page": draft.attach(_PAGE, html.encode()),
    }
    seconds = {"total": time.perf_counter() - start}
    return {"device": "cpu", "seconds": seconds, "metrics": metrics, "warnings": warnings}


def _export(result: StageResult, folder: Location, csv: bool, listener: Listener) -> None:
    """The folder may be the ranking's own, so its manifest and `reasons` are left alone."""
    files = {
        f"case_{name}" if name.startswith("reasons.") else name: write
        for name, write in stage_files(result, [*result.output.tables, _PAGE], csv).items()
    }
    for name, write in files.items():
        _write(folder / name, write)
    names = {f"{table}.{kind}" for table in _EXPORTED for kind in ("parquet", "csv")}
    if stale := sorted(names.intersection(folder.children()).difference(files)):
        listener.warn(f"output {folder}: left from another case, not this one: {', '.join(stale)}")


def _write(target: Location, write: Callable[[IO[bytes]], None]) -> None:
    try:
        with target.replacing() as sink:
            write(sink)
    except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"inspect: {target}: cannot be written: {error.strerror}") from None
