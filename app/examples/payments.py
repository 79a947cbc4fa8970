"""Made-up card payments, with fraud rings planted among ordinary and heavy users.

A card pays national chains and the shops of its own town. A ring is a dozen or two such cards that
also, for a week or so, pay the same few small shops in other towns. Three kinds of honest cards
make the simple rules fail: heavy users have the highest degrees and totals, clubs share shops as
rings do, and travellers pay small shops far from home.
"""

import io
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import csv

from graphmill.configs.errors import InputError
from graphmill.configs.times import to_microseconds
from graphmill.storage.files import Location

PERIOD_DAYS = 30
_PAYMENTS_PER_CARD = 20  # In a period.
_CARDS_PER_TOWN, _SHOPS_PER_TOWN, _CHAINS = 1000, 100, 100
_HEAVY_SHARE, _HEAVY_FACTOR = 0.02, 8
# Of all cards, in each period.
_FRAUD_SHARE, _CLUB_SHARE = 0.005, 0.01
_KNOWN_SHARE = 0.9
_DAY = 86_400_000_000

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class _Bursts:
    """Payments of groups that share a few shops for some days, one entry per payment."""

    group: Numbers
    card: Numbers
    shop: Numbers
    day: Numbers
    amount: NDArray[np.float64]


class _World:
    def __init__(self, cards: int, random: np.random.Generator) -> None:
        self.random, self.cards, self.towns = random, cards, max(2, cards // _CARDS_PER_TOWN)
        self.home = random.integers(self.towns, size=cards)
        self.wealth = random.normal(0, 0.4, cards)
        self.travel_share = np.where(random.uniform(size=cards) < 0.1, 0.3, 0.02)
        heavy = random.uniform(size=cards) < _HEAVY_SHARE
        activity = random.lognormal(0, 0.6, cards) * np.where(heavy, _HEAVY_FACTOR, 1)
        self.activity = activity / activity.sum()
        shops = self.towns * _SHOPS_PER_TOWN + _CHAINS
        self.price = random.normal(3.2, 0.6, shops)
        # Ids are shuffled, so that they do not give away a town or a ring.
        self.card_ids = _ids("c", random.permutation(cards))
        self.shop_ids = _ids("m", random.permutation(shops))

    def ordinary(self, count: int) -> tuple[Numbers, Numbers, NDArray[np.float64]]:
        random = self.random
        card = np.repeat(np.arange(self.cards), random.multinomial(count, self.activity))
        away = random.uniform(size=count) < self.travel_share[card]
        town = np.where(away, random.integers(self.towns, size=count), self.home[card])
        # The last "town" is the chains.
        town[random.uniform(size=count) < 0.35] = self.towns
        popular = (np.power(_SHOPS_PER_TOWN + 1.0, random.uniform(size=count)) - 1).astype(np.int64)
        shop = town * _SHOPS_PER_TOWN + popular
        return card, shop, random.lognormal(self.price[shop] + self.wealth[card], 0.7)

    def bursts(self, cards: Numbers, days: range, fraud: bool) -> _Bursts:
        """Deal the cards into groups. A club's shops are in one town, and a ring's in any."""
        random, pieces = self.random, []
        cuts = np.cumsum(random.integers(8, 25, len(cards)))
        for group, members in enumerate(np.split(cards, cuts[cuts <= len(cards) - 8])):
            count = random.integers(4, 9)
            towns = random.integers(self.towns, size=count if fraud else 1)
            shops = towns * _SHOPS_PER_TOWN + random.integers(
                _SHOPS_PER_TOWN // 2, _SHOPS_PER_TOWN, count
            )
            card = np.repeat(members, 3 + random.poisson(9 if fraud else 5, len(members)))
            length = min(len(days), int(random.integers(5, 11)))
            start = days.start + random.integers(len(days) - length + 1)
            shop = random.choice(shops, len(card))
            amount = random.lognormal(self.price[shop] + (1.0 if fraud else 0.0), 0.7)
            day = start + random.integers(length, size=len(card))
            pieces.append((np.full(len(card), group), card, shop, day, amount))
        return _Bursts(*map(np.concatenate, zip(*pieces, strict=True)))


def write_payments(
    folder: Location, payments: int, days: int, until: date, seed: int
) -> dict[str, int]:
    """Write `payments/date=…/`, `fraud.csv` and `truth.csv`, and say what is in them.

    Every period of 30 days, counted back from `until`, has rings of its own. `fraud.csv` lists
    most cards of the rings before the last period, and `truth.csv` every card of every ring.
    """
    cards = payments * PERIOD_DAYS // days // _PAYMENTS_PER_CARD
    if cards < 2 * _CARDS_PER_TOWN:
        least = -(-2 * _CARDS_PER_TOWN * _PAYMENTS_PER_CARD * days // PERIOD_DAYS)
        raise InputError(f"--payments: {days} days need at least {least:,}")
    if until.toordinal() <= days:
        raise InputError(f"--until {until}: {days} days would begin before the year 1")
    if taken := {"payments", "fraud.csv", "truth.csv"} & set(folder.children()):
        raise InputError(f"{folder}: already holds {min(taken)}; name an empty folder")
    random = np.random.default_rng(seed)
    world, first = _World(cards, random), until - timedelta(days)
    honest, truth = random.permutation(cards), []
    for end in range(days, 0, -PERIOD_DAYS):
        period = range(max(0, end - PERIOD_DAYS), end)
        share = len(period) / PERIOD_DAYS
        fraudulent, honest = np.split(honest, [max(1, round(_FRAUD_SHARE * share * cards))])
        rings = world.bursts(fraudulent, period, fraud=True)
        members = random.choice(honest, max(1, round(_CLUB_SHARE * share * cards)), replace=False)
        clubs = world.bursts(members, period, fraud=False)
        for day in period:
            count = payments * (day + 1) // days - payments * day // days
            _write_day(folder, world, first + timedelta(day), count, [rings, clubs], day)
        truth.append(_ring_cards(world, rings, first + timedelta(period.start), end == days))
    table = pa.concat_tables(truth[::-1])
    known = table.filter(table["listed"]).select(["card"])
    known = known.append_column("label", pa.repeat("fraud", len(known)))
    for name, content in {"fraud.csv": known, "truth.csv": table}.items():
        with (folder / name).replacing() as file:
            csv.write_csv(content, file)
    return {"payments": payments, "cards": cards, "fraudulent": len(table), "listed": len(known)}


def _write_day(
    folder: Location, world: _World, when: date, count: int, groups: list[_Bursts], day: int
) -> None:
    planted = [(g.card[g.day == day], g.shop[g.day == day], g.amount[g.day == day]) for g in groups]
    ordinary = world.ordinary(count - sum(len(card) for card, _, _ in planted))
    card, shop, amount = map(np.concatenate, zip(ordinary, *planted, strict=True))
    order = world.random.permutation(count)
    midnight = to_microseconds(datetime(when.year, when.month, when.day, tzinfo=UTC))
    times = midnight + np.sort(world.random.integers(_DAY // 10**6, size=count)) * 10**6
    table = pa.table(
        {
            "card": world.card_ids.take(card[order]),
            "merchant": world.shop_ids.take(shop[order]),
            "amount": np.maximum(amount[order].round(2), 0.01),
            "time": pa.array(times, pa.timestamp("us", "UTC")),
        }
    )
    pq.write_table(table, content := io.BytesIO())
    (folder / f"payments/date={when}/part-0.parquet").replace(content.getvalue())


def _ring_cards(world: _World, rings: _Bursts, period: date, is_last: bool) -> pa.Table:
    cards, firsts = np.unique(rings.card, return_index=True)
    listed = world.random.uniform(size=len(cards)) < (0 if is_last else _KNOWN_SHARE)
    return pa.table(
        {
            "card": world.card_ids.take(cards),
            "period": pa.repeat(period, len(cards)),
            "ring": rings.group[firsts],
            "listed": listed,
        }
    )


def _ids(prefix: str, numbers: Numbers) -> pa.Array:
    digits = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 8, "0")
    return pc.binary_join_element_wise(prefix, digits, "")
