from datetime import date

import pandas as pd
import pytest

from graphmill import InputError
from graphmill.examples.payments import write_payments
from graphmill.storage.files import Location


def test_the_seed_decides_everything_and_the_last_rings_are_unlisted(tmp_path):
    def write(name, seed):
        write_payments(Location.of(tmp_path / name), 100_000, 45, date(2026, 3, 1), seed)
        return pd.read_parquet(tmp_path / name / "payments")

    payments = write("a", 1)
    assert payments.equals(write("b", 1))
    assert not payments.equals(write("c", 2))
    assert (len(payments), payments.date.nunique()) == (100_000, 45)
    assert (payments.time.dt.strftime("%F") == payments.date).all()
    truth, listed = (pd.read_csv(tmp_path / "a" / f"{name}.csv") for name in ("truth", "fraud"))
    assert truth.card.is_unique
    assert set() < set(listed.card) <= set(truth.card[truth.period == "2026-01-15"])
    with pytest.raises(InputError, match="already holds"):
        write("a", 1)


@pytest.mark.parametrize(
    ("payments", "until", "message"),
    [(79_999, date(2026, 3, 1), "at least 80,000"), (80_000, date(1, 3, 1), "before the year 1")],
)
def test_too_few_payments_or_too_early_a_date_is_refused(tmp_path, payments, until, message):
    with pytest.raises(InputError, match=message):
        write_payments(Location.of(tmp_path), payments, 60, until, 0)
    assert not list(tmp_path.iterdir())
