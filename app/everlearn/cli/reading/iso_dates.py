"""Converts dates and times as people write them to ISO 8601, which the server reads."""

import re
from datetime import date, datetime, time
from functools import lru_cache

from dateutil import parser

ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[\d:.,+Z-]+$)|\d\d:\d\d(:\d\d)?$")
DIGITS = re.compile(r"((?:19|20)\d{6})(?:[T _-]?(\d\d)(\d\d)(\d\d)?Z?|\.0)?", re.ASCII)
# A model uses local time, so the zone is matched only to drop it. dateutil misreads many zones.
_CLOCK = re.compile(
    r"(?:^|[ T:])(?:at )?(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?|(?= ?[aApP][mM]\b))"
    r"(?:\s?(?P<half>[AaPp])\.?[Mm]\b\.?)?"
    r"(?: ?(?:Z|[A-Z]{2,4}T|UTC?|Uhr|[A-Z][a-z]+/\w+))?"
    r"(?: ?[+-]\d\d?(?::?\d\d)?)?(?: \([\w +:-]+\))?"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
# dateutil would take version numbers and scores for dates, so it gets only what matches these.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WHOLE_DATE = re.compile(
    r"\d{4}([-/.]) ?\d\d?\1 ?\d\d?|(?P<first>\d\d?)([-/.]) ?\d\d?\3 ?\d{4}"
    r"|(?P<short>\d\d?)(/\d\d?/|(?<=\d\d)\.\d\d\.)\d\d"
    rf"|(\d+(st|nd|rd|th)?( of)?\W*{_MONTH}|{_MONTH}\W*\d+(st|nd|rd|th)?\b)\W*\d+",
    re.ASCII | re.IGNORECASE,
)
_PARTS = str.maketrans("年月", "//", "日")


class _Spelling(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Expands a two-digit year. dateutil's own rule depends on today's date."""
        return year if century_specified or year > 99 else year + (1900 if year > 68 else 2000)


_parse = parser.parser(_Spelling()).parse


def iso(text: str, day_first: bool) -> str | None:
    """None unless it is a whole date, a time of day, or both."""
    try:
        if len(text) > len("yyyy-mm-dd") and ISO.match(text):
            return datetime.fromisoformat(text).isoformat()
        if found := DIGITS.fullmatch(text):
            text = f"{date.fromisoformat(found[1])} {':'.join(filter(None, found.groups()[1:]))}"
        if not (found := _CLOCK.search(text)):
            return _day(text.strip(), day_first)
        hour, rest, half = found.groups()
        hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
        clock = time.fromisoformat(f"{hours:02}{rest}").isoformat()
        if not (text := (text[: found.start()] + text[found.end() :]).strip(" ,-")):
            return clock
        return (day := _day(text, day_first)) and f"{day}T{clock}"
    except (ValueError, OverflowError):
        return None


@lru_cache(2**15)
def _day(text: str, day_first: bool) -> str | None:
    text = _WEEKDAY.sub("", text).translate(_PARTS)
    if not (found := _WHOLE_DATE.fullmatch(text)):
        return None
    first = found["first"] or found["short"]
    day_first = bool(first) and (day_first or "." in text)
    day = _parse(text.replace(". ", " "), dayfirst=day_first, ignoretz=True).date()
    # dateutil silently swaps day and month if the order asked for is impossible. Refuse that.
    is_in_order = not first or int(first) == (day.day if day_first else day.month)
    return day.isoformat() if is_in_order else None
