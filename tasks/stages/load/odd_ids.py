"""Warnings about text ids that may not be what the user meant."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from graphmill.storage.readers.values import lookalikes, matches, show
from graphmill.tasks.stages.load.job import LoadJob

_NULL = r"(?i)null|nan|none|n/a|#n/a|<na>|\(null\)|(?-i:NA)"
_ROUNDED = r"[0-9]([.,][0-9]+)?[Ee]\+[0-9]{2,3}"
_FORMATTED = r"-?[0-9]+[.,]0+|-?[0-9]{1,3}([,.'’ \x{a0}\x{202f}][0-9]{3})+([.,]0+)?"
# Plain codes in one letter case cannot look alike, and that is quick to see.
_PLAIN = {"lower": "[0-9a-z_-]+", "upper": "[0-9A-Z_-]+"}


@dataclass(frozen=True)
class _Matches:
    count: int
    first: str | None

    @classmethod
    def of(cls, ids: pa.Array, chosen: NDArray[np.bool_]) -> "_Matches":
        count = int(np.count_nonzero(chosen))
        return cls(count, ids[int(chosen.argmax())].as_py() if count else None)

    def __add__(self, later: "_Matches") -> "_Matches":
        return _Matches(self.count + later.count, self.first if self.count else later.first)


@dataclass(frozen=True)
class IdSurvey:
    """Ids by their look: `words` are neither integers nor `formatted` numbers. Ranges add up."""

    nulls: _Matches
    rounded: _Matches
    integers: _Matches
    others: _Matches
    words: _Matches

    @classmethod
    def of(cls, ids: pa.Array) -> "IdSurvey":
        integers = matches(ids, "-?[0-9]+")
        words = ~(integers | matches(ids, _FORMATTED))
        kinds = matches(ids, _NULL), matches(ids, _ROUNDED), integers, ~integers, words
        return cls(*(_Matches.of(ids, chosen) for chosen in kinds))

    def __add__(self, later: "IdSurvey") -> "IdSurvey":
        return IdSurvey(*(getattr(self, f.name) + getattr(later, f.name) for f in fields(self)))

    def warn(self, job: LoadJob) -> None:
        if self.nulls.count:
            job.warn(
                f"{job.name}: {show(self.nulls.first)} is kept as a vertex; if it stands for a "
                f"missing id, give --null-values {self.nulls.first} with --missing-ends drop"
            )
        if self.rounded.count:
            job.warn(
                f"{job.name}: ids such as {show(self.rounded.first)} ({self.rounded.count:,} in "
                "all) look rounded by a spreadsheet, so vertices may have merged; export the ids "
                "as text"
            )
            return
        odd, integers = self.others.count, self.integers.count
        is_few = integers and odd <= max(1, (odd + integers) / 10)
        if odd and (not self.words.count or is_few):
            look = "stand among integers" if self.words.count else "look like formatted numbers"
            job.warn(
                f"{job.name}: ids such as {show(self.others.first)} ({odd:,} in all) "
                f"{look}; every id is kept as text, and each spelling is a vertex of its own"
            )


def plain_cases(ids: pa.Array) -> set[str]:
    """The letter cases in which all of these ids are plain codes."""
    return {case for case, code in _PLAIN.items() if matches(ids, code).all()}


def warn_of_lookalikes(job: LoadJob, alike: Iterable[str | None]) -> None:
    for words in filter(None, alike):
        job.warn(f"{job.name}: the ids {words}, so they are two vertices")


def warn_of_odd_ids(job: LoadJob, sides: Sequence[pa.Array]) -> None:
    """For ids that are all in this process. `SpreadVertices` warns of the same by ranges."""
    if sides[0].type == pa.string():
        warn_of_lookalikes(job, (lookalikes(ids) for ids in sides if not plain_cases(ids)))
        IdSurvey.of(pa.concat_arrays(sides)).warn(job)
