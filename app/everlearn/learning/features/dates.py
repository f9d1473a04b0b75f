"""Reads ISO dates and times as the parts of them that come round again."""

import re
from datetime import date

_ISO = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)?"
    r"(?:(?(date)[T ])(?P<hour>[01]\d|2[0-3]):[0-5]\d(?::\d\d(?:[.,]\d+)?)?"
    r" ?(?:Z|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)


def calendar_words(string: str) -> list[str]:
    """Words for a date's hour, weekday and season; none if the string is no date or time.

    The hour is taken as written, whatever the zone: habits follow the local clock. Wider spans
    overlap the narrow ones, so that what is learned of one hour carries to its neighbours.
    """
    match = _ISO.fullmatch(string.strip())
    if match is None:
        return []
    words = []
    if match["date"]:
        try:
            day = date.fromisoformat(match["date"])
        except ValueError:
            return []
        words += [
            f"year{day.year}",
            f"season{day.month % 12 // 3}",
            f"month{day.month}",
            f"weekday{day.weekday()}",
            f"weekend{day.weekday() >= 5}",
        ]
    if match["hour"]:
        hour = int(match["hour"])
        words += [f"hour{hour}", f"watch{(hour + 1) % 24 // 3}", f"quarter{hour // 6}"]
    return words
