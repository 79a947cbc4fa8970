"""Each built-in stage as a Python function.

Generated from the settings by `python -m graphmill.reference --write`. Do not edit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack

from graphmill.configs.base import Section
from graphmill.tasks.runtime.calls import call_stage
from graphmill.tasks.runtime.results import StageResult

# A number that is given for text is read as it is written.
Text = str | float
Path = str | PathLike[str]
WholeSection = Mapping[str, Any] | Section


__all__ = [
    "allreduce",
    "approximate",
    "communities",
    "embeddings",
    "features",
    "load",
    "mine",
    "partition",
    "place",
    "predict",
    "rank",
    "recommend",
    "train",
    "traverse",
]


class CommonOptions(TypedDict, total=False):
    device: Literal["auto", "cpu", "gpu"]
    engine: Literal["graphmill", "cugraph"]
    workers: int | None
    threads: int | None
    scheduler: Text | None
    memory_limit: Text | None
    working_memory: Text | None
    store: Path
    output: Path | None
    csv: bool
    seed: int
    load: WholeSection
    mine: WholeSection
    traverse: WholeSection
    communities: WholeSection
    rank: WholeSection
    partition: WholeSection
    approximate: WholeSection
    train: WholeSection
    predict: WholeSection
    recommend: WholeSection
    embeddings: WholeSection
    allreduce: WholeSection
    place: WholeSection
    report: WholeSection
    compare: WholeSection
    cluster: WholeSection
    notify: WholeSection


class GraphOptions(CommonOptions, total=False):
    nodes: object
    directed: bool | None
    format: Literal["edgelist", "parquet", "mtx", "metis", "dimacs", "konect", "graphalytics", "lg", "graphml", "gml", "delta", "iceberg", "sql", "jsonl", "xlsx", "npz", "pajek", "ogb"] | None
    query: Text | None
    nodes_query: Text | None
    sheet: Text | None
    nodes_sheet: Text | None
    src: Text | None
    dst: Text | None
    weight: Text | None
    bipartite: bool
    duplicates: Literal["first", "sum", "min", "count"] | None
    time: Text | None
    time_format: Text | None
    since: str | float | date | timedelta | None
    until: str | float | date | timedelta | None
    max_age: str | timedelta | None
    partition_key: Text | None
    missing_ends: Literal["refuse", "drop"] | None
    null_values: Sequence[Text] | Text | None
    header: bool | None
    delimiter: Literal["comma", "tab", "semicolon", "pipe", "space", "ctrl-a"] | Text | None
    comments: bool | None
    decimal: Literal["point", "comma"] | None
    encoding: Text | None
    id_column: Text | None
    label_column: Text | None
    default_label: Text | None
    features: Sequence[Text] | Text | None
    missing_features: Literal["refuse", "zero"]


class RunOptions(GraphOptions, total=False):
    approximations: Sequence[Literal["none", "sample", "summary", "ghost", "halo", "refresh"]] | Literal["none", "sample", "summary", "ghost", "halo", "refresh"]
    overlaps: Sequence[float] | float
    seeds: int
    patterns: Sequence[Text] | Text
    induced: bool
    motifs: int | None
    by_direction: bool
    triads: bool
    within: Text | None
    equal_times: bool
    temporal_motifs: bool
    around: Sequence[Text] | Text
    around_side: Literal["src", "dst"] | None
    significance: int | None
    per_vertex: bool
    list: bool
    limit: int | None
    frequent: int | None
    support: int | None
    estimate: bool
    estimate_share: float
    estimate_seconds: float
    explain: bool
    algorithms: Sequence[Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]] | Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]
    personalise: Sequence[Text] | Text
    side: Literal["src", "dst"] | None
    damping: float
    tolerance: float
    max_iterations: int
    iterations: int | None
    weighted: bool
    samples: int | None
    blocking: Literal["auto", "none", "tocab-pull", "tocab-push", "bins"]
    block_vertices: int | None
    parts: int
    method: Literal["metis", "multilevel", "stream", "random"]
    approximation: Literal["none", "sample", "summary", "ghost", "halo", "refresh"]
    overlap: float
    model: Literal["gcn", "sage"]
    layers: int
    hidden: int
    epochs: int
    dropout: float
    learning_rate: float
    weight_decay: float
    patience: int
    class_weights: Literal["auto", "none", "balanced"]
    positive: Text | None
    unlabelled: Literal["ignore", "negative"]
    top_k: Sequence[int] | int
    structural: bool
    scaling: Literal["auto", "none", "standard"]
    sync_every: int
    refresh_every: int
    wire: Literal["fp32", "bf16"]
    precision: Literal["fp32", "bf16"]
    embedding_dim: int
    embedding_cache: float
    embedding_learning_rate: float
    spill_dir: Text | None
    checkpoint_every: int
    restarts: int
    rank_timeout: float
    model_file: Path | None
    resolution: float
    hops: int
    columns: Sequence[Text] | Text
    models: str | Sequence[Literal["trees", "sage"]]
    reasons: int
    with_train: bool
    temperature: float | None
    top: int
    test: object


def load(
    graph: object,
    *,
    nodes: object = None,
    directed: bool | None = None,
    format: Literal["edgelist", "parquet", "mtx", "metis", "dimacs", "konect", "graphalytics", "lg", "graphml", "gml", "delta", "iceberg", "sql", "jsonl", "xlsx", "npz", "pajek", "ogb"] | None = None,
    query: Text | None = None,
    nodes_query: Text | None = None,
    sheet: Text | None = None,
    nodes_sheet: Text | None = None,
    src: Text | None = None,
    dst: Text | None = None,
    weight: Text | None = None,
    bipartite: bool = False,
    duplicates: Literal["first", "sum", "min", "count"] | None = None,
    time: Text | None = None,
    time_format: Text | None = None,
    since: str | float | date | timedelta | None = None,
    until: str | float | date | timedelta | None = None,
    max_age: str | timedelta | None = None,
    partition_key: Text | None = None,
    missing_ends: Literal["refuse", "drop"] | None = None,
    null_values: Sequence[Text] | Text | None = None,
    header: bool | None = None,
    delimiter: Literal["comma", "tab", "semicolon", "pipe", "space", "ctrl-a"] | Text | None = None,
    comments: bool | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: Text | None = None,
    id_column: Text | None = None,
    label_column: Text | None = None,
    default_label: Text | None = None,
    features: Sequence[Text] | Text | None = None,
    missing_features: Literal["refuse", "zero"] = "refuse",
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[CommonOptions],
) -> StageResult:
    """Read a graph file, and store its vertices and edges as Parquet.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        nodes: A table of vertices: id, and any of label, split and features.
        directed: Whether edges have a direction. By default what the format states, else
            undirected.
        format: The graph's format. By default its content decides.
        query: The query that gives the edges, if GRAPH is a database's URL.
        nodes_query: The query that gives the node table, from the database of --nodes or GRAPH.
        sheet: The workbook's sheet of edges. By default 'edges', or the only one.
        nodes_sheet: The sheet of the workbook of --nodes. By default 'nodes' or 'vertices', or the
            only one.
        src: The column of sources: a name, or a number from 1.
        dst: The column of targets: a name, or a number from 1.
        weight: The column of weights: a name, a number from 1, or 'none'.
        bipartite: Sources and targets are separate id spaces.
        duplicates: What a repeated edge weighs: its first weight (the default), their sum, the
            smallest, or how often it occurs.
        time: The column of times: a name, a number from 1, or the key of the Hive folders.
        time_format: How times are written: seconds, milliseconds, microseconds, nanoseconds or days
            since 1970, excel, or a strptime pattern such as %d/%m/%Y. Needed only where they could
            be read in two ways.
        since: Leave out earlier edges: a date, a time, or an age such as 30d.
        until: Leave out edges of this moment and later; also 'now' or 'today'.
        max_age: Fail if the newest edge is older than this, such as 36h.
        partition_key: The Hive key whose folders are skipped outside the window, or 'none'. By
            default the time column's name, date, dt, ds, day or year.
        missing_ends: What to do with a row whose source or target is null. By default it is
            refused.
        null_values: Further spellings of null, separated by commas. \\N always is one, and NA, NaN
            and NULL are among numbers.
        header: Whether an edge list starts with column names. By default its content decides.
        delimiter: What separates an edge list's columns: comma, tab, semicolon, pipe, space,
            ctrl-a, or the characters themselves. By default its content decides.
        comments: Whether lines that start with # or % are comments. Needed only where one could be
            data.
        decimal: The decimal mark of numbers in text. Needed only where 1,234 could be either.
        encoding: The encoding of text files, such as shift_jis. By default UTF-8, UTF-16 or cp1252.
        id_column: The node table's column of ids.
        label_column: The node table's column of labels.
        default_label: The label of every row of a node table that has no label column, such as a
            list of ids.
        features: The node table's feature columns, separated by commas, or 'none'. By default the
            list column 'features', else every other numeric column. Text columns are categories.
        missing_features: What to do when a vertex or a cell has no value in a node table with
            features.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: `store`, `output`, `workers` and the other shared settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("load", locals())


