"""Nulls, ids, amounts, times, labels and categories, as warehouses and R write them."""

import io
import random
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphmill.configs.load import LoadSettings
from graphmill.configs.times import from_microseconds
from graphmill.storage.files import Location
from graphmill.storage.readers.formats.detect import open_edges
from graphmill.storage.readers.input_file import InputFile

EDGES = "1 2\n2 3\n"


def parquet(options=None, **columns):
    pq.write_table(pa.table(columns), content := io.BytesIO(), **options or {})
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        *((f"src,dst\n1,2\n2,{null}\n3,1\n", {}) for null in ("", r"\N", "NA", "NULL", "NaN")),
        ("src,dst\n1,2\n2,?\n3,1\n", {"null_values": ["none,?"]}),
        ("src,dst\n1,2\n2,-1\n3,1\n", {"null_values": ["-1"]}),
        (parquet(src=[1, 2, 3], dst=[2, None, 1]), {}),
        (parquet(src=[1, 2, 3], dst=[2, float("nan"), 1]), {}),
        (parquet(src=["1", "2", "3"], dst=pa.array(["2", r"\N", "1"]).dictionary_encode()), {}),
    ],
)
def test_a_null_end_is_refused_or_dropped(load, content, options):
    message = load.refusal(content, **options)
    assert ("row 2" if isinstance(content, bytes) else "line 3") + ": the target" in message
    assert "--missing-ends drop" in message
    graph = load.text(content, missing_ends="drop", **options)
    assert (list(graph.edges), graph.metrics["missing_ends"]) == ([(1, 2), (1, 3)], 1)


def test_null_among_names_is_a_vertex_with_a_warning(load):
    graph = load.text("src,dst\nann,NULL\nbob,NULL\n")
    assert graph.ids == ["NULL", "ann", "bob"]
    assert "--null-values NULL" in graph.warnings[0]


@pytest.mark.parametrize("missing_ends", [None, "refuse", "drop"])
def test_007_7_and_na_are_three_vertices(load, missing_ends):
    assert load.text("src,dst\n007,7\n7,NA\n", missing_ends=missing_ends).ids == ["007", "7", "NA"]


def test_only_integers_make_na_a_null(load):
    regions = "src,dst\nUS,NA\nCA,NA\n"
    assert load.text(regions, bipartite=True).ids[-1] == ("dst", "NA")
    assert load.text(regions, missing_ends="drop").ids == ["CA", "NA", "US"]
    assert load.text("src,dst\nann,1\nbob,NULL\n", missing_ends="drop").ids == ["1", "ann"]
    assert "every row lacks an end" in load.refusal("src,dst\n1,NA\n2,NA\n", missing_ends="drop")


def test_json_lines_are_not_taken_for_csv(load):
    assert load.text('{"src": "a\\nb", "dst": "c"}\n').ids == ["a\nb", "c"]
    assert "JSON arrays" in load.refusal("[1,2]\n[2,3]\n[3,1]\n")


KEY = uuid.uuid5(uuid.NAMESPACE_DNS, "a")


@pytest.mark.parametrize(
    ("value", "kind", "written"),
    [
        (KEY.bytes, pa.uuid(), str(KEY)),
        (KEY.bytes, pa.binary(16), str(KEY)),
        (b"\0\0\0\7", pa.binary(), "0x00000007"),
        ("Zoë".encode(), pa.large_binary(), "Zoë"),
        (Decimal(10**30), pa.decimal128(38, 0), str(10**30)),
    ],
)
def test_ids_of_other_types_match_a_node_table_in_text(load, value, kind, written):
    edges = parquet(src=pa.array([value], kind), dst=["x"])
    graph = load.text(edges, nodes=f"id,label\n{written},a\n")
    assert graph.column("labels", "label") == {written: "a", "x": None}


