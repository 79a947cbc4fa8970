from collections import Counter

import networkx as nx
import pyarrow.parquet as pq
import pytest

from graphmill.configs.errors import InputError
from graphmill.tasks.runtime.results import findings_of

RACK = """\
workers: 4
aggregators: [top]
bandwidth: 1GB/s
latency: 0
links: [[w0, top], [w1, top], [w2, top], {a: w3, b: top, bandwidth: 0.5GB/s}]
"""


def times(result, **where):
    rows = result.output.read("times").to_pylist()
    return {r["algorithm"]: r["seconds"] for r in rows if all(r[k] == v for k, v in where.items())}


def test_the_command_publishes_a_plan_that_networkx_confirms(cli):
    wiring = ("--ranks", 16, "--ports", 4, "--aggregators", "3..5", "--aggregator-ports", 4)
    summary = cli.json(
        "allreduce", *wiring, "--bytes", "1GB", "--bandwidth", "8Gbit", "--latency", 0
    )
    tables = {name: pq.read_table(path).to_pylist() for name, path in summary["outputs"].items()}
    planned = {
        r["aggregators"]: r["seconds"] for r in tables["times"] if r["algorithm"] == "planned"
    }
    assert planned == pytest.approx({m: 30 / (64 + 2 * m) for m in (3, 4, 5)}, rel=0.02)
    ends = {row["cable"]: (row["a"], row["b"]) for row in tables["cables"]}
    assert max(Counter(end for pair in ends.values() for end in pair).values()) == 4
    loads, trees = Counter(), {}
    for row in tables["trees"]:
        loads[row["cable"]] += row["share"]
        trees.setdefault(row["tree"], nx.MultiGraph()).add_edge(*ends[row["cable"]])
    for tree in trees.values():
        assert nx.is_tree(tree)
        assert all(f"w{worker}" in tree for worker in range(16))
    assert max(loads.values()) == pytest.approx(planned[5])


def test_impossible_requests_exit_2(cli):
    assert "one port each" in cli.refusal("allreduce", "--ports", 1, "--aggregators", 0)
    assert "'64 furlongs'" in cli.refusal("allreduce", "--bytes", "64 furlongs")


def test_networks_side_by_side(run_stage, tmp_path):
    (measured := tmp_path / "nccl.csv").write_text("bytes,time_us\n1000,10\n3000,30\n")
    asked = {"bytes": 2000, "ports": 2, "topologies": "ring", "platform": "big-basin"}
    result = run_stage("allreduce", allreduce=asked | {"calibrate": measured})
    assert result.metrics["ranks"] == 8
    direct, ring = (times(result, network=name) for name in ("direct-connect", "ring"))
    assert direct["ring"] == pytest.approx(ring["ring"])
    assert direct["planned"] <= direct["aggregation-tree"] < direct["ring"]
    on_nvlink = 14 * (2000 / (8 * 4 * 20e9) + 0.5e-6)
    assert times(result, network="big-basin")["ring"] == pytest.approx(on_nvlink)
    assert times(result, network="measured") == pytest.approx({"calibrated": 20e-6})


def test_a_topology_file_is_keyed_by_its_content(run_stage, tmp_path):
    (file := tmp_path / "rack.yaml").write_text(RACK)
    asked = {"topologies": [file], "bytes": "1MB"}
    first = run_stage("allreduce", allreduce=asked)
    assert times(first, network="rack")["lower-bound"] == pytest.approx(2e-3)
    assert run_stage("allreduce", allreduce=asked).cached
    file.write_text(RACK.replace("0.5GB/s", "1GB/s"))
    assert times(run_stage("allreduce", allreduce=asked))["lower-bound"] == pytest.approx(1e-3)


