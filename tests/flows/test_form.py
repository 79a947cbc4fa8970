import inspect

import jsonschema
import pytest

from graphmill.flows.form import from_changes, from_parameters, to_parameters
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


def test_blanks_around_typed_values_are_dropped():
    given = {**GIVEN, "output": "/out", "load": {"graph": "/g.csv", "delimiter": " "}}
    deployed = to_parameters(read_settings(None, given), FLOWS["pipeline"])
    typed = {"load": {"graph": " /h.csv\n"}, "mine": {"patterns": ["wedge\r\n", " "]}}
    settings = settings_from(deployed | typed | {"output": " ", "store": "\n"}, deployed)
    assert (settings.load.graph, settings.load.delimiter) == ("/h.csv", "space")
    assert (settings.mine.patterns, settings.output) == (["wedge"], None)
    assert settings.store == read_settings(None).store
    assert from_changes([" report.title = a b\n", "\n"]) == {"report": {"title": "a b"}}


def test_the_default_patterns_are_shown_and_still_mean_unset():
    def deploy(**mine):
        return to_parameters(read_settings(None, GIVEN, {"mine": mine}), FLOWS["pipeline"])

    def patterns(deployed, sent):
        return settings_from(deployed | {"mine": sent}, deployed).mine.patterns

    default, both = deploy(), ["triangle", "4-cycle"]
    assert default["mine"]["patterns"] == both
    assert patterns(default, default["mine"]) == []
    assert patterns(default, default["mine"] | {"patterns": [*both, "wedge"]}) == [*both, "wedge"]
    assert patterns(default, {"motifs": 4}) == []
    assert patterns(default, {"motifs": 4, "patterns": both}) == both
    assert deploy(motifs=4)["mine"]["patterns"] == []
    chosen = deploy(motifs=4, patterns=both)
    assert patterns(chosen, chosen["mine"]) == both


def test_sections_that_a_deployment_leaves_out_take_their_defaults():
    declared = inspect.signature(FLOWS["pipeline"].fn).parameters
    passed = {name: declared[name].default for name in Settings.model_fields if name in declared}
    settings = settings_from(passed | GIVEN, GIVEN)
    assert settings.model_dump() == read_settings(None, GIVEN).model_dump()