@pytest.mark.parametrize(
    "amounts",
    [
        "1250.50;(3);4",
        "1,250.50;3.00-;4",
        "$1,250.50;$-3;$4",
        "$1,250.50;-$3.00;4",
        "R$ 1,250.50;(R$ 3);R$ 4",
        "1.250,50 €;-3 €;4,00\xa0€",
    ],
)
def test_amounts_with_one_currency_sign(load, amounts):
    rows = "".join(f"{n}\t{n + 1}\t{amount}\n" for n, amount in enumerate(amounts.split(";")))
    assert list(load.text("src\tdst\tweight\n" + rows).edges.values()) == [1250.5, -3, 4]


def test_two_currencies_are_refused(load):
    assert "line 3: the weight '€2'" in load.refusal("src,dst,weight\n1,2,$1\n2,3,€2\n")


def read_times(load, content, **options):
    path = str(load.write(content))
    file = open_edges(InputFile.at(path, Location.of(path)), LoadSettings(time="at", **options))
    stamps = np.concatenate([edges.time for piece in file.pieces for edges in piece(1)])
    return [from_microseconds(stamp) for stamp in stamps.tolist()]


def timed(cells):
    return "src\tdst\tat\n" + "".join(f"a\tb\t{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        *((pattern, False) for pattern in ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")),
        *((pattern, False) for pattern in ("%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y %H:%M:%S")),
        *((pattern, False) for pattern in ("%m/%d/%Y %I:%M:%S %p", "%m/%d/%y", "%Y%m%dT%H%M%S")),
        *((pattern, False) for pattern in ("%d-%b-%Y", "%B %d, %Y", "%d %b %y %H:%M", "%Y.%m.%d")),
        *((pattern, True) for pattern in ("%d%m%Y", "%d/%m/%y %I%p", "%Y-%j %H:%M:%S.%f %z")),
    ],
)
@pytest.mark.parametrize("padded", [True, False])
def test_times_against_strptime(load, tiny_pieces, pattern, named, padded):
    rng, start = random.Random(1), datetime(2025, 1, 1, tzinfo=UTC)
    times = [start + timedelta(seconds=rng.uniform(0, 6e7)) for _ in range(400)]
    # The first rows leave the order of day and month open.
    cells = [format(time, pattern) for time in sorted(times, key=lambda time: time.day > 12)]
    expected = [datetime.strptime(cell, pattern).replace(tzinfo=UTC) for cell in cells]
    if not padded:
        cells = [cell.removeprefix("0").replace("/0", "/").replace(" 0", " ") for cell in cells]
    assert read_times(load, timed(cells), time_format=pattern if named else None) == expected


@pytest.mark.parametrize(
    ("format", "cell"),
    [("excel", 46095.25), ("days", 20526.25), ("seconds", 1773468000), ("milliseconds", 1773468e6)],
)
def test_counted_times(load, format, cell):
    expected = [datetime(2026, 3, 14, 6, tzinfo=UTC)]
    assert read_times(load, timed([cell]), time_format=format) == expected
    assert read_times(load, parquet(src=[1], dst=[2], at=[cell]), time_format=format) == expected


@pytest.mark.parametrize(
    ("cells", "format", "words"),
    [
        (["03/04/2026 9:30"], None, "--time-format '%d/%m/%Y %H:%M' or"),
        (["14/03/26"], None, "day-first or year-first"),
        (["14/03/2026", "03/14/2026"], None, "line 3: the time '03/14/2026' cannot be read"),
        (["01/02/2026", "30/02/2026"], "%d/%m/%Y", "line 3: the time '30/02/2026'"),
        (["01/02/26"], "%d/%m/%Y", "line 2"),
        (["20260301", "20260302", "0"], None, "line 4"),
        (["5", "soon"], "days", "line 3"),
    ],
)
def test_doubtful_times_are_refused(load, cells, format, words):
    assert words in load.refusal(timed(cells), time="at", time_format=format)


@pytest.mark.parametrize(
    ("cell", "hour"),
    [
        *[("2026-03-14 11 PM", 23), ("3/14/2026 9pm", 21), ("14-Mar-2026 12 AM", 0)],
        *[("2026-03-14 09:00:00,000 PM", 21), ("20260314.0", 0)],
    ],
)
def test_bare_hours_and_dates_as_floats(load, cell, hour):
    assert read_times(load, timed([cell])) == [datetime(2026, 3, 14, hour, tzinfo=UTC)]


