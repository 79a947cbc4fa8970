"""The cases that the report links to. They are inside it, so the links work wherever it goes."""

import numpy as np

from graphmill.storage.outputs import Output
from graphmill.tasks.data.cases.case import read_cases
from graphmill.tasks.data.cases.findings import kind_of
from graphmill.tasks.data.cases.page import CasePage
from graphmill.tasks.data.cases.ranking import StoredRanking
from graphmill.tasks.data.pages import Links
from graphmill.tasks.data.ranker import SHOWN_RINGS, SHOWN_SUSPECTS
from graphmill.tasks.data.ranker.workers import driver_threads
from graphmill.tasks.runtime.context import Context
from graphmill.tasks.runtime.findings import Table
from graphmill.tasks.runtime.results import findings_of


def linked_cases(context: Context, ranked: Output) -> tuple[dict[str, CasePage], Links]:
    """By anchor, the cases of the list's top, of the new suspects, and of each ring's first."""
    graph = context.graph
    ranking = StoredRanking(ranked, graph, context.inputs["features"], driver_threads(context))
    ranks = list(range(1, min(SHOWN_SUSPECTS, ranking.listed) + 1))
    for found in findings_of(ranked):
        if isinstance(found, Table) and found.topic == "suspects":
            ranks += [int(row[0] or 0) for row in found.rows]
    members = ranked.read("rings", ["ring", "rank"])
    firsts = np.unique(members["ring"].to_numpy(), return_index=True)[1][:SHOWN_RINGS]
    ranks += members["rank"].take(firsts).to_pylist()

    pages, links = {}, {}
    for case in read_cases(ranking, ranking.at_ranks(np.array(ranks))):
        anchor, party = f"case-{case.rank}", case.party
        pages[anchor] = CasePage.of(case)
        links[kind_of(graph, party.side), party.id] = anchor
        links["id", party.name] = links["first member", party.name] = anchor
    return pages, links
