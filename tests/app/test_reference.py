from pathlib import Path

from graphmill.reference import page


def test_the_settings_page_is_current():
    written = (Path(__file__).parents[2] / "docs" / "settings.md").read_text("utf-8")
    assert written == page(), "run: python -m graphmill.reference > docs/settings.md"
