import jsonschema
import pytest

from graphmill.flows.form import from_parameters, to_parameters
from graphmill.flows.session import FLOWS
from graphmill.tasks.runtime.settings import Settings, read_settings

GIVEN = {"load": {"graph": "/g.csv", "nodes": "/n.csv", "directed": False}, "train": {"hidden": 8}}


def settings_from(parameters, defaults):
    return read_settings(None, from_parameters(Settings, parameters, defaults))


@pytest.mark.parametrize("flow", FLOWS)
def test_settings_survive_the_form(flow):
    settings = read_settings(None, GIVEN)
    parameters = to_parameters(settings, FLOWS[flow])
    schema = FLOWS[flow].parameters.model_dump_for_openapi()
    jsonschema.validate(parameters, schema)
    again = read_settings(None, from_parameters(Settings, parameters, {}))
    assert again.model_dump() == settings.model_dump()

    for parameter in schema["properties"].values():
        for field in parameter.get("properties", {"": parameter}).values():
            assert field["title"]
            assert field["description"]
            assert "anyOf" not in field


def test_one_field_of_a_section_keeps_the_deployments_others():
    deployed = to_parameters(read_settings(None, GIVEN), FLOWS["pipeline"])
    settings = settings_from(deployed | {"train": {"epochs": 3}, "load": {"graph": "/h"}}, deployed)
    assert (settings.train.epochs, settings.train.hidden) == (3, 8)
    assert (settings.load.graph, settings.load.nodes) == ("/h", "/n.csv")


def test_a_field_that_the_form_cleared_is_cleared():
    deployed = to_parameters(read_settings(None, GIVEN), FLOWS["pipeline"])
    without = {name: value for name, value in deployed["load"].items() if name != "nodes"}
    for sent in (without, {"nodes": ""}):
        assert settings_from(deployed | {"load": sent}, deployed).load.nodes is None
