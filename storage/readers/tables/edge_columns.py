"""Which of a table's columns are the source, the target and the weight."""

from collections.abc import Sequence
from dataclasses import dataclass

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.storage.readers.model import EdgeFile
from graphmill.storage.readers.tables import names
from graphmill.storage.readers.tables.source import TableSource

_OTHER_END = {"src": "target", "dst": "source"}


@dataclass(frozen=True)
class EdgeColumns:
    """Positions from 0."""

    src: int
    dst: int
    weight: int | None
    time: int | None

    def named(self, titles: Sequence[str]) -> dict[str, str]:
        return {role: titles[at] for role, at in vars(self).items() if at is not None}


def edge_columns(
    table: TableSource,
    settings: LoadSettings,
    time: int | None,
    like: EdgeFile | None,
    warnings: list[str],
) -> EdgeColumns:
    """The options decide, then the names in an earlier file, then common names, then position."""
    titles, place = table.names, table.header_place
    earlier = {}
    if like is not None and like.header and table.has_header:
        earlier = {role: names.find(titles, name, place) for role, name in like.columns.items()}
    src, dst = earlier.get("src"), earlier.get("dst")
    weight = earlier.get("weight")
    if weight is None:
        weight = _weight(titles, settings, place)
    if src is None or dst is None:
        src, dst = _ends(table, settings, {weight, time})
        if like is not None and earlier and not names.endpoints(titles):
            warnings.append(_unlike(table, (src, dst), like, earlier))
    if src == dst:
        raise InputError(f"{place}: --src and --dst are the same column, {titles[src]!r}")
    if time in (src, dst):
        raise InputError(f"{place}: --time is the column {titles[time]!r}, which holds ids")
    if not table.has_header and settings.weight is None and weight is None:
        weight = 2 if table.own_width > 2 and 2 not in (src, dst, time) else None
    return EdgeColumns(src, dst, None if settings.duplicates == "count" else weight, time)


def _weight(titles: Sequence[str], settings: LoadSettings, place: str) -> int | None:
    if settings.weight is None:
        return names.find(titles, "weight", place)
    if settings.weight.lower() == "none" and settings.weight not in titles:
        return None
    return names.choose(titles, settings.weight, "--weight", place)


def _ends(table: TableSource, settings: LoadSettings, taken: set[int | None]) -> tuple[int, int]:
    titles, place = table.names, table.header_place
    src, dst = (
        None if wanted is None else names.choose(titles, wanted, flag, place)
        for wanted, flag in ((settings.src, "--src"), (settings.dst, "--dst"))
    )
    if src is not None and dst is not None:
        return src, dst
    pair = names.endpoints(titles)
    for at in pair or ():
        names.find(titles, titles[at], place)  # Refuses a name that stands twice.
    others = [at for at, name in enumerate(titles) if not names.is_row_number(name)]
    others = [at for at in others if at not in taken]
    if len(others) > 2:
        others = [at for at in others if not table.holds_measures(at)]
    free = [at for at in pair or others if at not in (src, dst)]
    missing = [src, dst].count(None)
    if not pair and (known := {at: end for at in free if (end := names.end_of(titles[at]))}):
        lacking = [at for at, end in known.items() if end == ("src" if src is None else "dst")]
        if missing == 1 and len(lacking) == 1:
            free = lacking
        elif missing == 2 and len(known) == 2 and len(lacking) == 1:
            free = [*lacking, *(known.keys() - lacking)]
        elif missing == 2:
            at, end = next(iter(known.items()))
            raise InputError(
                f"{place}: has the column {titles[at]!r}, but no {_OTHER_END[end]} among "
                f"{names.listed(titles)}: name the source and target with --src and --dst"
            )
    if len(free) < missing or (len(free) > missing and table.has_header and not pair):
        raise InputError(
            f"{place}: cannot tell the source and target among the columns {names.listed(titles)}: "
            "name them with --src and --dst"
        )
    src = free.pop(0) if src is None else src
    return src, free[-1 if pair else 0] if dst is None else dst


def _unlike(
    table: TableSource, ends: tuple[int, int], like: EdgeFile, earlier: dict[str, int | None]
) -> str:
    """A warning for ends that were found by position. One that changed sides is refused."""
    ours = " and ".join(repr(table.names[at]) for at in ends)
    theirs = " and ".join(repr(like.columns[end]) for end in ("src", "dst"))
    text = f"{table.header_place}: its ends are {ours}, but those of {like.name} are {theirs}"
    if earlier["src"] not in (None, ends[0]) or earlier["dst"] not in (None, ends[1]):
        raise InputError(f"{text}; give the columns the same names in every file")
    return f"{text}, so they were matched by position"