def mine(
    graph: object,
    *,
    patterns: Sequence[Text] | Text = (),
    induced: bool = False,
    motifs: int | None = None,
    by_direction: bool = False,
    triads: bool = False,
    within: Text | None = None,
    equal_times: bool = False,
    temporal_motifs: bool = False,
    around: Sequence[Text] | Text = (),
    around_side: Literal["src", "dst"] | None = None,
    significance: int | None = None,
    per_vertex: bool = False,
    list: bool = False,
    limit: int | None = None,
    frequent: int | None = None,
    support: int | None = None,
    estimate: bool = False,
    estimate_share: float = 0.05,
    estimate_seconds: float = 20.0,
    explain: bool = False,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Count or list patterns, take a motif census, or find frequent subgraphs.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        patterns: A pattern to count: wedge, triangle, diamond, tailed-triangle, house, pentagon,
            K-clique, K-cycle, K-path, K-star, or edges such as 0-1,1-2,2-0. With direction: feed-
            forward, bi-fan, directed-K-cycle, K-fan-in, K-fan-out, or arcs such as 0->1,1->2,2->0.
            Vertex labels follow a colon, as in triangle:a,a,b. With nothing else asked for:
            triangle and 4-cycle.
        induced: Match a pattern only where its vertices have no further edge.
        motifs: Count every connected induced subgraph of 3, 4 or 5 vertices.
        by_direction: With --motifs 3 or 4, tell motifs apart by their arrows: 13 or 199 classes.
        triads: Count the 13 connected triads of a directed graph.
        within: Match events in time order: a pattern's arcs in the order written, the last at most
            this long after the first, such as 90min or 7d. One pattern can have a window of its
            own, as in '3-fan-in within 1h'.
        equal_times: Let an event of a match have the same time as the one before it. For times that
            are whole days.
        temporal_motifs: Count the 36 motifs of three events on up to three vertices. Needs
            --within.
        around: Keep only the matches that hold one of these vertices.
        around_side: In a bipartite graph, the side that holds the vertices of --around. Needed only
            for an id that both sides have.
        significance: Compare each count with those in N rewirings of the graph that keep every
            degree.
        per_vertex: Also count the matches that hold each vertex.
        list: Write the matches themselves.
        limit: List at most this many matches of each pattern.
        frequent: Find the frequent labelled patterns of 1 to EDGES edges.
        support: The minimum-image support of a frequent pattern.
        estimate: Count a sample, and give a confidence interval and the time of the exact run.
        estimate_share: The share of chunks that an estimate samples.
        estimate_seconds: The time that an estimate may take, once the graph is in memory.
        explain: Print the plans, and write the generated source beside them.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("mine", locals())


def traverse(
    graph: object,
    *,
    algorithms: Sequence[Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]] | Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"] = ("pagerank", "components"),
    source: Text | None = None,
    personalise: Sequence[Text] | Text = (),
    side: Literal["src", "dst"] | None = None,
    damping: float = 0.85,
    tolerance: float = 1e-06,
    max_iterations: int = 1000,
    iterations: int | None = None,
    weighted: bool = False,
    samples: int | None = None,
    blocking: Literal["auto", "none", "tocab-pull", "tocab-push", "bins"] = "auto",
    block_vertices: int | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Compute PageRank, distances, betweenness, components or core numbers.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        algorithms: What to compute. Each gives a column of the table `values`.
        source: The vertex that bfs and sssp start from.
        personalise: Personalise PageRank: the walk restarts only at these vertices.
        side: In a bipartite graph, the side that holds the source and the personalised vertices.
            Needed only for an id that both sides have.
        damping: The chance that PageRank's walk follows an edge.
        tolerance: PageRank stops once it is this close to the exact ranks, in L1.
        max_iterations: PageRank gives up here, with a warning and the ranks so far.
        iterations: Run exactly N PageRank iterations, with no convergence test.
        weighted: Use edge weights: as strengths in PageRank, and as lengths in betweenness.
        samples: Estimate betweenness from N random sources, not from all.
        blocking: How the graph is cut to fit the cache. It changes only the speed.
        block_vertices: Vertices in a block, rounded down to a power of two. By default it follows
            the cache.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("traverse", locals())


def communities(
    graph: object,
    *,
    resolution: float = 1.0,
    weighted: bool = False,
    iterations: int | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Find communities: groups of vertices with many edges among them.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        resolution: Modularity's resolution. A higher one gives more and smaller communities.
        weighted: Count each edge by its weight.
        iterations: Passes of the Leiden algorithm on a CPU, each from the last one's result.
            Default: 2, and up to 20 on a small graph.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("communities", locals())


def features(
    graph: object,
    *,
    hops: int = 2,
    columns: Sequence[Text] | Text = (),
    patterns: Sequence[Text] | Text = (),
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Make one table of each vertex's features, and of its neighbours'.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        hops: How many steps away the columns of neighbours reach.
        columns: Make exactly these columns, in this order, such as those of an earlier table that a
            model was trained on. By default they are chosen to suit the graph.
        patterns: A pattern to count: wedge, triangle, diamond, tailed-triangle, house, pentagon,
            K-clique, K-cycle, K-path, K-star, or edges such as 0-1,1-2,2-0. With direction: feed-
            forward, bi-fan, directed-K-cycle, K-fan-in, K-fan-out, or arcs such as 0->1,1->2,2->0.
            Vertex labels follow a colon, as in triangle:a,a,b. With nothing else asked for:
            triangle and 4-cycle.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("features", locals())


def rank(
    graph: object,
    *,
    positive: Text | None = None,
    unlabelled: Literal["ignore", "negative"] = "ignore",
    top_k: Sequence[int] | int = (10, 100, 1000),
    models: str | Sequence[Literal["trees", "sage"]] = ("trees", "sage"),
    reasons: int = 1000,
    with_train: bool = False,
    restarts: int = 3,
    rank_timeout: float = 600.0,
    patterns: Sequence[Text] | Text = (),
    algorithms: Sequence[Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]] | Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"] = ("pagerank", "components"),
    hops: int = 2,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Rank the vertices by their chance of having one label, and give the reasons.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        positive: The label to look for. Required.
        unlabelled: What a vertex without a label is: negative suits a list of known positives.
        top_k: Report the precision of the first K.
        models: What to try: boosted trees, GraphSAGE, or both and their blend.
        reasons: Give reasons for the first N vertices of the list.
        with_train: In a pipeline, run train too, although its own settings are all at their
            defaults.
        restarts: How often training restarts after losing a worker.
        rank_timeout: Seconds that a rank waits for its peers before it gives up.
        patterns: A pattern to count: wedge, triangle, diamond, tailed-triangle, house, pentagon,
            K-clique, K-cycle, K-path, K-star, or edges such as 0-1,1-2,2-0. With direction: feed-
            forward, bi-fan, directed-K-cycle, K-fan-in, K-fan-out, or arcs such as 0->1,1->2,2->0.
            Vertex labels follow a colon, as in triangle:a,a,b. With nothing else asked for:
            triangle and 4-cycle.
        algorithms: What to compute. Each gives a column of the table `values`.
        hops: How many steps away the columns of neighbours reach.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("rank", locals())


def partition(
    graph: object,
    *,
    parts: int = 4,
    method: Literal["metis", "multilevel", "stream", "random"] = "metis",
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Split the vertices into balanced parts with few edges between them.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        parts: Number of parts. The default shrinks to fit a graph of fewer vertices.
        method: metis cuts the fewest edges; multilevel cuts about as few in a fraction of the time
            and memory; stream reads the edges once and never holds them; random ignores them. Each
            of the first two gives way to the next where it would not fit in memory.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("partition", locals())


def approximate(
    graph: object,
    *,
    approximation: Literal["none", "sample", "summary", "ghost", "halo", "refresh"] = "ghost",
    overlap: float = 0.1,
    parts: int = 4,
    method: Literal["metis", "multilevel", "stream", "random"] = "metis",
    patterns: Sequence[Text] | Text = (),
    algorithms: Sequence[Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]] | Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"] = ("pagerank", "components"),
    model: Literal["gcn", "sage"] = "gcn",
    structural: bool = False,
    scaling: Literal["auto", "none", "standard"] = "auto",
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Build each part's training data, with stand-ins for the rest of the graph.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        approximation: What stands for a part's outside neighbours: nothing (none), some of them
            (sample), their centroids (summary), a mean for each boundary vertex (ghost), all
            (halo), or no rows but a correction that training renews every --refresh-every epochs
            (refresh).
        overlap: Extra rows as a share of the part's size, for sample and summary.
        parts: Number of parts. The default shrinks to fit a graph of fewer vertices.
        method: metis cuts the fewest edges; multilevel cuts about as few in a fraction of the time
            and memory; stream reads the edges once and never holds them; random ignores them. Each
            of the first two gives way to the next where it would not fit in memory.
        patterns: A pattern to count: wedge, triangle, diamond, tailed-triangle, house, pentagon,
            K-clique, K-cycle, K-path, K-star, or edges such as 0-1,1-2,2-0. With direction: feed-
            forward, bi-fan, directed-K-cycle, K-fan-in, K-fan-out, or arcs such as 0->1,1->2,2->0.
            Vertex labels follow a colon, as in triangle:a,a,b. With nothing else asked for:
            triangle and 4-cycle.
        algorithms: What to compute. Each gives a column of the table `values`.
        model: GCN, or GraphSAGE with the mean aggregator.
        structural: Add degrees, edge counts, weight totals, centralities and pattern counts as
            features. Always on for a graph with neither features nor embeddings.
        scaling: standard gives each given feature mean 0 and variance 1; auto does so only when
            some feature is large.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("approximate", locals())


def train(
    graph: object,
    *,
    model: Literal["gcn", "sage"] = "gcn",
    layers: int = 2,
    hidden: int = 64,
    epochs: int = 200,
    dropout: float = 0.5,
    learning_rate: float = 0.01,
    weight_decay: float = 0.0005,
    patience: int = 50,
    class_weights: Literal["auto", "none", "balanced"] = "auto",
    positive: Text | None = None,
    unlabelled: Literal["ignore", "negative"] = "ignore",
    top_k: Sequence[int] | int = (10, 100, 1000),
    structural: bool = False,
    scaling: Literal["auto", "none", "standard"] = "auto",
    sync_every: int = 1,
    refresh_every: int = 10,
    wire: Literal["fp32", "bf16"] = "fp32",
    precision: Literal["fp32", "bf16"] = "fp32",
    embedding_dim: int = 0,
    embedding_cache: float = 1.0,
    embedding_learning_rate: float = 0.03,
    spill_dir: Text | None = None,
    checkpoint_every: int = 10,
    restarts: int = 3,
    rank_timeout: float = 600.0,
    parts: int = 4,
    method: Literal["metis", "multilevel", "stream", "random"] = "metis",
    patterns: Sequence[Text] | Text = (),
    algorithms: Sequence[Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"]] | Literal["pagerank", "bfs", "sssp", "betweenness", "components", "cores"] = ("pagerank", "components"),
    approximation: Literal["none", "sample", "summary", "ghost", "halo", "refresh"] = "ghost",
    overlap: float = 0.1,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Train a GCN or GraphSAGE node classifier on the parts.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        model: GCN, or GraphSAGE with the mean aggregator.
        layers: Graph layers: 2 or 3.
        hidden: Width of the hidden layers.
        epochs: Most training steps; each covers the whole graph.
        dropout: Share of hidden values dropped in training.
        learning_rate: Adam's step size.
        weight_decay: L2 penalty on the dense weights.
        patience: Stop after this many epochs in which neither the validation score nor its loss
            improved; 0 never stops early.
        class_weights: balanced makes every class count equally, in the loss and in validation; auto
            does so with --positive.
        positive: Rank the vertices by their chance of having this label, and keep the epoch with
            the best average precision.
        unlabelled: What a vertex without a label is: negative suits a list of known positives.
        top_k: With --positive, report the precision of the first K.
        structural: Add degrees, edge counts, weight totals, centralities and pattern counts as
            features. Always on for a graph with neither features nor embeddings.
        scaling: standard gives each given feature mean 0 and variance 1; auto does so only when
            some feature is large.
        sync_every: 1 averages gradients every step; N averages parameters every N steps.
        refresh_every: With --approximation refresh, epochs between exchanges across the cut; a
            fifth as many in the first two periods. The model is validated at those epochs.
        wire: Number format between ranks. Sums are always taken in float32.
        precision: Number format of the stored rows and the dense products. Weights stay float32.
        embedding_dim: Width of a learnable embedding for every vertex; 0 for none.
        embedding_cache: Share of the embedding table kept in fast memory, hottest rows first.
        embedding_learning_rate: Step size of the embedding table's row-wise Adagrad.
        spill_dir: Folder on each worker for streamed parts and the embeddings' slow tier. Default:
            the temporary folder.
        checkpoint_every: Epochs between checkpoints; 0 for none.
        restarts: How often training restarts after losing a worker.
        rank_timeout: Seconds that a rank waits for its peers before it gives up.
        parts: Number of parts. The default shrinks to fit a graph of fewer vertices.
        method: metis cuts the fewest edges; multilevel cuts about as few in a fraction of the time
            and memory; stream reads the edges once and never holds them; random ignores them. Each
            of the first two gives way to the next where it would not fit in memory.
        patterns: A pattern to count: wedge, triangle, diamond, tailed-triangle, house, pentagon,
            K-clique, K-cycle, K-path, K-star, or edges such as 0-1,1-2,2-0. With direction: feed-
            forward, bi-fan, directed-K-cycle, K-fan-in, K-fan-out, or arcs such as 0->1,1->2,2->0.
            Vertex labels follow a colon, as in triangle:a,a,b. With nothing else asked for:
            triangle and 4-cycle.
        algorithms: What to compute. Each gives a column of the table `values`.
        approximation: What stands for a part's outside neighbours: nothing (none), some of them
            (sample), their centroids (summary), a mean for each boundary vertex (ghost), all
            (halo), or no rows but a correction that training renews every --refresh-every epochs
            (refresh).
        overlap: Extra rows as a share of the part's size, for sample and summary.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("train", locals())


def predict(
    graph: object,
    *,
    model_file: Path | None = None,
    top_k: Sequence[int] | int = (10, 100, 1000),
    spill_dir: Text | None = None,
    reasons: int = 1000,
    top: int = 20,
    test: object = None,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Score a graph with a saved model.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        model_file: The model.safetensors that rank, recommend or train wrote.
        top_k: With --positive, report the precision of the first K.
        spill_dir: Folder on each worker for streamed parts and the embeddings' slow tier. Default:
            the temporary folder.
        reasons: Give reasons for the first N vertices of the list.
        top: Items to recommend to each user.
        test: Held-out edges, read as GRAPH is. They are only used to measure recall and NDCG.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("predict", locals())


def recommend(
    graph: object,
    *,
    embedding_dim: int = 128,
    embedding_cache: float | None = None,
    epochs: int = 100,
    temperature: float | None = None,
    wire: Literal["fp32", "bf16"] = "fp32",
    spill_dir: Text | None = None,
    checkpoint_every: int = 5,
    restarts: int = 3,
    rank_timeout: float = 600.0,
    top: int = 20,
    model: Literal["auto", "embedding", "filter"] = "auto",
    test: object = None,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Give each user the items that they are most likely to take next.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        embedding_dim: Width of the vectors.
        embedding_cache: Share of the embedding table kept in fast memory, hottest rows first. By
            default as much as fits.
        epochs: Most validated passes over the edges. Training usually stops sooner.
        temperature: The softmax's temperature; a lower one keeps finer detail. By default
            validation chooses.
        wire: Number format between ranks. Sums are always taken in float32.
        spill_dir: Folder on each CPU worker for the slow tier's file. Default: the temporary
            folder.
        checkpoint_every: Epochs between checkpoints; 0 for none.
        restarts: How often training restarts after losing a worker.
        rank_timeout: Seconds that a rank waits for its peers before it gives up.
        top: Items to recommend to each user.
        model: auto fits both models, and keeps one or their blend, as validation decides.
        test: Held-out edges, read as GRAPH is. They are only used to measure recall and NDCG.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("recommend", locals())


def embeddings(
    graph: object,
    *,
    embedding_dim: int = 128,
    embedding_cache: float | None = None,
    epochs: int = 100,
    temperature: float | None = None,
    wire: Literal["fp32", "bf16"] = "fp32",
    spill_dir: Text | None = None,
    checkpoint_every: int = 5,
    restarts: int = 3,
    rank_timeout: float = 600.0,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[GraphOptions],
) -> StageResult:
    """Learn a vector for every vertex from the edges alone.

    Args:
        graph: A path, a glob, a URL, a table of edges, a SciPy matrix, a NetworkX graph or a
            result.
        embedding_dim: Width of the vectors.
        embedding_cache: Share of the embedding table kept in fast memory, hottest rows first. By
            default as much as fits.
        epochs: Most validated passes over the edges. Training usually stops sooner.
        temperature: The softmax's temperature; a lower one keeps finer detail. By default
            validation chooses.
        wire: Number format between ranks. Sums are always taken in float32.
        spill_dir: Folder on each CPU worker for the slow tier's file. Default: the temporary
            folder.
        checkpoint_every: Epochs between checkpoints; 0 for none.
        restarts: How often training restarts after losing a worker.
        rank_timeout: Seconds that a rank waits for its peers before it gives up.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: The keywords of `load`, and `store`, `output`, `workers` and the other shared
            settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("embeddings", locals())


def allreduce(
    *,
    ranks: int | None = None,
    bytes: Sequence[Text] | Text = (),
    bandwidth: Text = "100Gbit",
    latency: Text = "1us",
    collective: Literal["allreduce", "all-to-all"] = "allreduce",
    ports: int | None = None,
    aggregators: Text | None = None,
    aggregator_ports: int | None = None,
    target: Text | None = None,
    topologies: Sequence[Path] | Path = (),
    platform: Path | None = None,
    hosts: int | None = None,
    calibrate: Path | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[CommonOptions],
) -> StageResult:
    """Time collectives on a cluster network, and plan its wiring.

    Args:
        ranks: Workers that take part. Default: what the platform or topology file holds, else one
            for each part trained, else 16.
        bytes: Size of one rank's buffer, such as 64MiB. Default: what training sent, else 64MiB.
        bandwidth: One link, one way: 100Gbit, or bytes a second.
        latency: One hop: 1us, or seconds.
        collective: The collective to time.
        ports: Ports of each worker in a reconfigurable direct-connect network. Default: 4.
        aggregators: Aggregation devices: a count, or a range such as 0..20. Default: enough for a
            full tree on every port.
        aggregator_ports: Ports of each aggregation device. Default: 8.
        target: Find the fewest devices that finish the largest size in this time.
        topologies: Fixed wiring: switch, aggregating-switch, ring, torus, torus:4x4x4, hypercube,
            twisted-hypercube, hybrid-cube-mesh, full-mesh, nodes, nodes:4, or a YAML file.
        platform: A server's own wiring: zion, big-basin, hgx-h100, or a YAML file.
        hosts: Servers of that platform. Default: as many as the ranks need.
        calibrate: Measured times, as nccl-tests prints them or as CSV (bytes,time_us).
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: `store`, `output`, `workers` and the other shared settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("allreduce", locals())


def place(
    *,
    platform: Path = "zion",
    hosts: int = 1,
    run: Text | None = None,
    embedding_bytes: Text | None = None,
    dense_bytes: Text | None = None,
    read_bytes: Text | None = None,
    batch: int | None = None,
    skew: float | None = None,
    accelerator_topology: Text | None = None,
    accelerator: Path | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Unpack[CommonOptions],
) -> StageResult:
    """Compare embedding tables in accelerator memory, in host memory, and split by heat.

    Args:
        platform: zion, big-basin, hgx-h100, or a YAML file.
        hosts: Servers of that platform.
        run: Take the sizes from this run's training.
        embedding_bytes: Size of the embedding tables, such as 500GB.
        dense_bytes: Size of the dense model, which every accelerator holds.
        read_bytes: Embedding rows read in a step, by all accelerators. Default: what training read,
            else 4 KiB a sample.
        batch: Samples in a step, over all accelerators. Default: training's, else 65,536.
        skew: The share of reads that the hottest fifth of the rows takes. Default: what training
            measured, else 0.8.
        accelerator_topology: Rewire each server's accelerators: switch, aggregating-switch, ring,
            torus, hypercube, twisted-hypercube, hybrid-cube-mesh or full-mesh.
        accelerator: Fit the accelerator module of this other platform or YAML file.
        force: Recompute this stage even if the store has its output.
        quiet: Show no progress and no warnings.
        **options: `store`, `output`, `workers` and the other shared settings.

    Returns:
        The stage's metrics and tables, reused from the store where nothing has changed.

    Raises:
        InputError: The input or a setting is wrong. The message names the place and the cause.
    """
    return call_stage("place", locals())
