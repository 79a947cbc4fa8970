from pathlib import Path

import pytest
import yaml

from graphmill.configs.errors import InputError
from graphmill.configs.hardware import PLATFORMS, platform_file
from graphmill.configs.parsing import dotted

BIG = {"embedding_bytes": "500GB", "dense_bytes": "100MB"}


@pytest.fixture
def place(run_stage):
    return lambda **changes: run_stage("place", place=BIG | changes).metrics


def test_500_gb_fit_one_zion_and_not_one_big_basin(cli, place):
    sizes = ("--embedding-bytes", "500GB", "--dense-bytes", "100MB")
    zion = cli.json("place", "--platform", "zion", *sizes)["metrics"]
    assert (zion["fits"], zion["best"], zion["power_watts"]) == (True, "split", 2400)
    assert zion["hot_share"] == pytest.approx(8 * (25 - 0.4) / 500)
    basin = place(platform="big-basin")
    assert (basin["fits"], basin["step_seconds"]) == (False, None)
    assert (basin["bottleneck"], basin["hosts_needed"]) == ("memory capacity", 2)
    assert place(platform="big-basin", hosts=2)["fits"]


def test_step_time_follows_topology_hosts_module_and_heat(place):
    usual = place()
    assert place(accelerator_topology="ring")["step_seconds"] > usual["step_seconds"]
    assert place(accelerator_topology="aggregating-switch")["step_seconds"] < usual["step_seconds"]
    two = place(hosts=2)["step_parts"]
    assert two["dense compute"] == pytest.approx(usual["step_parts"]["dense compute"] / 2)
    assert two["allreduce"] > usual["step_parts"]["allreduce"]
    assert "all-to-all (network)" in two
    assert place(accelerator="hgx-h100")["power_watts"] > usual["power_watts"]
    assert place(skew=0.3)["step_seconds"] > usual["step_seconds"]


def test_a_step_by_hand(run_stage):
    sizes = {"embedding_bytes": "10GB", "dense_bytes": 0, "read_bytes": "8GB"}
    result = run_stage("place", place=sizes | {"platform": "hgx-h100"})
    accelerator, host, split = result.output.read("placements").to_pylist()
    # Each accelerator fetches 1 GB, and sends as much back.
    through_switch = 2 * (7 / 8 * 1e9 / 450e9 + 1e-6)
    assert accelerator["step_seconds"] == pytest.approx(3 * 1e9 / 3.35e12 + through_switch)
    assert accelerator["power_watts"] == 8 * 700 + 2 * 100
    assert host["step_seconds"] == pytest.approx(3 * 4e9 / 300e9 + 2 * 2e9 / 128e9, rel=0.02)
    assert host["bottleneck"] == "host memory bandwidth"
    assert split["step_seconds"] < host["step_seconds"]


def test_a_dense_model_must_fit_one_accelerator(place):
    found = place(dense_bytes="7GB", hosts=2)
    assert (found["fits"], found["hosts_needed"]) == (False, None)


@pytest.mark.parametrize("file", sorted(PLATFORMS.glob("*.yaml")), ids=lambda file: file.stem)
def test_every_built_in_figure_is_marked(file):
    names = dotted(yaml.safe_load(file.read_text())).keys() - {"name"}
    assert {name.rpartition(".")[2] for name in names} <= {"published", "assumed"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("  memory: {assumed: 250GB}\n", "", r"cpus\.memory: it is missing"),
        ("{assumed: 250GB}", "", r"cpus\.memory: the figure is missing"),
        ("{assumed: 250GB}", "{assumed: lots}", r"line 7: cpus\.memory: cannot read 'lots'"),
        ("{assumed: 250GB}", "{assumed: 1GB, published: 2GB}", r"cpus\.memory: .*either"),
        ("idle_power", "idle_pwoer", r"cpus\.idle_pwoer: there is no such figure"),
        ("{assumed: 30W}", "300W", r"cpus\.idle_power is above"),
        (
            "switches: {published: 4}",
            "switches: 3",
            r"accelerators\.count is 8, but pcie\.switches",
        ),
        ("cpus_each: {published: 2}", "cpus_each: 1", r"cpus\.count is 8"),
        ("links: {assumed: 7}", "links: 4", r"accelerators\.topology.*needs 7 links"),
        ("twisted-hypercube", "moebius", r"cpus\.topology: there is no topology 'moebius'"),
    ],
)
def test_a_missing_or_contradictory_figure_is_named(place, tmp_path, old, new, words):
    text = Path(platform_file("zion")).read_text()
    (file := tmp_path / "mine.yaml").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=rf"mine\.yaml.*{words}"):
        place(platform=file)


def test_refusals(cli, run_stage, place):
    assert "no platform 'zoin'" in cli.refusal(
        "place", "--platform", "zoin", "--dense-bytes", "1MB"
    )
    with pytest.raises(InputError, match="no model to place"):
        run_stage("place")
    with pytest.raises(InputError, match="there is no run 'abc'"):
        place(run="abc")


def test_a_network_too_large_to_route_is_refused(run_stage):
    place = {"hosts": 128, "embedding_bytes": "1GB"}
    with pytest.raises(InputError, match=r"128 hosts needs .* allows 120 MB; .* lower --hosts"):
        run_stage("place", place=place, cluster={"memory_limit": "120MB"})
