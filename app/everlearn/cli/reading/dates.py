"""Turns dates and times as people write them into ISO's spelling, which the server reads."""

import re
from datetime import date, datetime
from functools import lru_cache

from dateutil import parser

ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[\d:.,+Z-]+$)|\d\d:\d\d(:\d\d)?$")
DIGITS = re.compile(r"((?:19|20)\d{6})(?:[T _-]?(\d\d)(\d\d)(\d\d)?Z?|\.0)?", re.ASCII)
# The zone is dropped, because a model goes by the local clock. dateutil misreads or refuses many.
_CLOCK = re.compile(
    r"(?:^|[ T:])(?:at )?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\b\.?)?|\d\d? ?[ap]m\b)"
    r"(?: ?(?:Z|[A-Z]{2,4}T|UTC?))?(?: ?[+-]\d\d?(?::?\d\d)?)?(?: \([\w +:-]+\))?"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
# dateutil finds a date in nearly anything, so versions, sizes and scores are kept from it.
_NUMERIC = re.compile(
    r"\d{4}([-/.]) ?\d\d?\1 ?\d\d?|(?P<first>\d\d?)([-/.]) ?\d\d?\3 ?\d{4}"
    r"|(?P<short>\d\d?)(/\d\d?/|(?<=\d\d)\.\d\d\.)\d\d",
    re.ASCII,
)
_WORDY = re.compile(r"(?=.*[a-z]{3})(?:(?:\d{1,4}+(?:st|nd|rd|th)?|[a-z]{3,9}+)[-/., ]*){3}", re.I)
_PARTS = str.maketrans("年月", "//", "日")


class _Spelling(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Unlike dateutil's own, this does not move with today's date."""
        return year if century_specified or year > 99 else year + (1900 if year > 68 else 2000)


def iso(text: str, day_first: bool) -> str | None:
    """None unless it is a whole date, a time of day, or both."""
    try:
        if ISO.match(text) and len(text) > len("hh:mm:ss"):
            return datetime.fromisoformat(text).isoformat() if text[10:] else _day(text, False)
        if found := DIGITS.fullmatch(text):
            text = f"{date.fromisoformat(found[1])} {':'.join(filter(None, found.groups()[1:]))}"
        if not (found := _CLOCK.search(text)):
            return _day(text.strip(), day_first)
        rest = f"{text[: found.start()]}{text[found.end() :]}".strip(" ,")
        day, time = rest and _day(rest, day_first), _time(found[1])
        return f"{day}T{time}" if day else None if rest else time
    except (ValueError, OverflowError):
        return None


@lru_cache(2**15)
def _day(text: str, day_first: bool) -> str | None:
    text = _WEEKDAY.sub("", text).translate(_PARTS)
    numeric = _NUMERIC.fullmatch(text)
    if not (numeric or _WORDY.fullmatch(text)):
        return None
    first = numeric and (numeric["first"] or numeric["short"])
    day_first = bool(first) and (day_first or "." in text)
    # What the text lacks comes from the default, so two defaults agree only on a whole date.
    one, other = (
        parser.parse(text.replace(". ", " "), _Spelling(day_first), default=at, ignoretz=True)
        for at in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    is_in_order = not first or int(first) == (one.day if day_first else one.month)
    return one.date().isoformat() if one == other and is_in_order else None


@lru_cache(2**17)
def _time(text: str) -> str:
    return parser.parse(text).time().isoformat()
