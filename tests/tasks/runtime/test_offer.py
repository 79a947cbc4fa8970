from graphmill.configs.base import StageSection, option
from graphmill.tasks.runtime.offer import FeatureOffer


class Walks(StageSection):
    steps: int = option(3, "")
    cap: int | None = option(None, "")
    sample: int | None = option(100, "")
    added_later: bool = option(False, "")
    batch: int = option(8, "", hashed=False)


def test_a_models_settings_replace_all_of_the_runs_that_decide_the_result():
    saved = Walks(steps=5, sample=None).identity()
    del saved["added_later"]
    own = Walks(enabled=False, steps=1, cap=2, sample=7, added_later=True, batch=64)
    changes = FeatureOffer("walks").settings_for_model(own, saved)
    assert own.model_copy(update=changes) == Walks(steps=5, sample=None, batch=64)
