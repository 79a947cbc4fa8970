"""Choose columns by what they are called."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings

_PAIRS = [
    *[("src", "dst"), ("source", "target"), ("from", "to"), ("source", "destination")],
    *[("src", "dest"), ("source", "dest"), ("src", "tgt"), ("src", "trg"), ("src", "target")],
    *[("source", "dst"), ("origin", "destination"), ("origin", "dest"), ("start", "end")],
    *[("sender", "receiver"), ("sender", "recipient"), ("parent", "child")],
]
_AFFIX = re.compile(r"^(node|vertex)|(n|node|vertex)?(id|name|index)$|(node|vertex)$")
_NUMBERED = re.compile(r"(node|vertex|id|nodeid|numericid|user|userid)([12ab])")
_IDS = ["id", "nodeid", "vertexid", "node", "vertex", "name"]
_NOUNS = """
    account actor amount article author buyer card citing cited class col column company count
    customer date device follower followee friend gene group head id item key label member
    merchant movie name node page paper payee payer person product protein rating score seller
    subject object tag tail time timestamp type user value vertex weight word
"""
_COLUMN_WORDS = {*_NOUNS.split(), *(name for pair in _PAIRS for name in pair)}


@dataclass(frozen=True)
class EdgeColumns:
    """Positions from 0."""

    src: int
    dst: int
    weight: int | None
    time: int | None

    def named(self, names: Sequence[str]) -> dict[str, str]:
        return {role: names[at] for role, at in vars(self).items() if at is not None}


def plain(name: str) -> str:
    """A name without case, blanks or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_row_number(name: str) -> bool:
    """Whether pandas or R gave this name to a table's index."""
    return re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name) is not None


def sounds_like_column(cell: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return bool(words) and (words[0] in _COLUMN_WORDS or words[-1] in _COLUMN_WORDS)


def endpoints(names: Sequence[str]) -> tuple[int, int] | None:
    """The source and target columns, if they have common names."""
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
    keys = [plain(name) for name in names]
    return next((keys.index(key) for key in _IDS if key in keys), None)


def find(names: Sequence[str], wanted: str, place: str) -> int | None:
    """The column with this name: exactly, else in any letter case."""
    for key in (str, str.casefold, plain):
        found = [at for at, name in enumerate(names) if key(name) == key(wanted) != ""]
        if len(found) > 1:
            raise InputError(f"{place}: {len(found)} columns are called {wanted!r}; rename one")
        if found:
            return found[0]
    return None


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


def edge_columns(
    names: Sequence[str],
    settings: LoadSettings,
    place: str,
    *,
    positional: bool = False,
    not_ids: Collection[int] = (),
    time: int | None = None,
) -> EdgeColumns:
    """The options decide, then common names, then position if that leaves no choice."""
    src, dst = (
        None if wanted is None else choose(names, wanted, flag, place)
        for wanted, flag in ((settings.src, "--src"), (settings.dst, "--dst"))
    )
    if settings.weight is None:
        weight = find(names, "weight", place)
    elif settings.weight.lower() == "none" and settings.weight not in names:
        weight = None
    else:
        weight = choose(names, settings.weight, "--weight", place)
    if src is None or dst is None:
        pair = endpoints(names)
        for at in pair or ():
            find(names, names[at], place)  # Refuses a name that stands twice.
        others = [at for at, name in enumerate(names) if not is_row_number(name)]
        others = [at for at in others if at not in (weight, time)]
        if len(others) > 2:
            others = [at for at in others if at not in not_ids]
        free = [at for at in pair or others if at not in (src, dst)]
        missing = [src, dst].count(None)
        if len(free) < missing or (len(free) > missing and not (pair or positional)):
            raise InputError(
                f"{place}: cannot tell the source and target among the columns {listed(names)}: "
                "name them with --src and --dst"
            )
        src = free.pop(0) if src is None else src
        dst = free[-1 if pair else 0] if dst is None else dst
    if src == dst:
        raise InputError(f"{place}: --src and --dst are the same column, {names[src]!r}")
    if time in (src, dst):
        raise InputError(f"{place}: --time is the column {names[time]!r}, which holds ids")
    if positional and settings.weight is None and weight is None:
        weight = 2 if len(names) > 2 and 2 not in (src, dst, time) else None
    return EdgeColumns(src, dst, None if settings.duplicates == "count" else weight, time)
