"""Reads ISO dates and times as their place in time, and the parts of them that come round again."""

import re
from datetime import date
from math import nan
from typing import NamedTuple

_ISO = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)?"
    r"(?:(?(date)[T ])(?P<hour>[01]\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?:Z|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)
LONGEST = 64  # characters


class Moment(NamedTuple):
    """NaN stands for a part that was not given."""

    # Amounts
    days: float
    time_of_day: float
    # Categories
    month: float
    day_of_month: float
    weekday: float
    hour: float


AMOUNTS, CATEGORIES = 2, 4
WEIGHTS = 1, 0.3, 1, 1  # of the categories; the day of the month seldom matters
YEAR = 365


def moment_of(string: str) -> Moment | None:
    """None unless it is a date or a time. It counts as written, whatever the zone, because habits
    follow the local clock."""
    match = _ISO.fullmatch(string.strip()) if len(string) <= LONGEST else None
    if match is None or not match[0]:
        return None
    hour = time = nan
    if match["hour"]:
        hour, seconds = int(match["hour"]), float((match["second"] or "0").replace(",", "."))
        time = (hour + (int(match["minute"]) + seconds / 60) / 60) / 24
    if not match["date"]:
        return Moment(nan, time, nan, nan, nan, hour)
    try:
        day = date.fromisoformat(match["date"])
    except ValueError:
        return None
    days = day.toordinal() + (time if match["hour"] else 0)
    return Moment(days, time, day.month, day.day, day.weekday(), hour)
