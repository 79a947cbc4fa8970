"""The mine stage's body: patterns without times, then those in time order, then their tables."""

from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.stage import Result
from graphmill.tasks.stages.mine import findings, need, resident
from graphmill.tasks.stages.mine.request import Mined, MiningRequest, read_request
from graphmill.tasks.stages.mine.static import mine_static
from graphmill.tasks.stages.mine.tables import count_table


@explain_gpu_oom("mine")
def run(context: Context) -> Result:
    try:
        return _run(context)
    finally:
        resident.release()


def _run(context: Context) -> Result:
    request = read_request(context)
    context.seconds.update(prepare=0.0, compile=0.0, kernel=0.0)
    if need.must_divide(context, request):
        from graphmill.tasks.stages.mine import divided

        mined = Mined()
        divided.count(context, request, mined)
    else:
        mined = _mine_whole(context, request)
    if mined.jobs:
        context.draft.write("counts", count_table(*mined.jobs, count=mined.totals))
    if mined.columns:
        context.draft.write("per_vertex", context.graph.with_ids(mined.columns))
        mined.shown += findings.top_vertices(context.graph, mined.columns)
    metrics = {"engine": "graphmill", **mined.metrics}
    return Result(metrics, mined.shown, "gpu" if mined.on_gpu else "cpu")


def _mine_whole(context: Context, request: MiningRequest) -> Mined:
    settings, timed, mined = context.settings.mine, None, Mined()
    if settings.uses_events:
        from graphmill.tasks.stages.mine.timed import TimedRun

        # Planned first, so that a refusal does not wait for the other patterns.
        timed = TimedRun(context, request)
    if settings.uses_edges:
        mined = mine_static(context, request)
        resident.release()
    if timed:
        timed.mine(mined)
    return mined
