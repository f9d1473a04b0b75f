"""Estimates of the memory that a body will take once parsed, made beforehand. Each errs high."""

from collections.abc import Mapping

import numpy as np

from everlearn import limits
from everlearn.learning.batch import Array

ROW = 1024  # a row's own objects, on the way in and in an answer
ARCHIVE_COPIES = 8  # an import holds the arrays, their rows, a trial model and a checkpoint
# In CPython, each mark of JSON stands for at most this many bytes of objects.
MARKS = {
    b",": 42,  # a number, and its place in a list
    b"[": 160,  # a list, and its first item
    b"{": 160,  # a dictionary
    b":": 48,  # a key's place in it
    b'"': 32,  # half a string, without its characters
}


def of_json(text: bytes, are_stored: bool) -> int:
    """For JSON of any shape that becomes Python objects."""
    codes, size = np.frombuffer(text, np.uint8), 0
    for start in range(0, len(codes), limits.MIB):
        piece = codes[start : start + limits.MIB]
        size += sum(cost * int(np.count_nonzero(piece == ord(c))) for c, cost in MARKS.items())
    # One wide character makes its whole string take four bytes a character.
    characters = len(text) * (1 if text.isascii() and b"\\u" not in text else 4)
    return size + characters + (2 * len(text) if are_stored else 0)


def of_names(record: Mapping[str, object]) -> int:
    """For a flattened copy of a record, whose names are all new strings, and for storing them."""
    names = "".join(record)
    return 128 * len(record) + len(names) * (3 if names.isascii() else 12)


def of_numbers(count: int, are_stored: bool) -> int:
    """For lists of numbers in `x`, which become float32 a row at a time."""
    return count * (10 if are_stored else 6)


def of_arrays(arrays: Mapping[str, Array]) -> int:
    """For the copies that checking and storing arrays of rows makes."""
    size = 0
    for name, array in arrays.items():
        if name == "x":
            is_pending = "id" in arrays and "y" not in arrays
            kept = array.dtype if array.itemsize == 1 and not is_pending else np.dtype(np.float32)
            is_converted = array.dtype != kept or not array.flags.c_contiguous
            size += array.size * kept.itemsize * (1 + is_converted)
        elif array.dtype.kind in "US":
            size += 5 * array.nbytes
        else:
            size += 24 * array.size  # three copies as float64
    return size
