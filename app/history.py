"""What `graphmill runs` shows."""

from datetime import datetime
from typing import Any

from graphmill.configs.addresses import masked
from graphmill.configs.parsing import dotted
from graphmill.storage.runs import Run, Runs
from graphmill.tasks.runtime.findings import Cell, Table


def overview(runs: Runs, run: Run) -> dict[str, Any]:
    state = runs.state(run)
    done = [stage for stage in run.stages.values() if stage["state"] == "completed"]
    stage, cause = (None, None) if state == "completed" else run.stopped_at()
    took = run.ended and datetime.fromisoformat(run.ended) - datetime.fromisoformat(run.started)
    graph = dotted(run.settings).get("load.graph")
    return {
        "run": run.id,
        "flow": run.flow,
        "state": state,
        "started": run.started,
        "seconds": took.total_seconds() if took else None,
        "graph": graph and masked(graph),
        "computed": sum(not stage["cached"] for stage in done),
        "reused": sum(stage["cached"] for stage in done),
        "stage": stage,
        "cause": cause,
    }


def listing(overviews: list[dict[str, Any]]) -> Table:
    columns = ["run", "flow", "state", "seconds", "computed", "reused", "stage", "graph"]
    rows = [{**each, "graph": str(each["graph"] or "").rpartition("/")[2]} for each in overviews]
    cells = [[row[column] for column in columns] for row in rows]
    return Table("Runs", columns, cells, units={"seconds": "seconds"})


def details(runs: Runs, run: Run) -> list[Table]:
    stages = [
        [
            name,
            "reused" if stage.get("cached") else stage["state"],
            stage.get("key"),
            stage.get("cause"),
        ]
        for name, stage in run.stages.items()
    ]
    return [
        Table(f"Run {run.id}: {runs.state(run)}", ["stage", "state", "key", "cause"], stages),
        Table(
            "Metrics", ["metric", "value"], [[name, _cell(v)] for name, v in _metrics(run).items()]
        ),
    ]


def changes(before: Run, after: Run) -> dict[str, dict[str, list[Any]]]:
    """The settings and metrics that differ, each as [before, after]."""
    return {
        "settings": _differences(dotted(before.settings), dotted(after.settings)),
        "metrics": _differences(_metrics(before), _metrics(after)),
    }


def change_tables(before: Run, after: Run) -> list[Table]:
    tables = []
    for kind, changed in changes(before, after).items():
        rows = [
            [name, _cell(old), _cell(new), _change(old, new)]
            for name, (old, new) in changed.items()
        ]
        columns = [kind.removesuffix("s"), before.id, after.id, "change"]
        tables.append(Table(f"Changed {kind}", columns, rows, "" if rows else "None."))
    return tables


def _metrics(run: Run) -> dict[str, Any]:
    return dotted({name: stage.get("metrics", {}) for name, stage in run.stages.items()})


def _differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, list[Any]]:
    pairs = {name: [before.get(name), after.get(name)] for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _change(old: Any, new: Any) -> str | None:
    if type(old) in (int, float) and type(new) in (int, float) and old:
        return f"{(new - old) / abs(old):+.1%}"
    return None


def _cell(value: Any) -> Cell:
    if isinstance(value, list):
        return ", ".join(map(str, value)) if len(value) <= 6 else f"{len(value)} values"
    return value if isinstance(value, Cell) else str(value)
