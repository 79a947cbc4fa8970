from importlib import resources

import pytest

from graphmill.configs.errors import InputError
from graphmill.configs.parsing import assignments
from graphmill.tasks.runtime.settings import read_settings


@pytest.fixture
def config(tmp_path):
    def write(text):
        path = tmp_path / "jobs" / "job.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


def test_paths_start_at_the_config_file_and_overrides_at_the_working_folder(
    config, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path = config("store: s3://bucket/store\nload: {graph: ../g.csv, nodes: n.csv}\noutput: out")
    settings = read_settings(path, assignments(["load.nodes=other.csv"]))
    assert settings.load.graph == str(tmp_path / "g.csv")
    assert settings.load.nodes == str(tmp_path / "other.csv")
    assert settings.output == str(tmp_path / "jobs" / "out")
    assert settings.store == "s3://bucket/store"


def test_an_override_changes_one_setting_and_keeps_its_neighbours(config):
    path = config("train: {epochs: 7, hidden: 9}\nmine:\n")
    settings = read_settings(path, assignments(["train.epochs=50", "mine.patterns=[wedge, house]"]))
    assert (settings.train.epochs, settings.train.hidden) == (50, 9)
    assert settings.mine.patterns == ["wedge", "house"]


@pytest.mark.parametrize("vertex", ["007", "1e3", "no", "1_000", "12:30", "2026-01-01"])
def test_an_id_stays_as_it_was_written(config, vertex):
    path = config(f"traverse: {{algorithms: bfs, source: {vertex}}}")
    assert read_settings(path).traverse.source == vertex


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\ntrain:\n  epocs: 5", ["job.yaml, line 3", "`train.epocs`", "`train.epochs`"]),
        ("trian: {}", ["line 1", "did you mean `train`"]),
        ("mine: {parts: 2}", ["did you mean `partition.parts`"]),
        ("train:\n  epochs: many", ["line 2", "train.epochs", "integer", "'many'"]),
        ("train: {model: gnc}", ["train.model", "'gcn'"]),
        ("train: {dropout: nan}", ["train.dropout"]),
        ("train: 5", ["train is a section"]),
        ("train: {epochs: 1}\ntrain: {hidden: 2}", ["line 2", "twice"]),
        ("load: {graph: a\nseed: 1", ["line 2", "not valid YAML"]),
        ("- load", ["expected sections"]),
        ("a: &a [*a]", ["nested too deeply"]),
        ("notify: {webhook: 'file:///tmp/x'}", ["notify.webhook", "http"]),
    ],
)
def test_a_mistake_is_named_with_its_place(config, text, words):
    with pytest.raises(InputError) as refusal:
        read_settings(config(text))
    assert [word for word in words if word not in str(refusal.value)] == []


def test_the_examples_are_valid():
    examples = [
        f for f in resources.files("graphmill.configs").iterdir() if f.name.endswith(".yaml")
    ]
    assert len(examples) >= 3
    for example in examples:
        assert read_settings(example).load.graph
