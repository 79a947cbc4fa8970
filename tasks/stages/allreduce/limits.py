"""Refusing a direct-connect plan that would take many minutes, or more memory than there is."""

from graphmill.engines.collectives.direct_connect.candidate import AllreducePlan
from graphmill.engines.collectives.direct_connect.planner import MAX_EXACT_PORTS, Planner
from graphmill.engines.errors import Refusal
from graphmill.tasks.stages.allreduce.study import Study

# Device counts times message sizes.
MAX_TIMINGS = 10_000
# A unit of work is the search for trees on one port of one wiring: a millisecond or two.
MAX_WORK = 300_000
# An exact design tries several wirings.
_EXACT_WIRINGS = 3
# A ring of n workers is packed as n paths. So many cables of those paths are a unit of work.
_PATH_CABLES = 1000
# So many pairs of a worker and a port are a unit of work in an all-to-all.
_EXCHANGE_PAIRS = 5000
# For each cable of each tree: while it is packed, and while its row is verified and written.
_PACKED_BYTES, _ROW_BYTES = 20, 100
_SMALLER = "lower --ranks or --ports"


def require_plannable(study: Study, planner: Planner, asked: range, exchanges: bool) -> None:
    """`asked` are the device counts to time, and `exchanges` whether on an all-to-all too."""
    network, flag = planner.network, f"--aggregators {study.settings.aggregators}"
    useful, sizes = network.conventional_devices, len(planner.sizes)
    if len(asked) * sizes > MAX_TIMINGS:
        spare = f", and more than {useful:,} devices cannot help" if asked[-1] > useful else ""
        raise Refusal(
            f"{flag} needs {len(asked) * sizes:,} timings, one for each count and size. The limit "
            f"is {MAX_TIMINGS:,}{spare}; give a narrower range, or fewer --bytes"
        )
    low, high = min(asked[0], useful), min(asked[-1], useful)
    candidates, ports = planner.candidate_counts(), network.workers * network.ports
    timed = max(1, sum(low <= count <= high for count in candidates))
    # A count is also compared with some below it, the more so the more ports a worker has.
    nearby = network.ports // 4 if 0 < low < useful else 0
    bisections = len(candidates).bit_length() if study.settings.target else 0
    designs = min(timed + nearby + bisections * (1 + network.ports // 4), len(candidates))
    # Rings fill the ports that a whole number of full trees leaves.
    whole = range(-(-low // network.tree_devices), network.full_trees(high) + 1)
    paths = network.workers**2 * sum((network.ports - trees) // 2 for trees in whole)

    work = designs * (ports + high) * (_EXACT_WIRINGS if ports <= MAX_EXACT_PORTS else 1)
    work += paths // _PATH_CABLES + exchanges * timed * network.workers * ports // _EXCHANGE_PAIRS
    what = f"planning {network.workers:,} ranks of {network.ports} ports"
    advice = f"narrow {flag}, or {_SMALLER}" if timed > 1 else _SMALLER
    if work > MAX_WORK:
        raise Refusal(
            f"{what} needs {work:,} units of search. The limit is {MAX_WORK:,}, which takes a "
            f"few minutes; {advice}"
        )
    # Each wiring keeps its paths, in 4 bytes a cable, and one is packed at a time.
    packed = network.workers**2 * ((network.ports - whole[0]) // 2) if whole else 0
    _require_memory(study, what, max(_PACKED_BYTES * packed, 4 * paths), advice)


def require_writable(study: Study, plan: AllreducePlan) -> None:
    rows = sum(map(len, plan.packing.trees))
    _require_memory(study, f"a plan of {rows:,} rows", _ROW_BYTES * rows, _SMALLER)


def _require_memory(study: Study, what: str, need: int, advice: str) -> None:
    study.context.cluster.require_memory(
        f"allreduce: {what}", need, advice, libraries="arrow", driver=True
    )
