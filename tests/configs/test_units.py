import pytest

from graphmill.configs import units


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        (units.size, "64MiB", 64 << 20),
        (units.size, "1.1 GB", 1_100_000_000),
        (units.size, "1e6", 10**6),
        (units.rate, "100Gbit", 12.5e9),
        (units.rate, "100Gb/s", 12.5e9),
        (units.rate, "25GB/s", 25e9),
        (units.duration, "1us", 1e-6),
        (units.duration, "0", 0),
        (units.counts, "2..4", range(2, 5)),
        (units.counts, "3", range(3, 4)),
    ],
)
def test_quantities(read, text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (units.size, "64 parsecs"),
        (units.size, "64Mb"),
        (units.size, "0"),
        (units.size, "1e30"),
        (units.rate, "nan"),
        (units.rate, "1e999"),
        (units.duration, "-1us"),
        (units.counts, "5..2"),
        (units.counts, "-1"),
    ],
)
def test_what_cannot_be_read_is_quoted(read, text):
    with pytest.raises(ValueError, match=text):
        read(text)


def test_showing():
    assert [*map(units.show_size, (512, 64 << 20, 5e11))] == ["512 B", "64 MiB", "500 GB"]
    assert units.show_duration(0.00125) == "1.25 ms"
