"""Writes a table as CSV or as a workbook, in which no text can run as a formula."""

import csv
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from everlearn.cli.reading.columns import FORMULA_STARTS
from everlearn.cli.reading.spellings import CURRENCIES
from everlearn.cli.reading.text_table import SHEET_ROWS
from everlearn.cli.terminal import BadInput, tell

Write = Callable[[Sequence[Sequence[Any]]], None]
"""Takes the next rows, as columns of text or, for a workbook, of any values."""

# Starts like a formula but is harmless, since it can name no function or cell.
SIGNED_NUMBER = re.compile(
    rf"[+-][{CURRENCIES}]?[\d.,]*\d(?:[eE][+-]?\d+)?(?:[ \u00a0\u202f]?[{CURRENCIES}%])?"
)
# Tests a whole column at once, joined with a NUL on each side of each cell.
MAY_BE_FORMULA = re.compile(rf"\0(?=[\s=+@-])(?!{SIGNED_NUMBER.pattern}\0)")
LONE_RETURN = re.compile(r"\r(?!\n)")
NOT_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")
SHEET_COLUMNS, CELL_CHARACTERS = 2**14, 2**15 - 1  # Excel's limits


def is_workbook(output: Path | None) -> bool:
    suffix = output.suffix.lower() if output else ""
    if suffix in (".xls", ".xlsm", ".xlsb", ".ods"):
        raise BadInput(f"A {suffix} file cannot be written. End the name in .xlsx or .csv.")
    return suffix == ".xlsx"


@contextmanager
def as_csv(output: Path | None, separator: str, raw: bool) -> Iterator[Write]:
    # Excel takes a file as UTF-8 only if it starts with a byte-order mark.
    target, encoding = (output, "utf-8-sig") if output else (sys.stdout.fileno(), "utf-8")
    with open(target, "w", encoding=encoding, newline="", closefd=bool(output)) as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        yield lambda columns: writer.writerows(
            zip(*(columns if raw else map(_as_text, columns)), strict=True)
        )


@contextmanager
def as_workbook(output: Path, rows: int, columns: int) -> Iterator[Write]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    from everlearn.cli.reading.workbooks import Formatted

    if rows >= SHEET_ROWS or columns > SHEET_COLUMNS:
        raise BadInput("The table is larger than a sheet can be. End the output's name in .csv.")
    book, cut = Workbook(write_only=True), 0
    sheet = book.create_sheet("Predictions")

    def cell(value: Any) -> Any:
        nonlocal cut
        if isinstance(value, Formatted):
            made = WriteOnlyCell(sheet, value.value)
            made.number_format = value.number_format or made.number_format
        elif not isinstance(value, str) or not value:
            return None if value == "" else value
        else:
            text = NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
            made, cut = WriteOnlyCell(sheet, text), cut + (len(text) > CELL_CHARACTERS)
            made.data_type = "s"  # and so never a formula
        return made

    def write(columns: Sequence[Sequence[Any]]) -> None:
        for row in zip(*columns, strict=True):
            sheet.append([cell(value) for value in row])

    with output.open("wb") as file:
        try:
            yield write
        finally:
            book.save(file)
    if cut:
        tell([f"Cut {cut:,} of the cells to the {CELL_CHARACTERS:,} characters that Excel allows."])


def _as_text(cells: Sequence[str]) -> Sequence[str]:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    joined = "\0".join(["", *cells, ""])
    if "\r" in joined:  # the csv module leaves it unquoted, so what follows would start a row
        cells = [LONE_RETURN.sub("\n", cell) for cell in cells]
    if joined.count("\0") == len(cells) + 1 and not MAY_BE_FORMULA.search(joined):
        return cells
    return [f"'{cell}" if _is_formula(cell) else cell for cell in cells]


def _is_formula(cell: str) -> bool:
    is_marked = cell.startswith(FORMULA_STARTS) or cell.lstrip().startswith(FORMULA_STARTS)
    return is_marked and not SIGNED_NUMBER.fullmatch(cell)
