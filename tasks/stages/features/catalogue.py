"""Which columns there are, and their names. A name says all that is needed to make its column."""

import difflib
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from graphmill.configs.errors import InputError
from graphmill.tasks.data.features.table import Column

ID_COLUMNS = ("id", "side")
# Steps from a vertex: along its arcs (out), against them (in), or along undirected edges (any).
Path = tuple[str, ...]

_SEPARATOR = "__"
# The most neighbour columns that the user's own get at 1, 2 and 3 hops.
_OWN_COLUMNS_AT_HOP = (256, 64, 32)
_STATISTICS = {"mean": "averaged over", "max": "at its greatest among"}
_FIRST_STEP = {"any": "its neighbours", "out": "those it sends to", "in": "those who send to it"}
_NEXT_STEP = {"any": "the neighbours of", "out": "the receivers from", "in": "the senders to"}


@dataclass(frozen=True)
class Base:
    """A column of the vertex itself."""

    name: str
    kind: str
    description: str
    is_exact: bool = False
    # Up to how many hops it is aggregated by default.
    reach: int = 3


@dataclass(frozen=True)
class Feature:
    base: Base
    path: Path = ()
    statistic: str = ""

    @property
    def name(self) -> str:
        if not self.path:
            return self.base.name
        steps = "_".join(self.path)
        if self.path[0] == "any":
            steps = f"hop{len(self.path)}" if self.path[1:] else ""
        return f"{steps}_neighbours_{self.statistic}{_SEPARATOR}{self.base.name}".lstrip("_")

    @property
    def is_default(self) -> bool:
        hops = len(self.path)
        return not hops or (hops <= self.base.reach and self.statistic in _default_statistics(hops))

    def described(self, name: str) -> Column:
        base, words = self.base, self.base.description
        if self.path:
            steps = [_NEXT_STEP[step] for step in self.path[:0:-1]]
            words = " ".join(
                [f"{words},", _STATISTICS[self.statistic], *steps, _FIRST_STEP[self.path[0]]]
            )
        is_own = base.kind == "own" and not self.path
        return Column(name, is_own, base.kind, base.name, len(self.path), words)


def paths(hops: int, directed: bool) -> list[Path]:
    """Beyond two steps a directed path does not turn, or their number would double each time."""
    if not directed:
        return [("any",) * hops]
    every = product(("out", "in"), repeat=hops)
    return [path for path in every if hops <= 2 or len(set(path)) == 1]


def _default_statistics(hops: int) -> tuple[str, ...]:
    """Two steps away most vertices reach the same hubs, so maxima there tell few of them apart."""
    return ("mean", "max") if hops == 1 else ("mean",)


def own_reach(place: int, directed: bool) -> int:
    """How far the user's column is aggregated, given its place in the order of preference."""
    return sum(
        (place + 1) * len(_default_statistics(hops)) * len(paths(hops, directed)) <= most
        for hops, most in enumerate(_OWN_COLUMNS_AT_HOP, 1)
    )


def unused_name(name: str, taken: Container[str], prefix: str = "graph_") -> str:
    while name in taken or name in ID_COLUMNS:
        name = prefix + name
    return name


def base_name(name: str) -> str:
    """The name of the column that a neighbour column aggregates. Any other is returned as it is."""
    prefix, _, base = name.partition(_SEPARATOR)
    return base if prefix.endswith(tuple(f"neighbours_{each}" for each in _STATISTICS)) else name


def choose(
    bases: Sequence[Base], hops: int, directed: bool, wanted: Sequence[str]
) -> dict[str, Feature]:
    """The table's columns by name: the `wanted` ones, or else each base as far as it reaches."""
    known: dict[str, Feature] = {}
    for feature in _every_feature(bases, len(_OWN_COLUMNS_AT_HOP), directed):
        known[unused_name(feature.name, known)] = feature
    if not wanted:
        return {name: f for name, f in known.items() if len(f.path) <= hops and f.is_default}
    if missing := [name for name in wanted if name not in known]:
        raise _cannot_make(missing, known)
    return {name: known[name] for name in wanted}


def _every_feature(bases: Sequence[Base], hops: int, directed: bool) -> Iterator[Feature]:
    yield from map(Feature, bases)
    for length in range(1, hops + 1):
        for path, statistic, base in product(paths(length, directed), _STATISTICS, bases):
            yield Feature(base, path, statistic)


def _cannot_make(missing: Sequence[str], known: Iterable[str]) -> InputError:
    more = f" and {len(missing) - 5:,} more" if len(missing) > 5 else ""
    near = difflib.get_close_matches(missing[0], known, n=1, cutoff=0.9)
    return InputError(
        f"features: this graph has no column {', '.join(map(repr, missing[:5]))}{more}"
        + (f" (the nearest is {near[0]!r})" if near else "")
        + ". Amounts need --weight, timing needs --time, `in_` and `out_` need --directed, your "
        "own columns need --nodes, and a pattern's count needs --pattern"
    )
