"""The report as it is read: on a phone, and with only what applies."""

from pathlib import Path

import networkx as nx
import pytest

from graphmill.tasks.runtime.results import findings_of
from tests.support.browser import browser_page
from tests.support.jobs import write_job

OFF = {"enabled": False}


def test_no_table_is_cut_off_on_a_phone_and_one_part_costs_nothing(run_stage, tmp_path):
    folder = write_job(tmp_path / "job").parent
    report = run_stage(
        "report",
        folder / "edges.csv",
        load={"nodes": folder / "nodes.parquet"},
        mine=OFF,
        partition={"parts": 1},
        train={"epochs": 1, "hidden": 8},
        cluster={"workers": 1},
    )
    html = Path(report.metrics["report"]).read_text("utf-8")
    assert "test accuracy" in html
    assert "What partitioning cost" not in html
    with browser_page(width=390) as page:
        page.set_content(html)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        hidden = page.eval_on_selector_all(
            "html, .scroll", "all => all.map(each => each.scrollWidth - each.clientWidth)"
        )
        assert page.locator(".wide").count()
    assert set(hidden) == {0}


@pytest.mark.parametrize("weight", [3, 25, 0.3])
def test_whole_distances_get_whole_bins(run_stage, tmp_path, weight):
    graph = nx.path_graph(5)
    (file := tmp_path / "g.csv").write_text(
        "src,dst,weight\n" + "".join(f"{a},{b},{weight}\n" for a, b in graph.edges)
    )
    result = run_stage("traverse", file, traverse={"algorithms": ["sssp"], "source": "0"})
    chart = findings_of(result.output)[-1]
    at, counts = chart.series["vertices"]
    assert sum(counts) == len(graph)
    if weight == 3:
        assert [int(x) for x, count in zip(at, counts, strict=True) if count] == [0, 3, 6, 9, 12]
    else:
        assert chart.note == {25: "In steps of 3.", 0.3: "In steps of 0.03."}[weight]
