"""`--explain`: the plans in words, and their generated source as files."""

from collections.abc import Mapping
from typing import Any

from graphmill.engines.mining.cpu.source import numba_source
from graphmill.engines.mining.cuda.source import cuda_source
from graphmill.engines.mining.explain import describe_job, describe_term, term_name
from graphmill.engines.mining.job import MiningJob
from graphmill.engines.mining.listing import ListingPlan
from graphmill.engines.mining.plan import SearchPlan
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Finding, Table


def explain(
    context: Context, job: MiningJob, listings: Mapping[str, ListingPlan]
) -> tuple[dict[str, Any], Finding]:
    """Metrics that hold the text and the folder of sources, and the text as a finding."""
    lines = describe_job(job).split("\n")
    plans = {term_name(i): term for i, term in enumerate(job.terms) if isinstance(term, SearchPlan)}
    searches = [
        (name, search.plan)
        for name, listing in listings.items()
        for search in (listing, *listing.others)
        if search.plan
    ]
    for number, (name, plan) in enumerate(searches, 1):
        plans[f"L{number}"] = plan
        first, *rest = describe_term(plan)
        lines += [f"L{number} lists {name}: {first}", *(f"    {line}" for line in rest)]
    metrics: dict[str, Any] = {"plan": "\n".join(lines)}
    for name, plan in plans.items():
        sources = {"py": numba_source(plan)}
        # A loop over a table is never planned for a GPU.
        sources |= {} if plan.table_loops else {"cu": cuda_source(plan)}
        for suffix, source in sources.items():
            file = context.draft.attach(f"source/{name}.{suffix}", source.encode())
            metrics["source_folder"] = file.rpartition("/")[0]
    note = "The generated source is in the output's `source` folder." if plans else ""
    return metrics, Table("Plan", ("step",), [[line] for line in lines], note)
