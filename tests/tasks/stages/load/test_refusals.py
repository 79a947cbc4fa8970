"""A refusal names the file, the line and the cause, and publishes nothing."""

import bz2
import gzip
import tracemalloc

import pyarrow as pa
import pytest

MTX = "%%MatrixMarket matrix coordinate pattern general\n"
LONG = "".join(f"{n} {n * 7 % 1000}\n" for n in range(3000))
LAUGHS = '<?xml version="1.0"?>\n<!DOCTYPE g [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><graphml/>'


REFUSED = {
    "empty": ("", "g.txt", "is empty"),
    "only comments": ("# nothing\n\n", "g.txt", "no edges"),
    "only a header": ("src,dst\n", "g.csv", "no edges"),
    "one column": ("1\n2\n", "g.txt", "line 1", "source and a target"),
    "short first row": ("1\n1 2\n2 3\n", "g.txt", "line 1", "1 column"),
    "short row": ("1 2\n# c\n\n3\n4 5\n", "g.txt", "line 4", "1 column"),
    "long row": ("src,dst\n1,2\n3,4,5\n", "g.csv", "line 3", "3 columns"),
    "empty source": ("src,dst\r\n1,2\r\n,4\r\n", "g.csv", "line 3", "source is empty"),
    "empty between tabs": ("1\t2\t1\n3\t\t1\n4\t5\t1\n", "g.tsv", "line 2", "target is empty"),
    "empty weight": ("1,2,3\n2,3,\n3,4,5\n", "g.csv", "line 2", "weight is empty"),
    "bad first weight": ("a b x\nb c 1\nc a 2\n", "g.txt", "line 1", "'x' is not a number"),
    "infinite weight": ("1 2 1\n2 3 1e999\n", "g.txt", "line 2", "finite"),
    "mixed decimals": ("1;2;0,5\n2;3;0.25\n", "g.csv", "line 2", "decimal comma"),
    "open quote": ('src,dst\n1,2\n3,"4\n5,6\n', "g.csv", "line 3", "quote"),
    "two open quotes": ('src,dst\n1,"2\n3,4"\n', "g.csv", "line 2", "quote"),
    "column twice": ("src,dst,dst\n1,2,3\n", "g.csv", "line 1", "2 columns"),
    "zero byte": (b"1 2\n3 \0\n", "g.txt", "line 2", "zero byte"),
    "cut gzip": (gzip.compress(LONG.encode())[:-9], "g.gz", "truncated"),
    "cut gzip trailer": (gzip.compress(LONG.encode())[:-2], "g.gz", "truncated"),
    "cut bzip2": (bz2.compress(LONG.encode())[:-9], "g.bz2", "truncated"),
    "cut zstd": (pa.compress(LONG.encode(), "zstd", asbytes=True)[:-9], "g.zst", "truncated"),
    "cut Parquet": (b"PAR1\x15\x04\x15\x10" + bytes(40), "g.parquet", "truncated"),
    "web page": ("<!DOCTYPE html>\n<html>a b</html>", "g.csv", "web page"),
    "short matrix": (MTX + "3 3 4\n1 2\n", "g.mtx", "line 2", "promises 4", "holds 1"),
    "long matrix": (MTX + "3 3 1\n1 2\n2 3\n", "g.mtx", "line 2", "holds 2"),
    "outside the matrix": (MTX + "3 3 2\n1 2\n0 3\n", "g.mtx", "line 4", "outside 1 to 3"),
    "short DIMACS": ("p sp 3 2\na 1 2 1\n", "g.gr", "line 1", "promises 2"),
    "short KONECT": ("% sym unweighted\n% 5 3 3\n1 2\n", "out.g", "line 2", "promises 5"),
    "half a KONECT file": ("% sym unweighted\n% 2 3 3\n1 2\n", "out.g", "line 2", "promises 2"),
    "short METIS": ("4 4\n2 4\n1 3\n", "g.graph", "line 1", "truncated"),
    "one-sided METIS": ("3 1\n2\n3\n\n", "g.graph", "only one of its ends"),
    "undeclared": ("t # 0\nv 0 1\nv 1 1\ne 0 2 1\n", "g.lg", "line 4", "'2' is not declared"),
    "two graphs": ("t # 0\nv 0 1\nt # 1\nv 0 1\n", "g.lg", "line 4", "second graph"),
    "cut GML": ("graph [\n node [ id 1 ]\n", "g.gml", "line 2", "truncated"),
    "cut GraphML": ("<graphml>\n<graph>\n<node id='a'/>", "g.graphml", "line 3", "truncated"),
    "XML entities": (LAUGHS, "g.graphml", "line 2", "entities"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_refusal(load, fault):
    content, name, *words = REFUSED[fault]
    _, named, cause = load.refusal(content, name).partition(f"/{name}")
    assert named
    assert all(word in cause for word in words), cause


@pytest.mark.parametrize("cluster", [{}, {"memory_limit": "1", "workers": 1}])
@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_the_line_is_right_far_into_a_file(load, tiny_pieces, save, cluster):
    content = ("# note\n" + LONG + "\n7\n" + LONG).replace("\n", "\r\n")
    assert "line 3003:" in load.refusal(save(content), cluster=cluster)


def test_a_late_byte_of_another_encoding_names_the_option(load):
    content = b"1 2\n" * 300_000 + "é 3\n".encode("cp1252")
    assert "line 300001" in (message := load.refusal(content))
    assert "--encoding" in message
    assert load.text(content, encoding="cp1252").ids == ["1", "2", "3", "é"]


@pytest.mark.parametrize(
    ("start", "name", "filler", "words"),
    [
        ("1 2\n3 ", "g.txt", 200, "line 2: the line is longer than the limit"),
        ("<graphml><graph><node id='", "g.graphml", 200, "longer than the limit"),
        (MTX + "2000000000 2000000000 1\n1 2\n", "g.mtx", 0, "over the limit"),
        (MTX + "2000000000 2000000000 9000000000\n1 2\n", "g.mtx", 0, "over the limit"),
        ("p sp 2000000000 9000000000\na 1 2 3\n", "g.gr", 0, "promises"),
        ("2000000000 1\n2\n1\n", "g.graph", 0, "over the limit"),
        ("%%MatrixMarket matrix array real general\n900000000 900000000\n1\n", "g.mtx", 0, "limit"),
    ],
)
def test_limits_refuse_in_little_memory(load, start, name, filler, words):
    content = gzip.compress(start.encode()) + gzip.compress(b"9" * 2**20) * filler
    tracemalloc.start()
    try:
        message = load.refusal(content, name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert words in message
    assert peak < 100e6


def test_the_command_exits_2_and_leaves_the_store_usable(cli, load):
    assert "no such file" in cli.refusal("load", "missing.txt")
    assert "line 2" in cli.refusal("load", load.write("1 2\n3\n"))
    assert cli.json("load", load.write("1 2\n2 1\n"), "--directed")["metrics"]["edges"] == 2
