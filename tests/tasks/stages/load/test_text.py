"""Edge lists as people and spreadsheets save them."""

import bz2
import gzip

import pyarrow as pa
import pytest

CLEAN = "src,dst,weight\nZoë,7,1.5\n7,007,1250.25\nNA,Zoë,-2\n"
EDGES = {("7", "Zoë"): 1.5, ("007", "7"): 1250.25, ("NA", "Zoë"): -2}
BODY = CLEAN.partition("\n")[2]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAME_GRAPH = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quotes and spaces": "".join('"' + x.replace(",", '" , "') + '"\n' for x in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": "Payments from us to them\nExported 2024-01-02,,\n\n" + CLEAN,
    "title of equal width": "Payments,by card,2024\n" + CLEAN,
    "title in two cells": "Exported:,2024-01-02,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "upper case": " Source ,TARGET,Weight\n" + BODY,
    "from and to": "From ID,To ID,weight\n" + BODY,
    "header in a comment": "#src,dst,weight\n" + BODY,
    "no header": BODY,
    "repeated header": CLEAN + CLEAN,
    "other order": "weight,note,dst,src\n1.5,,7,Zoë\n1250.25,x,007,7\n-2,,Zoë,NA\n",
    "cell of two lines": 'src,note,dst,weight\nZoë,"a\nb,c",7,1.5\n7,,007,1250.25\nNA,,Zoë,-2\n',
    "pandas index": "".join(f"{at or ''},{x}\n" for at, x in enumerate(CLEAN.splitlines())),
    "R": '"src" "dst" "weight"\n"1" "Zoë" "7" 1.5\n"2" "7" "007" 1250.25\n"3" "NA" "Zoë" -2\n',
    "decimal commas": SEMICOLONS,
    "decimal commas, no header": SEMICOLONS.partition("\n")[2],
    "decimal commas and blanks": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1250.25", '"1.250,25"'),
    "thousands": CLEAN.replace("1250.25", '"1,250.25"'),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "  " + BODY.replace(",", " \t  ").replace("\n", "  \n  "),
    "comments": "# about\n% more\n" + CLEAN.replace("\n7", "\n# a, b, c\n7"),
    "remarks": BODY.replace(",", " ").replace("\n", " # seen\n"),
    "NetworkX": "Zoë 7 {'weight': 1.5}\n7 007 {'a': 1, 'weight': 1250.25}\nNA Zoë {'weight': -2}\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "two gzip members": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "bzip2": bz2.compress(CLEAN.encode("utf-16")),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("variant", SAME_GRAPH)
def test_same_graph_and_bytes_as_the_clean_file(load, variant):
    graph = load.text(SAME_GRAPH[variant])
    assert graph.edges == EDGES
    assert graph.checksums.items() >= load.text(CLEAN).checksums.items()
    assert ("edge_counts" in graph.checksums) == (variant == "repeated header")


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ("0 -5 9223372036854775807 -9223372036854775808", [-(2**63), -5, 0, 2**63 - 1]),
        ("1 2 3 9223372036854775808", ["1", "2", "3", "9223372036854775808"]),
        ("1 2 3 0x10", ["0x10", "1", "2", "3"]),
        ("0 1 2 -0", ["-0", "0", "1", "2"]),
        ("1 2 3 +3", ["+3", "1", "2", "3"]),
        ("1 2 3 3.0", ["1", "2", "3", "3.0"]),
        ("10 9 8 -07", ["-07", "10", "8", "9"]),
        ("1 2 null nan", ["1", "2", "nan", "null"]),
    ],
)
def test_ids_are_integers_only_if_all_are_written_plainly(load, cells, ids):
    assert load.text("{} {}\n{} {}\n".format(*cells.split())).ids == ids


@pytest.mark.parametrize("written", ["1001.0", "1,001", "1.001", "1\u202f001"])
def test_ids_that_were_formatted_as_numbers_get_a_warning(load, written):
    graph = load.text(f"src;dst\n{written};{written.replace('1', '2')}\n")
    assert graph.ids[0] == written
    assert "formatted numbers" in graph.warnings[0]


@pytest.mark.parametrize("other", ["zoë a", "Zoe\u0308 A", "Zoë\u00a0A", "Zoë A."])
def test_ids_that_look_alike_stay_apart_with_a_warning(load, other):
    graph = load.text(f"src,dst\nZoë A,b\n{other},b\n")
    assert set(graph.ids) == {"Zoë A", other, "b"}
    assert all(repr(name) in graph.warnings[0] for name in ("Zoë A", other))


def test_a_late_name_turns_every_id_into_text(load, tiny_pieces):
    graph = load.text("".join(f"{n} {n + 1}\n" for n in range(500)) + "5 x\n")
    assert graph.ids == sorted([*map(str, range(501)), "x"])
    assert "'x'" in graph.warnings[0]


