"""The session in docs/python.md gives the output that the page shows."""

import doctest
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_give_what_the_page_shows(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    # A closing fence would be read as expected output. Blanking it keeps the line numbers.
    text = re.sub(r"(?m)^```$", "", PAGE.read_text("utf-8"))
    session = doctest.DocTestParser().get_doctest(text, {}, PAGE.name, str(PAGE), 0)
    differences = []
    ran = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        session, out=differences.append
    )
    assert ran.attempted
    assert not ran.failed, "".join(differences)
