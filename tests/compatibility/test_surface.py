from tests.compatibility.surface import current, pinned


def test_nothing_released_is_gone_or_changed():
    assert sorted(pinned() - current()) == []


def test_everything_public_is_pinned():
    assert sorted(current() - pinned()) == [], "run: python -m tests.compatibility.surface"
