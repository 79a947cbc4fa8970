"""The report's sections: the graph's own, and then those that the stages make."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from graphmill.configs.times import show_moment
from graphmill.storage.outputs import Output
from graphmill.tasks.data.graph import StoredGraph
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.findings import ReportSection, cell_text, counted
from graphmill.tasks.runtime.results import findings_of, whole_section
from graphmill.tasks.runtime.stage import resolved
from graphmill.tasks.stages.report.degrees import Degrees, degree_findings

_LIMITS = {"since": "since", "until": "before"}
# Whoever works through a ranked list cares least for these.
_LAST_BESIDE_A_LIST = ("partition", "allreduce", "place")


def arrange(inputs: Mapping[str, Output], degrees: Sequence[Degrees]) -> list[ReportSection]:
    sections = [_graph_section(StoredGraph.of(inputs["load"]), degrees)]
    sections += [each for name in inputs if name != "load" for each in _sections(inputs[name])]
    by_anchor: dict[str, ReportSection] = {}
    for section in sorted(sections, key=lambda each: each.position):
        first = by_anchor.get(section.anchor)
        by_anchor[section.anchor] = _merged(first, section) if first else section
    last = _LAST_BESIDE_A_LIST if "suspects" in by_anchor else ()
    return sorted(by_anchor.values(), key=lambda section: section.anchor in last)


def _sections(output: Output) -> Iterable[ReportSection]:
    if (make := registry.stages()[output.stage].report) is None:
        return [whole_section(output, output.stage.replace("_", " ").capitalize())]
    return resolved(make)(output)


def _merged(first: ReportSection, second: ReportSection) -> ReportSection:
    return replace(
        first,
        summary=f"{first.summary} {second.summary}".strip(),
        warnings=[*first.warnings, *second.warnings],
        shown=[*first.shown, *second.shown],
        folded=[*first.folded, *second.folded],
        tiles={**first.tiles, **second.tiles},
    )


def _graph_section(graph: StoredGraph, degrees: Sequence[Degrees]) -> ReportSection:
    kind = "A directed" if graph.directed else "An undirected"
    text = (
        f"{'A bipartite' if graph.bipartite else kind} graph of "
        f"{counted(graph.vertices, 'vertex', 'vertices')} and {counted(graph.edges, 'edge')}."
    )
    for each in degrees:
        text += f" The mean {each.kind} is {each.mean:,.1f}, and the largest {each.largest:,}."
    if window := {end: show_moment(moment) for end, moment in graph.window.items()}:
        text += f" The edges date from {window['oldest']} to {window['newest']}."
    if limits := [f"{word} {window[end]}" for end, word in _LIMITS.items() if end in window]:
        text += f" Only edges {' and '.join(limits)} were read."
    tiles = {"vertices": cell_text(graph.vertices), "edges": cell_text(graph.edges)}
    shown = [*findings_of(graph), *degree_findings(degrees)]
    return whole_section(graph, "The graph", shown=shown, summary=text, tiles=tiles, position=0)
