from pathlib import Path

from graphmill.reference import generated_files


def test_the_settings_page_and_the_functions_follow_the_settings():
    for path, text in generated_files().items():
        written = (Path(__file__).parents[2] / path).read_text("utf-8")
        assert written == text, "run: python -m graphmill.reference --write"