def test_topology_names_are_in_the_key(run_stage):
    for name in ("ring", "switch"):
        asked = {"topologies": name, "ranks": 4, "collective": "all-to-all"}
        found = times(run_stage("allreduce", allreduce=asked), network=name)
        assert set(found) == {"direct", "pairwise", "paced"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[w1, top], ", "", "disconnected: no path joins w0 and w1"),
        ("[top]", "[top, idle]", "disconnected: no path joins w0 and idle"),
        ("[w1, top]", "[w1, tip]", "link 2 ends at tip"),
        ("[w1, top]", "[w1]", r"links\.2: a link is"),
        ("1GB/s", "quick", "line 3: bandwidth: cannot read 'quick'"),
        ("[top]", "[top, w0]", "w0 is declared twice"),
    ],
)
def test_bad_topology_files(run_stage, tmp_path, old, new, words):
    (file := tmp_path / "rack.yaml").write_text(RACK.replace(old, new))
    with pytest.raises(InputError, match=rf"rack\.yaml.*{words}"):
        run_stage("allreduce", allreduce={"topologies": [file]})


def test_two_networks_may_not_share_a_name(run_stage, tmp_path):
    (file := tmp_path / "ring.yaml").write_text(RACK)
    with pytest.raises(InputError, match="name 'ring' is taken"):
        run_stage("allreduce", allreduce={"topologies": ["ring", file]})


def test_a_long_sweep_shows_every_size_of_its_top_count(run_stage):
    asked = {"ranks": 2, "aggregators": "0..29", "bytes": ["1KiB", "1GiB"]}
    shown = findings_of(run_stage("allreduce", allreduce=asked).output)[0]
    assert len(shown.rows) < 60
    assert [row[:2] for row in shown.rows[-2:]] == [[29, "1 KiB"], [29, "1 GiB"]]


def test_a_target(run_stage):
    asked = {"aggregator_ports": 4, "bytes": "1GB", "bandwidth": "1GB/s", "latency": 0}
    result = run_stage("allreduce", allreduce=asked | {"target": "0.41s"})
    assert result.metrics["fewest_aggregators"] == 5
    assert times(result, aggregators=5)["planned"] <= 0.41
    with pytest.raises(InputError, match=r"cannot be met.*28 devices takes 250 ms"):
        run_stage("allreduce", allreduce=asked | {"target": "0.2s"})


def test_a_sweep_leaves_out_counts_that_cannot_connect(run_stage):
    result = run_stage("allreduce", allreduce={"ports": 1, "aggregators": "0..4"})
    assert set(result.output.read("times")["aggregators"].to_pylist()) == {3, 4}
    assert "left out" in result.output.manifest["warnings"][0]


@pytest.mark.parametrize(
    "asked", [{"topologies": "torus:9999x9999"}, {"platform": "zion", "hosts": 10**7}]
)
def test_a_huge_topology_is_refused_before_it_is_built(run_stage, asked):
    with pytest.raises(InputError, match="2 to 1,024"):
        run_stage("allreduce", allreduce=asked)


def test_a_wiring_that_loses_at_some_size_is_owned_up_to(run_stage):
    asked = {"ranks": 5, "ports": 3, "aggregators": 2, "aggregator_ports": 5}
    both = run_stage("allreduce", allreduce=asked | {"bytes": ["1KiB", "1GiB"]})
    assert "plan 1 KiB on its own" in both.warnings[0]
    alone = times(run_stage("allreduce", allreduce=asked | {"bytes": "1KiB"}))
    assert alone["planned"] <= alone["aggregation-tree"]


def test_ranks_must_match_the_platform(run_stage):
    with pytest.raises(InputError, match="ranks is 12, but zion has 16"):
        run_stage("allreduce", allreduce={"platform": "zion", "ranks": 12})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"aggregators": "0..100000"}, "100,001 timings.* 10,000, and more than 12 devices"),
        ({"ranks": 64, "ports": 64, "aggregators": "0..704"}, "300,000.* narrow --aggregators"),
        ({"ranks": 4096, "ports": 64, "aggregator_ports": 3}, "300,000.* lower --ranks or --ports"),
        ({"ranks": 4096, "ports": 64, "aggregators": "0"}, "300,000.* lower --ranks or --ports"),
        ({"ranks": 4096, "ports": 32, "target": "1ms"}, "300,000.* lower --ranks or --ports"),
        ({"ranks": 4096, "aggregators": "0"}, "of memory .* allows 500 MB.* lower --ranks"),
    ],
)
def test_a_plan_beyond_reach_is_refused(run_stage, settings, message):
    with pytest.raises(InputError, match=f"needs .*{message}"):
        run_stage("allreduce", allreduce=settings, cluster={"memory_limit": "500MB"})