@pytest.mark.parametrize("pattern", ["%F %H:%M %p", "%F %I:%M"])
def test_half_a_12_hour_clock_is_refused(load, pattern):
    assert "%I and %p" in load.refusal(timed(["2026-03-14 09:30"]), time="at", time_format=pattern)


def test_1970_is_never_silent(load):
    assert "--time-format" in load.text(timed([1773468000, 0]), time="at").warnings[0]
    graph = load.text("1 2 3\n2 3 30\n", time="3", time_format="days", since="10")
    assert (list(graph.edges), graph.warnings) == ([(2, 3)], [])


def test_int96_times_reach_9999(load):
    end = datetime(9999, 12, 31, tzinfo=UTC)
    content = parquet({"use_deprecated_int96_timestamps": True}, src=[1], dst=[2], at=[end])
    assert read_times(load, content) == [end]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("0 NA 1", {}, [0, None, 1]),
        ("0.0 NaN 1", {}, [0.0, None, 1.0]),
        ("TRUE NA FALSE", {}, ["TRUE", None, "FALSE"]),
        (r"a \N b", {}, ["a", None, "b"]),
        ("1.10 NULL 1.1", {}, ["1.10", None, "1.1"]),
        ('"1,000" NULL 1', {}, ["1,000", None, "1"]),
        ("0 -1 1", {"null_values": ["-1"]}, [0, None, 1]),
        ("0.0 -1.0 1.0", {"null_values": ["-1"]}, [0.0, None, 1.0]),
    ],
)
def test_null_labels(load, cells, options, expected):
    nodes = "id,label\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells.split(), 1))
    graph = load.text(EDGES, nodes=nodes, **options)
    assert (list(graph.column("labels", "label").values()), graph.warnings) == (expected, [])


@pytest.mark.parametrize(
    "nodes",
    [
        "id,land,pay\n1,NA,$5\n2,DE,$6\n3,\\N,$7\n",
        parquet(id=[1, 2, 3], land=pa.array(["NA", "DE", None]).dictionary_encode(), pay=[5, 6, 7]),
    ],
)
def test_named_text_columns_are_categories(load, nodes):
    assert "the feature 'land' is NaN" in load.refusal(EDGES, nodes=nodes, features=["land"])
    graph = load.text(EDGES, nodes=nodes, features=["land,pay"], missing_features="zero")
    assert graph.metrics["feature_columns"] == ["land=DE", "land=NA", "pay"]
    assert graph.column("features", "features") == {1: [0, 1, 5], 2: [1, 0, 6], 3: [0, 0, 7]}
    assert "left out 'land'" in load.text(EDGES, nodes=nodes).warnings[0]


def test_a_model_remembers_its_categories(load, run_stage):
    def nodes(lands):
        rows = "".join(f"{n},{lands[n % 3]},{'abc'[n % 3]}\n" for n in range(60))
        return {"nodes": str(load.write("id,land,label\n" + rows)), "features": ["land"]}

    # Three rings, each of one land.
    edges = str(load.write("".join(f"{n} {(n + 3) % 60}\n" for n in range(60))))
    common = {"cluster": {"workers": 1}, "partition": {"parts": 1}}
    trained = run_stage(
        "train", edges, load=nodes(["DE", "FR", "US"]), train={"epochs": 60}, **common
    )
    model = {"model_file": trained.metrics["model_file"]}
    scored = run_stage("predict", edges, load=nodes(["US", "AT", "FR"]), predict=model, **common)
    predicted = scored.table("predictions")["predicted"].to_pylist()
    assert (set(predicted[::3]), set(predicted[2::3])) == ({"c"}, {"b"})
    assert "without the categories 'land=AT'" in " ".join(scored.warnings)
    fewer = run_stage("predict", edges, load=nodes(["US"] * 3), predict=model, **common)
    assert set(fewer.table("predictions")["predicted"].to_pylist()) == {"c"}
