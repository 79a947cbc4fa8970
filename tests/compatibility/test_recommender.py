"""A model of format 4, a blend, and the lists that it gave when it was written."""

from pathlib import Path

import pandas as pd

import graphmill

FOLDER = Path(__file__).parent / "model-4"


def test_a_recommender_still_gives_its_lists(tmp_path):
    served = graphmill.predict(
        FOLDER / "later.csv",
        model_file=FOLDER / "model.safetensors",
        top=5,
        time="time",
        time_format="days",
        store=tmp_path,
        quiet=True,
    )
    assert served.metrics["model"] == "blend"
    found = served.table("recommendations").to_pandas()
    stored = pd.read_csv(FOLDER / "recommendations.csv", dtype={"item": str})
    pd.testing.assert_frame_equal(found, stored, check_dtype=False, atol=1e-4)
