"""The tokeniser, against what Python's csv module writes."""

import csv
import io
import random

import pytest

from graphmill.configs.errors import InputError
from graphmill.storage.readers.text.rows import Dialect


def cells_of(text, delimiter):
    lines = list(enumerate(text.split("\n")[:-1]))
    return [row.cells for row in Dialect(delimiter, 0).rows(lines)]


def random_rows(rng, alphabet):
    def cell():
        return "".join(rng.choices(alphabet, k=rng.randrange(5))).strip()

    return [[cell() for _ in range(rng.randint(2, 4))] for _ in range(rng.randint(1, 6))]


@pytest.mark.parametrize("delimiter", [",", "\t", "\x01", "::", "þ"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_the_csv_module_writes_is_read_back(delimiter, quoting):
    rng = random.Random(0)
    for _ in range(150):
        rows = random_rows(rng, 'ab é"\\\n#~')
        writer = csv.writer(
            text := io.StringIO(), delimiter="~", quoting=quoting, lineterminator="\n"
        )
        writer.writerows(rows)
        expected = [[cell.replace("~", delimiter).strip() for cell in row] for row in rows]
        assert cells_of(text.getvalue().replace("~", delimiter), delimiter) == expected


@pytest.mark.parametrize(
    ("text", "delimiter", "rows"),
    [
        (r'c,"The \"Blue\" Inn"', ",", [["c", 'The "Blue" Inn']]),
        (r'c,"Pipes 3\", Ltd"', ",", [["c", 'Pipes 3", Ltd']]),
        (r'"5\""' + "\n" + r'"a\\b \"6\""', ",", [['5"'], [r'a\b "6"']]),
        (r'"C:\dir\",x', ",", [["C:\\dir\\", "x"]]),
        ('5" nail,"a,b"\n6" nail,c', ",", [['5" nail', "a,b"], ['6" nail', "c"]]),
        ('"Big" Al , "x" ,y', ",", [["Big Al", "x", "y"]]),
        ('"a b"  "" \t c"d', None, [["a b", "", 'c"d']]),
        ('"a b\nc d"', None, [['"a', "b"], ["c", 'd"']]),
    ],
)
def test_other_quotes(text, delimiter, rows):
    assert cells_of(text + "\n", delimiter) == rows


@pytest.mark.parametrize("later", ['"y"', "y", '"y" z'])
def test_a_quote_that_is_never_closed_is_refused_by_its_line(load, tiny_pieces, later):
    rows = "".join(f"{n},{n + 1},x\n" for n in range(200))
    with pytest.raises(InputError, match="line 202: a quote is opened and never closed"):
        load.text(f'src,dst,note\n{rows}1,2,"big\n2,3,x\n3,4,{later}\n{rows}')


def test_a_quote_in_a_comment_opens_nothing(load):
    graph = load.text('src,dst\n# it is,"open\n"a","#b"\n"#b",c\n')
    assert list(graph.edges) == [("#b", "a"), ("#b", "c")]


@pytest.mark.parametrize(
    ("written", "option"),
    [
        ("\x01", None),
        ("::", None),
        ("~", "~"),
        ("\x1f", r"\x1f"),
        ("\x01", r"\001"),
        ("|~|", "|~|"),
    ],
)
def test_any_delimiter(load, written, option):
    edges, nodes = (
        text.replace(",", written) for text in ("1,2,5\n2,3,6\n", "id,f\n1,7\n2,8\n3,9\n")
    )
    graph = load.text(edges, nodes=nodes, delimiter=option)
    assert graph.edges == {(1, 2): 5, (2, 3): 6}
    assert graph.column("features", "features") == {1: [7], 2: [8], 3: [9]}


def test_double_colons_inside_ids_are_no_delimiter(load):
    assert load.text("fe80::1 fe80::2\nfe80::2 fe80::3\n").metrics["edges"] == 2
    assert load.text("src,dst\nstd::a,std::b\n").ids == ["std::a", "std::b"]
