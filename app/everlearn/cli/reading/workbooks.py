"""A sheet of a workbook, with its cells as a spreadsheet would save them in CSV."""

import os
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import IO, Any

import openpyxl
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils.escape import unescape
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from everlearn.cli.reading.grid import Grid
from everlearn.cli.reading.text_table import (
    SHEET_ROWS,
    Empty,
    Row,
    check_expansion,
    explained,
    match,
    named,
    spelled,
)
from everlearn.cli.terminal import BadInput, listed

Rows = Callable[[], Iterable[Iterable[tuple[Any, str]]]]
"""Gives each cell's value and number format."""

ADVICE = " If it has a password, save it without; if it is a zip, extract the table."
LITERAL = re.compile(r'"[^"]*"|\\.')  # a percent sign in these parts of a format scales nothing


class Formatted(str):
    """A cell's text with its original value and format, which `predict` writes back out."""

    value: Any
    number_format: str


class Sheet(Grid):
    def __init__(self, rows: Rows, expected: Collection[str]) -> None:
        self._rows = rows
        super().__init__(expected, "row", None)

    def cells(self, start: int | None) -> Iterator[Row]:
        with explained("a usable workbook", ADVICE):
            for number, row in enumerate(self._rows(), 1):
                if number > SHEET_ROWS:
                    raise BadInput(f"The sheet has over {SHEET_ROWS:,} rows.")
                if number >= (start or 1):
                    cells = ["" if value is None else _text(value, form) for value, form in row]
                    while len(cells) > 1 and not cells[-1]:
                        cells.pop()
                    for name, cell in zip(self.names, cells, strict=False):
                        if isinstance(cell, Formatted) and isinstance(cell.value, float):
                            self.types[name] = {float}
                    yield number, cells


def sheet(file: IO[bytes], expected: Collection[str], chosen: str | None) -> Sheet:
    """The chosen sheet, or else the only visible one that has the most of the expected columns."""
    with explained("a usable workbook", ADVICE):
        sheets, visible = _sheets(file)
    if chosen is not None:
        if not (name := match(chosen, list(sheets))):
            raise BadInput(f"There is no sheet {chosen!r}. The sheets are {listed(sheets)}.")
        return Sheet(sheets[name], expected)
    tables = {}
    for name in visible:
        with suppress(Empty):
            tables[name] = Sheet(sheets[name], expected)
    if not tables:
        raise Empty
    fits = {name: named(table.names, expected) for name, table in tables.items()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) != 1:
        raise BadInput(f"Choose one of the sheets {listed(best)} with --sheet.")
    if len(sheets) > 1:
        tables[best[0]].notes["sheet"] = f"Read the sheet {listed(best)}."
    return tables[best[0]]


def _sheets(file: IO[bytes]) -> tuple[dict[str, Rows], list[str]]:
    """Every sheet, and the names of the visible ones. Only openpyxl gives number formats."""
    if zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        check_expansion(file.seek(0, os.SEEK_END), sum(part.file_size for part in archive.filelist))
        if "xl/workbook.xml" in archive.namelist():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it ignores
            pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            visible = [page.title for page in pages if page.sheet_state == "visible"]
            return {page.title: partial(_formatted_rows, page) for page in pages}, visible
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    return {name: partial(_bare_rows, book, name) for name in book.sheet_names}, visible


def _formatted_rows(page: Any) -> Iterator[list[tuple[Any, str]]]:
    page.reset_dimensions()  # some programs record too small a size, which would drop rows
    return ([(cell.value, cell.number_format) for cell in row] for row in page.iter_rows())


def _bare_rows(book: CalamineWorkbook, name: str) -> Iterator[list[tuple[Any, str]]]:
    rows = book.get_sheet_by_name(name, load_merged_cells=False).iter_rows()
    return ([(value, "") for value in row] for row in rows)


def _text(value: Any, form: str) -> str:
    if isinstance(value, str):
        return unescape(value)
    is_number = type(value) in (int, float)
    if is_number and "%" in form and "%" in LITERAL.sub("", form):
        text = Formatted(f"{Decimal(f'{value:.15g}').scaleb(2):f}%")
    elif is_number and form.startswith("00") and not form.strip("0") and value == int(value):
        text = Formatted(str(int(value)).zfill(len(form)))
    elif isinstance(value, datetime) and is_datetime(form.lower()) == "date":
        text = Formatted(value.isoformat().removesuffix("T00:00:00"))
    else:
        text = Formatted(spelled(value))
    text.value, text.number_format = value, form
    return text
