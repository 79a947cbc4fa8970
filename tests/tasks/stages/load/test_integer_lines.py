"""The compiled short cut for lines of integers gives what the general reader gives."""

import random

import pytest

import graphmill
from graphmill.storage.readers.tables import integer_lines

ODD_LINES = [
    "007{0}1",
    "-3{0}4",
    "+3{0}4",
    "1{0}{0}2",
    " 1{0}2",
    "1{0}2 ",
    "",
    "# note",
    '"1"{0}2',
    "1",
    "1{0}2{0}3",
    "1.0{0}2",
    "1{0}é",
    "1:{0}2/",
    "9223372036854775807{0}1",
    "99999999999999999999{0}1",
]


def read(file, store, **options):
    try:
        loaded = graphmill.load(file, store=store, quiet=True, directed=True, **options)
    except graphmill.InputError as error:
        return str(error)
    return loaded.table("vertices"), loaded.table("edges"), loaded.warnings


@pytest.fixture
def both(tmp_path, monkeypatch):
    """The general reader's result, the short cut's, and how many blocks that took."""
    monkeypatch.setattr("graphmill.storage.readers.text.file.BLOCK_BYTES", 512)
    parse, rows = integer_lines._parse, []
    monkeypatch.setattr(integer_lines, "_parse", lambda *a: rows.append(parse(*a)) or rows[-1])

    def read_both(lines, **options):
        (file := tmp_path / "edges.txt").write_text("\n".join(lines), "utf-8")
        general = read(file, tmp_path / "general", **options)
        assert not rows
        monkeypatch.setattr(integer_lines, "LEAST_BYTES", 0)
        return general, read(file, tmp_path / "short", **options), sum(n > 0 for n in rows)

    return read_both


def integer_rows(delimiter, width=2):
    rng = random.Random(0)
    cells = ([rng.randrange(10 ** rng.randint(1, 18)) for _ in range(width)] for _ in range(400))
    return [delimiter.join(map(str, row)) for row in cells]


@pytest.mark.parametrize("odd", ODD_LINES)
@pytest.mark.parametrize("delimiter", [" ", ","])
def test_an_odd_line_has_the_same_effect(both, delimiter, odd):
    lines = integer_rows(delimiter)
    lines.insert(300, odd.format(delimiter))
    general, short, blocks = both(lines)
    assert general == short
    assert blocks


def test_chosen_columns_and_null_spellings(both):
    lines = ["a\tb\tc", *integer_rows("\t", 3), "a\tb\tc", "5\t6\t0", "0\t0\t0"]
    options = {"src": "c", "dst": "a", "weight": "none", "missing_ends": "drop"}
    general, short, blocks = both(lines, null_values=["0"], **options)
    assert general == short
    assert len(short[1]) > 300
    assert blocks


@pytest.mark.parametrize("missing_ends", ["refuse", "drop"])
def test_another_spelling_of_a_number_is_not_that_id(both, missing_ends):
    lines = [f"{n},{n + 1}" for n in range(400)]
    general, short, blocks = both(lines, null_values=["000,7.0"], missing_ends=missing_ends)
    assert general == short
    assert len(short[1]) == 400
    assert blocks


@pytest.mark.parametrize(
    ("header", "options"), [("0,1", {"header": True}), (",0,1", {}), (",0,1", {"header": True})]
)
def test_an_edge_that_equals_pandas_default_header_is_kept(both, header, options):
    index = "{0}," if header.startswith(",") else ""
    lines = [header, *((index + "{0},{1}").format(n, n + 1) for n in range(400))]
    general, short, blocks = both(lines, **options)
    assert general == short
    assert short[1].to_pylist() == [{"src": n, "dst": n + 1} for n in range(400)]
    assert blocks


def test_a_file_of_names_loads_no_kernel(both, monkeypatch):
    monkeypatch.setattr(integer_lines, "_parse", lambda *_: pytest.fail("the kernel was called"))
    general, short, _ = both(["src,dst", *(f"{n},shop{n % 9}" for n in range(400))])
    assert general == short
    assert len(short[1]) == 400
