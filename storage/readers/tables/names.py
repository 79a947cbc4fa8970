"""Choose columns by what they are called."""

import re
from collections.abc import Sequence

from graphmill.configs.errors import InputError

_PAIRS = [
    *[("src", "dst"), ("source", "target"), ("from", "to"), ("source", "destination")],
    *[("src", "dest"), ("source", "dest"), ("src", "tgt"), ("src", "trg"), ("src", "target")],
    *[("source", "dst"), ("origin", "destination"), ("origin", "dest"), ("start", "end")],
    *[("sender", "receiver"), ("sender", "recipient"), ("parent", "child")],
]
_AFFIX = re.compile(r"^(node|vertex)|(n|node|vertex)?(id|name|index)$|(node|vertex)$")
_NUMBERED = re.compile(r"(node|vertex|id|nodeid|numericid|user|userid)([12ab])")
# Words that name an end even without their partner. Others, such as "start", may mean a time.
_LONE_ENDS = dict.fromkeys(("src", "source", "from", "sender"), "src") | dict.fromkeys(
    ("dst", "dest", "destination", "target", "tgt", "trg", "to", "receiver", "recipient"), "dst"
)
# A column of Neo4j's import header: name:type, with an id space and options for an id.
_NEO4J = re.compile(
    r"(?P<name>.*):(?P<type>(?:start_|end_)?id|label|type|ignore|(?:int|long|float|double|boolean"
    r"|byte|short|char|string|point|date|(?:local)?(?:date)?time|duration)(?:\[\])?)"
    r"(?:\((?P<space>[^()]*)\))?(?:\{.*\})?",
    re.IGNORECASE,
)
_IDS = ["id", "nodeid", "vertexid", "node", "vertex", "name"]
_NOUNS = """
    account actor amount article author buyer card citing cited class col column company count
    customer date device follower followee friend gene group head id item key label member
    merchant movie name node page paper payee payer person product protein rating score seller
    subject object tag tail time timestamp type user value vertex weight word
"""
_COLUMN_WORDS = {*_NOUNS.split(), *(name for pair in _PAIRS for name in pair)}


def plain(name: str) -> str:
    """A name without case, blanks or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def stated_type(name: str) -> str:
    """The type in a Neo4j header, such as `start_id` or `int`, or nothing."""
    return found["type"].lower() if (found := _NEO4J.fullmatch(name)) else ""


def property_name(name: str) -> str:
    return found["name"] if (found := _NEO4J.fullmatch(name)) else name


def id_space(name: str) -> str:
    return found["space"] or "" if (found := _NEO4J.fullmatch(name)) else ""


def end_of(name: str) -> str | None:
    """`src` or `dst`, if a column's name says which end it is."""
    key = plain(property_name(name))
    stated = {"start_id": "src", "end_id": "dst"}.get(stated_type(name))
    return stated or _LONE_ENDS.get(key) or _LONE_ENDS.get(_AFFIX.sub("", key))


def is_row_number(name: str) -> bool:
    """Whether pandas or R gave this name to a table's index."""
    return re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name) is not None


def are_pandas_defaults(names: Sequence[str]) -> bool:
    """Whether this is `,0,1`, as pandas heads an index and columns that were given no names."""
    return len(names) > 2 and list(names) == ["", *map(str, range(len(names) - 1))]


def sounds_like_column(cell: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return bool(words) and (words[0] in _COLUMN_WORDS or words[-1] in _COLUMN_WORDS)


def endpoints(names: Sequence[str]) -> tuple[int, int] | None:
    """The source and target columns, if they have common names."""
    types = [stated_type(name) for name in names]
    if "start_id" in types and "end_id" in types:
        return types.index("start_id"), types.index("end_id")
    exact = [plain(name) for name in names]
    for keys in (exact, [_AFFIX.sub("", key) for key in exact]):
        for src, dst in _PAIRS:
            if src in keys and dst in keys:
                return keys.index(src), keys.index(dst)
    numbered = [(m[1], m[2], at) for at, key in enumerate(exact) if (m := _NUMBERED.fullmatch(key))]
    if len(numbered) == 2 and numbered[0][0] == numbered[1][0]:
        first, second = sorted(numbered)
        return first[2], second[2]
    return None


def id_column(names: Sequence[str]) -> int | None:
    if "id" in (types := [stated_type(name) for name in names]):
        return types.index("id")
    keys = [plain(name) for name in names]
    return next((keys.index(key) for key in _IDS if key in keys), None)


def find(names: Sequence[str], wanted: str, place: str) -> int | None:
    """The column with this name: exactly, else in any letter case, else without a Neo4j type."""
    for key in (str, str.casefold, plain, _bare):
        found = [at for at, name in enumerate(names) if key(name) == key(wanted) != ""]
        if len(found) > 1:
            raise InputError(f"{place}: {len(found)} columns are called {wanted!r}; rename one")
        if found:
            return found[0]
    return None


def _bare(name: str) -> str:
    return plain(property_name(name) or stated_type(name))


def choose(names: Sequence[str], wanted: str, flag: str, place: str) -> int:
    """The column that an option names, or numbers from 1."""
    if (found := find(names, wanted, place)) is not None:
        return found
    if re.fullmatch(r"[0-9]{1,9}", wanted) and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise InputError(
        f"{place}: {flag} {wanted!r} is none of the columns, which are {listed(names)}"
    )


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", …" if len(names) > 12 else "")


def numbered(width: int) -> list[str]:
    """Names for columns that have none."""
    return [f"column {at + 1}" for at in range(width)]