@pytest.mark.parametrize(
    ("content", "option", "edges"),
    [
        ("ann,bob\ncy,dee\n", {"header": False}, {("ann", "bob"): None, ("cy", "dee"): None}),
        ("ann,bob\ncy,dee\n", {"header": True}, {("cy", "dee"): None}),
        ("user1,user2\nuser3,user4\n", {"header": True}, {("user3", "user4"): None}),
        ("1 2\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, {(1, 2): None}),
        ("1;2;1,250\n2;3;4\n", {"decimal": "comma"}, {(1, 2): 1.25, (2, 3): 4}),
        ("1;2;1,250\n2;3;4\n", {"decimal": "point"}, {(1, 2): 1250, (2, 3): 4}),
        ("1;2;1.250\n2;3;4\n", {"decimal": "comma"}, {(1, 2): 1250, (2, 3): 4}),
        ("src,dst\na,#b\n#b,c\n", {"comments": False}, {("#b", "a"): None, ("#b", "c"): None}),
        ("src,dst\na,b\n#b,c\n", {"comments": True}, {("a", "b"): None}),
        (
            "#a b\nb c\nc d\n",
            {"comments": False},
            {("#a", "b"): None, ("b", "c"): None, ("c", "d"): None},
        ),
        ("key,a,b\n1,2,3\n", {"src": "A", "dst": "3"}, {(2, 3): None}),
        ("1 2 knows\n2 3 likes\n", {"weight": "none"}, {(1, 2): None, (2, 3): None}),
    ],
)
def test_ambiguity_is_refused_with_the_option_that_settles_it(load, content, option, edges):
    assert f"--{next(iter(option))}" in load.refusal(content)
    assert load.text(content, **option).edges == edges


@pytest.mark.parametrize(
    ("content", "columns", "edges"),
    [
        ("u v\n1 2\n2 3\n", ("u", "v"), 2),
        ("card,merchant\nc1,m1\nc2,m2\n", ("card", "merchant"), 2),
        ("payer,payee,amount,day\nc1,m1,2.5,2024-01-02\n", ("payer", "payee"), 1),
        ("to,from\n1,2\n", ("from", "to"), 1),
        ("c1,m1\nc2,m2\n", ("column 1", "column 2"), 2),
        ("node1 node2\nnode2 node3\n", ("column 1", "column 2"), 2),
        ("node1 node2\nann bob\n", ("node1", "node2"), 1),
        ("source,target\nsource,a\na,target\n", ("source", "target"), 2),
        ("source target 5\nsource a 1\n", ("column 1", "column 2", "column 3"), 2),
        ("a@x.org,b@x.org\nc@x.org,d@x.org\n", ("column 1", "column 2"), 2),
        ("a 1\n1 2\n2 3\n", ("column 1", "column 2"), 3),
        ("go to\nto be\nfrom to\n", ("column 1", "column 2"), 3),
    ],
)
def test_headers_are_told_from_edges(load, content, columns, edges):
    metrics = load.text(content).metrics
    assert (tuple(metrics["columns"].values()), metrics["edges"]) == (columns, edges)


def test_a_stated_delimiter_and_encoding_hold(load):
    graph = load.text(
        "東;京,大阪\n大阪,東;京\n".encode("shift_jis"), delimiter="comma", encoding="shift_jis"
    )
    assert graph.ids == ["大阪", "東;京"]


@pytest.mark.parametrize(
    ("rule", "weights"),
    [(None, [5, 1]), ("first", [5, 1]), ("sum", [14, 1]), ("min", [2, 1]), ("count", [3, 1])],
)
def test_repeated_edges(load, rule, weights):
    graph = load.text("2 1 5\n3 3 9\n1 2 2\n1 4 1\n1 2 7\n", duplicates=rule)
    assert graph.edges == dict(zip([(1, 2), (1, 4)], weights, strict=True))
    assert graph.ids == [1, 2, 3, 4]
    assert (graph.metrics["self_loops"], graph.metrics["duplicates"]) == (1, 2)
    assert bool(graph.warnings) == (rule is None)


def test_bipartite_sides_are_separate_id_spaces(load):
    graph = load.text("1 1\n2 1\n1 2\n", bipartite=True)
    assert set(graph.edges) == {(("src", a), ("dst", b)) for a, b in [(1, 1), (2, 1), (1, 2)]}


@pytest.mark.parametrize(
    ("arcs", "flag", "directed"),
    [("1 2\n2 1\n3 3\n", None, False), ("1 2\n2 3\n3 1\n", None, True), ("1 2\n2 1\n", True, True)],
)
def test_snap_direction_holds_unless_every_edge_has_its_reverse(load, arcs, flag, directed):
    assert load.text("# Directed graph\n" + arcs, directed=flag).metrics["directed"] is directed


def test_a_snap_file_shorter_than_its_comment_says_gets_a_warning(load):
    assert "truncated" in load.text("# Nodes: 3 Edges: 30\n1 2\n").warnings[0]


def test_quoted_line_breaks_survive_block_boundaries(load, tiny_pieces):
    rows = "".join(f'{n},"first\n{n},x,0\nlast",{n + 1}\n' for n in range(400))
    assert list(load.text("src,note,dst\n" + rows).edges) == [(n, n + 1) for n in range(400)]
