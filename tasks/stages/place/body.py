"""Compare the placements of a model on a platform, and name the best."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from graphmill.configs import units
from graphmill.engines.collectives.placement import embeddings as engine
from graphmill.engines.collectives.placement.embeddings import Placement, PlacementModel, Workload
from graphmill.engines.collectives.placement.server import Server
from graphmill.engines.collectives.simulate.fixed import require_simulable
from graphmill.tasks.data.hardware import read_server
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Cell, Chart, Finding, Table, percent, series
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.place import trained_sizes

DEFAULT_BATCH, READ_BYTES_PER_SAMPLE, DEFAULT_SKEW = 65_536, 4096, 0.8
PLACEMENTS = pa.schema(
    {
        "placement": pa.string(),
        "fits": pa.bool_(),
        "hot_share": pa.float64(),
        "step_seconds": pa.float64(),
        "power_watts": pa.float64(),
        "bottleneck": pa.string(),
        "shortfall": pa.string(),
    }
)


def _model(context: Context) -> Workload:
    """Each figure as stated, else as training recorded it, else by default."""
    settings, trained = context.settings.place, trained_sizes(context)

    def size(stated: str | None, recorded: float | None) -> float:
        return units.size(stated, zero=True) if stated else recorded or 0

    batch = settings.batch or trained.get("batch") or trained.get("vertices") or DEFAULT_BATCH
    read_bytes = trained.get("embedding_read_bytes") or batch * READ_BYTES_PER_SAMPLE
    if trained.get("batch"):
        # Mini-batches read rows for each sample, where a full-graph step reads them all anyway.
        read_bytes *= batch / trained["batch"]
    heat = None if settings.skew else trained.get("embedding_heat")
    return Workload(
        embedding_bytes=size(settings.embedding_bytes, trained.get("embedding_bytes")),
        dense_bytes=size(settings.dense_bytes, trained.get("dense_bytes")),
        read_bytes=size(settings.read_bytes, read_bytes),
        batch=batch,
        access_cdf=heat or engine.power_law_access_cdf(settings.skew or DEFAULT_SKEW),
        sample_flops=trained.get("sample_flops", 0),
    )


def _require_room(context: Context, server: Server) -> None:
    """Before the network is built, which for a large one takes minutes."""
    hosts = context.settings.place.hosts
    ranks = hosts * server.accelerators.count
    require_simulable(server.name, ranks, "change --hosts")
    # Routing keeps four numbers for each accelerator and each node.
    need = 32 * ranks * (ranks + hosts * server.cpus.count)
    context.cluster.require_memory(
        f"place: routing on {hosts:,} hosts", need, "lower --hosts", libraries="arrow", driver=True
    )


def _row(each: Placement) -> dict[str, Cell]:
    return {
        "placement": each.name,
        "fits": not each.shortfall,
        "hot_share": each.hot_share,
        "step_seconds": each.step_seconds,
        "power_watts": each.watts,
        "bottleneck": each.bottleneck,
        "shortfall": each.shortfall,
    }


def _recommendation(placer: PlacementModel, best: Placement | None, needed: int | None) -> str:
    if best is None:
        remedy = f"it needs {needed} hosts" if needed else "more hosts would not help"
        return f"The model does not fit: {remedy}."
    if not placer.model.embedding_bytes:
        return "The model has no embedding tables, so only its dense part is placed."
    if best.name != "split":
        return f"Best: all tables in {best.name} memory."
    hot = percent(best.hot_share)
    return f"Best: the hottest {hot} of the rows in accelerator memory, the rest on hosts."


def _comparison(placer: PlacementModel, choices: Sequence[Placement], note: str) -> Table:
    rows: list[list[Cell]] = [
        [
            each.name,
            percent(each.hot_share),
            not each.shortfall,
            each.step_seconds and units.show_duration(each.step_seconds),
            None if each.shortfall else f"{each.watts / 1000:.3g} kW",
            each.shortfall or each.bottleneck,
        ]
        for each in choices
    ]
    model = placer.model
    title = (
        f"{units.show_size(model.embedding_bytes)} of tables and a dense model of "
        f"{units.show_size(model.dense_bytes)} on {placer.hosts} × {placer.server.name} (simulated)"
    )
    return Table(title, ["placement", "hot rows", "fits", "step", "power", "limit"], rows, note)


def _details(
    placer: PlacementModel, choices: Sequence[Placement], best: Placement
) -> Iterator[Finding]:
    if step := best.step_seconds:
        rows = [
            [part, units.show_duration(s), percent(s / step)] for part, s in best.seconds.items()
        ]
        yield Table(
            "The parts of the best step (simulated)",
            ["part", "time", "share"],
            rows,
            units={"share": "share"},
        )
    if placer.model.embedding_bytes:
        ordered = sorted([*choices[:2], *placer.splits()], key=lambda each: each.hot_share)
        if curve := series(
            ("step", e.hot_share, e.step_seconds) for e in ordered if e.step_seconds
        ):
            title = "Step time against the split, where it fits (simulated)"
            share = "share of rows in accelerator memory"
            yield Chart(
                title, share, "seconds", curve, units={share: "share", "seconds": "seconds"}
            )


def run(context: Context) -> Result:
    settings, sources = context.settings.place, context.sources
    server, assumed = read_server(
        sources["platform"][0], sources["accelerator"], settings.accelerator_topology
    )
    model = _model(context)
    _require_room(context, server)
    with context.timed("kernel"):
        placer = PlacementModel(server, settings.hosts, model)
        choices = placer.compare()
    best, needed = engine.fastest(choices), engine.hosts_needed(server, model)
    context.draft.write("placements", pa.Table.from_pylist([*map(_row, choices)], PLACEMENTS))
    metrics = {
        "fits": best is not None,
        "step_seconds": best and best.step_seconds,
        "bottleneck": best.bottleneck if best else "memory capacity",
        "best": best and best.name,
        "hot_share": best and best.hot_share,
        "power_watts": best and best.watts,
        "step_parts": best and best.seconds,
        "allreduce_algorithm": best and placer.allreduce[1],
        "platform": server.name,
        "hosts": settings.hosts,
        "hosts_needed": needed,
        "embedding_bytes": model.embedding_bytes,
        "dense_bytes": model.dense_bytes,
        "read_bytes": model.read_bytes,
        "batch": model.batch,
        "assumed": assumed,
    }
    note = _recommendation(placer, best, needed)
    if assumed:
        note += f" {len(assumed)} of the platform's figures are assumed."
    findings = [
        _comparison(placer, choices, note),
        *(_details(placer, choices, best) if best else ()),
    ]
    return Result(metrics, findings)
