"""Cells that hold several labels or tags: `bug, auth`, or a list as JSON or Python writes it."""

import ast
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from everlearn.cli.reading.text_table import spelled

SEPARATOR = re.compile("[,;|]")


def split(text: str) -> list[str]:
    items = _bracketed(text)
    parts = SEPARATOR.split(text) if items is None else map(spelled, items)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def are_bracketed_words(cells: Collection[str]) -> bool:
    lists = list(map(_bracketed, cells))
    return None not in lists and {type(item) for each in lists for item in each or ()} == {str}


def _bracketed(text: str) -> list[Any] | None:
    if text.startswith("[") and text.endswith("]"):
        for read in (msgspec.json.decode, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                items = read(text)
                if isinstance(items, list) and all(isinstance(i, str | int | float) for i in items):
                    return items
    return None
