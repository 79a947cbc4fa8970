"""Refusing a late feed. A reused output is judged too: yesterday's files are a day older now."""

from datetime import UTC, datetime, timedelta

from graphmill.configs.errors import InputError
from graphmill.configs.load import LoadSettings
from graphmill.configs.times import age, show_age, show_moment

# Local times that are read as UTC can run this far ahead.
_WIDEST_ZONE = timedelta(hours=14)


def is_future(time: datetime) -> bool:
    return time > datetime.now(UTC) + _WIDEST_ZONE


def require_fresh(settings: LoadSettings, newest: datetime) -> None:
    if settings.max_age is None:
        return
    now = datetime.now(UTC)
    if is_future(newest):
        raise InputError(
            f"{settings.graph_name}: an edge is dated {show_moment(newest)}, in the future, and "
            "would hide a late feed from --max-age; fix it, or leave it out with --until now"
        )
    if now - newest > age(settings.max_age):
        raise InputError(
            f"{settings.graph_name}: the feed is stale: its newest edge, of {show_moment(newest)}, "
            f"is {show_age(now - newest)} old, and --max-age allows {settings.max_age}"
        )
