import math

import pytest

from graphmill.tasks.runtime.findings import (
    Table,
    decode,
    encode,
    numeric_columns,
    percent,
    text_rows,
)


@pytest.mark.parametrize(
    ("name", "cells", "texts"),
    [
        ("recall", [0.8941, 1.0, None], ["89.4%", "100.0%", "–"]),
        ("total seconds", [0.0032, 61], ["3.2 ms", "61 s"]),
        ("bytes sent", [24, 128_000], ["24 B", "128 kB"]),
        ("share (%)", [68.948, 0.0094], ["68.948", "0.009"]),
        ("PageRank", [0.001522, 0.0011], ["0.00152", "0.00110"]),
        ("score", [0.5, 1e-30, math.nan], ["0.5", "1e-30", "–"]),
        ("count", [10**20, 2.0, True, "007"], ["100,000,000,000,000,000,000", "2", "yes", "007"]),
    ],
)
def test_a_column_is_written_in_its_unit(name, cells, texts):
    rows, expected = [[cell] for cell in cells], [[text] for text in texts]
    unit = {"recall": "share", "total seconds": "seconds", "bytes sent": "bytes"}.get(name)
    assert text_rows(Table("", ["x"], rows, units={"x": unit} if unit else {})) == expected
    in_an_older_store = {"type": "table", "title": "", "columns": [name], "rows": rows}
    assert text_rows(decode(in_an_older_store)) == expected


def test_a_title_implies_no_unit():
    assert text_rows(decode(encode(Table("", ["bytes of fame"], [[24]])))) == [["24"]]


def test_a_few_are_never_none_and_most_are_never_all():
    shares = [0, 0.0000936, 0.99996, 1]
    assert [*map(percent, shares)] == ["0.0%", "0.0094%", "99.9960%", "100.0%"]


def test_quantities_align_with_numbers_and_ids_do_not():
    table = Table("", "abcd", [[1, "3 µs", "12.5%", "2494"], [None, None, "1%", "7"]])
    assert numeric_columns(table) == [True, True, True, False]
