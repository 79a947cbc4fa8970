"""Mistakes in a stage's declaration are named."""

from dataclasses import replace

import pytest

import graphmill
from graphmill.plugin import InputError, Result, Stage, StageSection
from graphmill.tasks.runtime import registry


@pytest.mark.parametrize(
    "fields", [{"reads": {"mine": "counts"}}, {"exported": "counts"}, {"after": "counts"}]
)
def test_a_string_in_place_of_a_list_is_refused(fields):
    with pytest.raises(TypeError, match=r"watch gives 'counts' for a list; write \['counts'\]"):
        Stage("watch", "Watch.", StageSection, lambda _: Result({}), **fields)


def test_reading_a_later_stage_is_refused(tmp_path, monkeypatch):
    early = replace(registry.stages()["mine"], reads=lambda _: {"traverse": ["values"]})
    monkeypatch.setitem(registry.stages(), "mine", early)
    (tmp_path / "g.txt").write_text("1 2\n")
    with pytest.raises(InputError, match="mine reads traverse, which does not run before it"):
        graphmill.mine(tmp_path / "g.txt", store=tmp_path / "store")
