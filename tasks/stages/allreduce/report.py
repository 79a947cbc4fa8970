"""What the report shows of allreduce."""

from collections.abc import Iterator

from graphmill.configs.units import show_size
from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import ReportSection, rounded_duration
from graphmill.tasks.runtime.results import findings_of, whole_section

_NETWORKS = {"ring": "joined in rings", "aggregation-tree": "with aggregation in the network"}


def sections(planned: Output) -> Iterator[ReportSection]:
    found = findings_of(planned)
    yield whole_section(
        planned,
        "Network forecast",
        shown=[each for each in found if each.topic == "scaling"],
        summary=_summary(planned),
        folded=[each for each in found if each.topic != "scaling"],
        fold_title="Times, plans and wiring",
        position=70,
    )


def _summary(planned: Output) -> str:
    if forecast := planned.metrics.get("forecast"):
        clauses = []
        for algorithm, how in _NETWORKS.items():
            # Rings cannot be wired with one port a worker, except between two.
            if steps := forecast.get(algorithm):
                seconds, ranks = min((seconds, int(ranks)) for ranks, seconds in steps.items())
                clauses.append(f"{rounded_duration(seconds)} on {ranks:,} workers {how}")
        most = max(int(ranks) for steps in forecast.values() for ranks in steps)
        return (
            f"Simulated on up to {most:,} workers, a training step takes at best "
            f"{', or '.join(clauses)}."
        )
    times = [row for row in planned.read("times").to_pylist() if row["basis"] != "bound"]
    best = min(times, key=lambda row: (-row["bytes"], row["seconds"]))
    how = f"{best['algorithm']} on {best['network']}; {best['basis']}"
    return (
        f"The fastest {best['collective']} of {show_size(best['bytes'])} takes "
        f"{rounded_duration(best['seconds'])} ({how})."
    )
