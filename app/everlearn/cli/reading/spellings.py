"""How people write numbers, dates and missing values: what a cell could be, and its value."""

import re
from datetime import datetime
from enum import Enum, auto

import msgspec

LARGEST_NUMBER = 3.4e38  # the server keeps 32-bit floats
LONGEST = 64  # characters in a number or a date


class Shape(Enum):
    NO_VALUE = auto()  # NA: missing among numbers, but a word like any other among words
    WHOLE = auto()  # 1234
    POINT = auto()  # 12.5 and 1,234.5
    COMMA = auto()  # 12,5 and 1.234,5
    POINT_OR_THOUSANDS = auto()  # 1.234
    COMMA_OR_THOUSANDS = auto()  # 1,234
    CODE = auto()  # 007, and more digits than a number keeps
    BOOLEAN = auto()
    LIST = auto()  # [1, 2.5]
    DATE = auto()  # 2024/01/31 and 31 Jan 2024
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 1/31/2024
    DAY_OR_MONTH_FIRST = auto()  # 01/02/2024
    TEXT = auto()


NUMBERS = {
    Shape.WHOLE,
    Shape.POINT,
    Shape.COMMA,
    Shape.POINT_OR_THOUSANDS,
    Shape.COMMA_OR_THOUSANDS,
}
DATES = {Shape.DATE, Shape.DAY_FIRST, Shape.MONTH_FIRST, Shape.DAY_OR_MONTH_FIRST}
NO_VALUES = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\N{EN DASH}", "?", "\\n"}
CURRENCIES = "$€£¥₹"
BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
MONTHS = "january february march april may june july august september october november december"

_TO_ASCII = {full: full - 0xFEE0 for full in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '"
)
_CODE = re.compile(r"0\d+|\d{16,}|\+\d{8,}", re.ASCII)
_AMOUNT = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[+-])?(?:(?P<currency>[{CURRENCIES}]) ?(?P<late_sign>-)?)?"
    r"(?P<digits>[\d.,' ]*\d\.?)(?P<exponent>[eE][+-]?\d+)?(?P<last_sign>-)?"
    rf"(?: ?(?P<unit>[{CURRENCIES}%]|[A-Za-z°µ]{{1,3}}))?(?(bracket)\))",
    re.ASCII,
)
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?")
_DATE = re.compile(
    r"(?P<a>\d{1,4}|[a-z]{3,9}\.?)(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?,?(?P=mark) ?(?P<c>\d{1,4})"
    r"(?:,?[ t](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>am|pm)?(?: ?(?:z|utc|[+-]\d\d:?\d*))?)?",
    re.ASCII | re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[\d:.,+Z-]+$)")
_list = msgspec.json.Decoder(list[float]).decode


def shape_of(text: str) -> Shape:
    if text.startswith("["):
        return Shape.TEXT if numbers(text) is None else Shape.LIST
    if len(text) > LONGEST:
        return Shape.TEXT
    if (lower := text.lower()) in NO_VALUES:
        return Shape.NO_VALUE
    if lower in ("true", "false"):
        return Shape.BOOLEAN
    if _CODE.fullmatch(text):
        return Shape.CODE
    by_point, by_comma = number(text, "."), number(text, ",")
    if by_point is not None and by_comma is not None and by_point != by_comma:
        return Shape.POINT_OR_THOUSANDS if "." in _ascii(text) else Shape.COMMA_OR_THOUSANDS
    if by_point is not None or by_comma is not None:
        return Shape.COMMA if by_point is None else Shape.POINT if by_comma is None else Shape.WHOLE
    day_first, month_first = date(text, True), date(text, False)
    if day_first and month_first:
        return Shape.DATE if day_first == month_first else Shape.DAY_OR_MONTH_FIRST
    return Shape.DAY_FIRST if day_first else Shape.MONTH_FIRST if month_first else Shape.TEXT


def number(text: str, decimal: str) -> int | float | None:
    """None unless the text is a number with this decimal mark. A unit beside it is dropped."""
    found = _AMOUNT.fullmatch(_ascii(text))
    spelling = _WITH_POINT if decimal == "." else _WITH_COMMA
    if not found or not spelling.fullmatch(found["digits"]):
        return None
    whole, _, fraction = found["digits"].partition(decimal)
    value = float(f"{''.join(filter(str.isdigit, whole))}.{fraction}{found['exponent'] or ''}")
    if value > LARGEST_NUMBER:
        return None
    if found["bracket"] or "-" in found.group("sign", "late_sign", "last_sign"):
        value = -value
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def unit(text: str) -> str | None:
    found = _AMOUNT.fullmatch(_ascii(text))
    return found and (found["unit"] or found["currency"])


def numbers(text: str) -> list[float] | None:
    try:
        return _list(text)
    except ValueError:
        return None


def date(text: str, day_first: bool) -> str | None:
    """The date in ISO's spelling, which is the one the server reads; None if it is no date."""
    if not (found := _DATE.fullmatch(text)):
        return None
    if _ISO.match(text):
        return text
    a, b, c = found.group("a", "b", "c")
    if len(a) == 4 and a.isdigit():
        year, month, day = a, b, c
    elif a.isdigit() and (day_first or found["mark"] == "." or not b.isdigit()):
        year, month, day = c, b, a
    else:
        year, month, day = c, a, b
    # Three bare numbers could as well be a version or a size.
    if month.isdigit() and (found["mark"] == " " or (len(year) != 4 and found["mark"] != "/")):
        return None
    hour, minute, second = (int(part or 0) for part in found.group("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    try:
        moment = datetime(_year(year), _month(month), int(day), hour, minute, second)
    except ValueError:
        return None
    return moment.isoformat() if found["hour"] else moment.date().isoformat()


def _year(text: str) -> int:
    return int(text) if len(text) == 4 else datetime.strptime(text, "%y").year


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    start = text.lower().rstrip(".")
    return [name.startswith(start) for name in MONTHS.split()].index(True) + 1


def _ascii(text: str) -> str:
    return text if text.isascii() else text.translate(_TO_ASCII)
