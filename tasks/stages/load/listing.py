"""Load's files by role. A run records this list, and a resumed run reads the same files."""

from graphmill.configs.addresses import is_database, masked
from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.listing import GraphFiles, list_graph, list_nodes
from graphmill.storage.readers.partitions import hive_keys, may_hold_edges
from graphmill.storage.readers.table_formats import table_format
from graphmill.storage.store import Store

LEFT_OUT = "left out"


def companions_role(edge_file: int) -> str:
    return f"beside {edge_file}"


def list_sources(settings: LoadSettings, store: str) -> dict[str, tuple[str, ...]]:
    if settings.graph is None:
        return {}
    results = _query(settings, settings.graph, store)
    nodes = results.get("--nodes-query", settings.nodes)
    if "--query" in results:
        listed = list_nodes(nodes) if nodes else GraphFiles(())
        files = GraphFiles((results["--query"],), listed.nodes, left_out=listed.left_out)
    else:
        files = list_graph(settings.graph, nodes)
    # A table's own statistics say which of its files the window needs.
    edges = files.edges if table_format(files.edges[0]) else _within_window(files.edges, settings)
    roles = {companions_role(at): files.companions.get(file, ()) for at, file in enumerate(edges)}
    roles[LEFT_OUT] = files.left_out
    return {"edges": edges, "nodes": files.nodes, **{r: urls for r, urls in roles.items() if urls}}


def _within_window(files: tuple[str, ...], settings: LoadSettings) -> tuple[str, ...]:
    name, key = settings.graph_name, (settings.partition_key or "none").casefold()
    if key != "none" and not any(key in hive_keys(file) for file in files):
        raise InputError(f"{name}: --partition-key {key!r} is the key of none of its folders")
    if not (needed := tuple(file for file in files if may_hold_edges(file, settings))):
        raise InputError(
            f"{name}: has no partition {settings.window}; its last file is {files[-1]}, and "
            "--partition-key none would read it all the same"
        )
    return needed


def _query(settings: LoadSettings, graph: str, store: str) -> dict[str, str]:
    """Run the queries, if there are any. Gives each result's file, by the query's flag."""
    by_database: dict[str, dict[str, str]] = {}
    for address, query, flag in (
        (graph, settings.query, "--query"),
        (settings.nodes or (settings.nodes_query and graph), settings.nodes_query, "--nodes-query"),
    ):
        if address and query:
            by_database.setdefault(address, {})[flag] = query
        elif address and is_database(address):
            raise InputError(
                f"{masked(address)}: is a database, so say what to read: {flag} 'SELECT … FROM …'"
            )
    if not by_database:
        return {}
    from graphmill.storage.databases import run_queries

    return {
        flag: file
        for address, queries in by_database.items()
        for flag, file in run_queries(address, queries, Store.open(store)).items()
    }
