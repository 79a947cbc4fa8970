import pytest

from graphmill.configs.errors import InputError
from graphmill.configs.hardware import Platform, TopologyFile, read_hardware

LINKS = "links: [[w0, w1]]\n"


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        (TopologyFile, f"workers: 1000000\n{LINKS}", "line 1: workers: give a count of up to"),
        (TopologyFile, f"workers: 2.0\n{LINKS}", "line 1: workers: give a count"),
        (TopologyFile, f"workers: 2\nswitches: top\n{LINKS}", "line 2: switches: .* a list, such"),
        (Platform, "name: mine\ncpus: 4\n", "line 2: cpus: it needs `name: value` pairs"),
    ],
)
def test_a_value_of_the_wrong_shape_is_explained(model, text, message):
    with pytest.raises(InputError, match=f"mine.yaml, {message}"):
        read_hardware(model, text.encode(), "mine.yaml")


def test_a_list_left_blank_is_empty():
    text = f"workers: 2\nswitches:\naggregators:\n{LINKS}"
    assert read_hardware(TopologyFile, text.encode(), "mine.yaml")[0].nodes == ["w0", "w1"]
