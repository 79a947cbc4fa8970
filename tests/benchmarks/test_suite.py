"""What `python -m benchmarks` runs, skips and reports. No benchmark is timed here."""

import sys

from benchmarks.__main__ import main, run_all
from benchmarks.suite import PARTS, Part, Setup

BY_NAME = {part.name: part for part in PARTS}
RECORDING = """
import sys
from benchmarks.harness import Timing
from benchmarks.ratios import record
print("its own output")
record("ahead", "slow", Timing(6.0), 2.0)
record("behind", "fast", Timing(1.0), 2.0)
record("unknown", "stopped", Timing(1.0, stopped=True), 2.0)
sys.exit(int(sys.argv[1]))
"""


def test_missing_graphs_and_peers_are_left_out_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    (tmp_path / "email-Eu-core.txt.gz").touch()
    (program := tmp_path / "built/build/bin/pm_test").parent.mkdir(parents=True)
    program.touch()
    checkouts = {"graphset": tmp_path / "built", "graphmini": tmp_path / "unbuilt"}
    setup = Setup(tmp_path / "work", [tmp_path / "other", tmp_path], checkouts)

    general = setup.prepare(BY_NAME["mining-general"])
    assert str(tmp_path / "email-Eu-core.txt.gz") in general.arguments
    assert general.arguments[-2:] == ["--graphset", str(tmp_path / "built")]
    assert general.left_out == [f"GraphMini has no {tmp_path}/unbuilt/build/bin/run"]
    assert setup.prepare(BY_NAME["traversal-pagerank"]).left_out == ["no --gap for GAP"]
    load = setup.prepare(BY_NAME["load"])
    assert load.arguments is None
    assert load.left_out == [f"no actor.txt in {tmp_path}/other or {tmp_path}"]
    monkeypatch.setattr(sys, "platform", "darwin")
    assert setup.prepare(BY_NAME["nightly"]).left_out == ["peak memory is measured only on Linux"]


def test_a_failure_stops_nothing_and_fails_the_run(tmp_path, monkeypatch, capfd):
    # `benchmarks` is a namespace package, so this joins it.
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks" / "recording.py").write_text(RECORDING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    broken, sound = (Part(n, f"recording {code}", "", "") for n, code in (("a", 3), ("b", 0)))
    absent = Part("c", "recording 0", "", "", needs="no_such_peer")

    assert run_all([broken, absent, sound], Setup(tmp_path)) == 1
    output = capfd.readouterr().out
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()]
    assert output.count("its own output") == 2
    assert ["a", "FAILED with status 3"] in [row[:2] for row in rows]
    assert ["c", "skipped", "", "no_such_peer is not installed"] in rows
    assert ["a", "ahead", "slow", "3.00", "its part failed"] in rows
    assert ["b", "behind", "fast", "0.50", "the rival wins"] in rows
    assert ["b", "unknown", "stopped", ">0.50", ""] in rows
    assert run_all([absent, sound], Setup(tmp_path)) == 0


def test_only_takes_parts_and_groups(capsys):
    assert main(["--list", "--only", "training", "mining-replay"]) == 0
    titles = [line for line in capsys.readouterr().out.splitlines() if line.startswith("##")]
    training = ["## training-step", "## training-share", "## training-parts"]
    assert titles == ["## mining-replay", *training]
