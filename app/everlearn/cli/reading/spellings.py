"""Parses numbers as people write them, and classifies a cell by how it is written."""

import re
from enum import IntEnum, auto
from functools import lru_cache

import msgspec

from everlearn.cli.reading import iso_dates

LARGEST_NUMBER = 3.4e38  # the server keeps 32-bit floats
LONGEST = 80  # characters in a number or a date


class Shape(IntEnum):
    NO_VALUE = auto()  # NA: missing among numbers, but a word like any other among words
    WHOLE = auto()  # 1234
    POINT = auto()  # 12.5 and 1,234.5
    COMMA = auto()  # 12,5 and 1.234,5
    POINT_OR_THOUSANDS = auto()  # 1.234
    COMMA_OR_THOUSANDS = auto()  # 1,234
    WHOLE_OR_DATE = auto()  # 20240131
    CODE = auto()  # 007, and more digits than a number keeps
    BOOLEAN = auto()
    LIST = auto()  # [1, 2.5]
    DATE = auto()  # 2024/01/31 and 31 Jan 2024
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 1/31/2024
    DAY_OR_MONTH_FIRST = auto()  # 01/02/2024
    TEXT = auto()


WHOLES = {Shape.WHOLE, Shape.WHOLE_OR_DATE}
NUMBERS = WHOLES | {Shape.POINT, Shape.COMMA, Shape.POINT_OR_THOUSANDS, Shape.COMMA_OR_THOUSANDS}
DATES = {Shape.DATE, Shape.DAY_FIRST, Shape.MONTH_FIRST, Shape.DAY_OR_MONTH_FIRST}
NO_VALUES = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "--"}
NO_VALUES |= {"-", "\u2013", "\u2014"}
CURRENCIES = "$€£¥₹₩₽₺₪"
BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
SCALES = {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "t": 12, "tn": 12}
SCALES |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "mio.": 6, "mrd.": 9}

_TO_ASCII = {full: full - 0xFEE0 for full in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '"
)
_CODE = re.compile(r"0\d+|\d{16,}|\+\d{8,}", re.ASCII)
_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|kr|zł|Kč"
_CURRENCY = rf"[A-Z]{{0,2}}\$|[{CURRENCIES}]|{_CODES}"
_AMOUNT = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[+-])?(?:(?P<currency>{_CURRENCY}) *(?P<late_sign>-)?)?"
    r"(?P<late_bracket>\()?(?P<digits>[\d.,' ]*\d\.?)(?:[eE](?P<exponent>[+-]?\d{1,3}))?"
    r"(?P<last_sign>-)?"
    r"(?: ?(?P<unit>%|(?i:thousand|[mbtr]+illion|mio\.|mrd\.)|[A-Za-z°µ]{1,3}))??"
    rf"(?: ?(?P<late_currency>{_CURRENCY}))?(?(bracket)\))(?(late_bracket)\))",
    re.ASCII,
)
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?")
_NIL = re.compile(r"[$€£] *-|- *[$€£]")  # zero, in Excel's format for accounts
_DIGIT = re.compile(r"\d")


def shape_of(text: str) -> Shape:
    if text.startswith("["):
        return Shape.TEXT if numbers(text) is None else Shape.LIST
    if len(text) > LONGEST:
        return Shape.TEXT
    if not (_DIGIT.search(text) or _NIL.fullmatch(text)):
        if (lower := text.lower()) in NO_VALUES:
            return Shape.NO_VALUE
        return Shape.BOOLEAN if lower in ("true", "false") else Shape.TEXT
    if _CODE.fullmatch(text):
        return Shape.CODE
    if text.removesuffix(".0").isdigit() and iso_dates.iso(text, True):  # pandas adds the .0
        return Shape.WHOLE_OR_DATE
    by_point, by_comma = number(text, "."), number(text, ",")
    if by_point is not None and by_comma is not None:
        if by_point == by_comma:
            return Shape.WHOLE
        has_point = "." in text.translate(_TO_ASCII)
        return Shape.POINT_OR_THOUSANDS if has_point else Shape.COMMA_OR_THOUSANDS
    if by_point is not None or by_comma is not None:
        return Shape.COMMA if by_point is None else Shape.POINT
    day_first, month_first = iso_dates.iso(text, True), iso_dates.iso(text, False)
    if day_first and month_first:
        return Shape.DATE if day_first == month_first else Shape.DAY_OR_MONTH_FIRST
    return Shape.DAY_FIRST if day_first else Shape.MONTH_FIRST if month_first else Shape.TEXT


def number(text: str, decimal: str, scaled: bool = False) -> int | float | None:
    """None unless it fits this decimal mark. With `scaled`, a suffix such as K multiplies it."""
    found = _amount(text)
    if not found or not (_WITH_POINT if decimal == "." else _WITH_COMMA).fullmatch(found["digits"]):
        return None
    whole, _, fraction = found["digits"].partition(decimal)
    power = int(found["exponent"] or 0) + scaled * SCALES.get((found["unit"] or "").lower(), 0)
    value = float(f"{''.join(filter(str.isdigit, whole))}.{fraction}e{power}")
    if value > LARGEST_NUMBER:
        return None
    if {"(", "-"} & {*found.group("bracket", "late_bracket", "sign", "late_sign", "last_sign")}:
        value = -value
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def measure(text: str) -> tuple[str, str]:
    """A number's currency and unit, each empty if it has none."""
    if not (found := _amount(text)):
        return "", ""
    return found["currency"] or found["late_currency"] or "", found["unit"] or ""


def numbers(text: str) -> list[float] | None:
    try:
        return msgspec.json.decode(text, type=list[float])
    except ValueError:
        return None


@lru_cache(1024)
def _amount(text: str) -> re.Match[str] | None:
    if _NIL.fullmatch(text):
        text = text.replace(" ", "").replace("-", "0")
    return _AMOUNT.fullmatch(text.translate(_TO_ASCII))
