"""What is shown of the communities: the largest, how they link, and the spread of sizes."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmill.storage.outputs import Output
from graphmill.tasks.runtime.findings import (
    Chart,
    Diagram,
    Finding,
    ReportSection,
    Table,
    cell_text,
    counted,
)
from graphmill.tasks.runtime.results import whole_section
from graphmill.tasks.stages.communities.detection import SHOWN, CommunityJob, Detected

_NAMED_MEMBERS = 3
# Fainter links than this share of the strongest would only cross the drawing.
_LEAST_LINK = 0.03


def describe(job: CommunityJob, found: Detected, summary: Mapping[str, Any]) -> list[Finding]:
    sizes, shown = summary["vertices"], range(min(SHOWN, len(summary["vertices"])))
    leaders = [_leaders(found, community) for community in shown]
    names = iter(job.loaded.vertex_names([vertex for each in leaders for vertex in each]))
    rows = [
        [
            str(community),
            *(summary[name][community].item() for name in ("vertices", "edges", "inside_share")),
            ", ".join(next(names) for _ in leaders[community]),
        ]
        for community in shown
    ]
    what = "weight" if job.settings.weighted else "edge ends"
    findings: list[Finding] = [
        Table(
            "The largest communities",
            ["community", "vertices", "edges", "share inside", "best-connected members"],
            rows,
            f"{_sentence(len(sizes), found.quality.modularity)} The share is that of the members' "
            f"{what} that stay inside.",
            units={"share inside": "share"},
        )
    ]
    if (drawn := np.count_nonzero(sizes[:SHOWN] > 1)) > 1:
        findings.append(_diagram(sizes[:drawn], found.quality.links[:drawn, :drawn]))
    if len(sizes) > SHOWN:
        places = np.unique(np.geomspace(1, len(sizes), 60).round().astype(np.int64))
        series = {"vertices": (places.tolist(), sizes[places - 1].tolist())}
        findings.append(
            Chart("Sizes of the communities", "rank", "vertices", series, log_x=True, log_y=True)
        )
    return findings


def sections(output: Output) -> Iterator[ReportSection]:
    count, alone = output.metrics["communities"], output.metrics["singletons"]
    summary = f"The largest of {counted(count, 'community', 'communities')} has "
    summary += f"{counted(output.metrics['largest'], 'vertex', 'vertices')}."
    if alone:
        summary += f" {counted(alone, 'vertex is', 'vertices are')} alone."
    tiles = {"communities": cell_text(count)}
    yield whole_section(output, "Communities", summary=summary, tiles=tiles, position=25)


def _sentence(count: int, modularity: float) -> str:
    return f"{counted(count, 'community', 'communities')}, with a modularity of {modularity:.3f}."


def _leaders(found: Detected, community: int) -> list[int]:
    members = np.flatnonzero(found.communities == community)
    order = np.argsort(-found.quality.inside[members], kind="stable")
    return [int(vertex) for vertex in members[order[:_NAMED_MEMBERS]]]


def _diagram(sizes: NDArray[np.int64], links: NDArray[np.int64]) -> Diagram:
    """On a circle, where each community is followed by the one that it links to most."""
    around = [0]
    while rest := [each for each in range(len(sizes)) if each not in around]:
        around.append(rest[links[around[-1], rest].argmax()])
    turns = [2 * math.pi * around.index(each) / len(sizes) for each in range(len(sizes))]
    strong = np.triu(links > _LEAST_LINK * links.max())
    return Diagram(
        "How the largest communities link",
        [str(community) for community in range(len(sizes))],
        [(int(one), int(other)) for one, other in np.argwhere(strong)],
        "A disc's area is a community's size, and a line's width the edges between two. "
        + (f"The widest stands for {counted(int(links.max()), 'edge')}." if strong.any() else ""),
        [(math.sin(turn), math.cos(turn)) for turn in turns],
        sizes=sizes.tolist(),
        weights=links[strong].tolist(),
    )
