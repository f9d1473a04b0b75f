"""From a JSON, NDJSON or npz body to `Rows`, with errors that name the row."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from itertools import count
from typing import Any, cast

import msgspec
import numpy as np
from fastapi import Request
from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import astuple

from everlearn import limits
from everlearn.api import footprint
from everlearn.api.access import access_of
from everlearn.api.bodies import Body, body_in, in_thread_if
from everlearn.learning.batch import Array
from everlearn.service import npz
from everlearn.service.errors import Invalid, Malformed, TooLarge, UnsupportedType, shown
from everlearn.service.model.rows import LARGEST_NUMBER, RawInputs, Rows, X

Y = bool | int | float | str | list[bool | int | float | str | None]
Id = str | int | None

JSON, NDJSON = "application/json", "application/x-ndjson"
CURL_DEFAULT = "application/x-www-form-urlencoded"  # what `curl -d` calls any body
EXPECTED = {
    "x": "a list of numbers, a string or an object",
    "y": "a string, a number, a boolean, or a list of numbers or labels",
    "weight": "a number",
    "id": "a string or a whole number",
}

_rows_read: ContextVar[Iterator[int]] = ContextVar("rows_read")
"""Counts the rows of the body being split, so that an error can name the one it stopped at."""
_DECODERS: dict[str, Decoder[Any]] = {
    "x": Decoder(X),
    "y": Decoder(Y),
    "id": Decoder(Id),
    "weight": Decoder(float),
}


class _Undecoded(Struct, forbid_unknown_fields=True, gc=False):
    """A row whose parts are still JSON, so that limits are checked before memory is spent."""

    x: Raw = Raw()
    y: Raw = Raw()
    id: Raw = Raw()
    weight: Raw = Raw()

    def __post_init__(self) -> None:
        # Running Python for each row also lets other threads in during a long body.
        if (row := next(_rows_read.get())) == limits.ROWS:
            raise too_many_rows()
        if len(self.x) + len(self.y) + len(self.id) + len(self.weight) > limits.ROW_BYTES:
            raise TooLarge(f"it is over the limit of {limits.ROW_BYTES // limits.MIB} MiB.", row)


_ROWS, _LINES = Decoder(_Undecoded | list[_Undecoded]), Decoder(_Undecoded)


class Erasures(Struct, forbid_unknown_fields=True):
    ids: list[str | int]


async def read_rows(request: Request, needs: tuple[str, ...], *may: str) -> Rows:
    """Every row must have the parts in `needs`. It may have an id, and those in `may`."""
    body, allowed = body_in(request), (*needs, *may, "id")
    sent = body.headers.get(b"content-type", b"application/json").decode("latin-1")
    kind = sent.partition(";")[0].strip().lower()
    if kind in (JSON, NDJSON, CURL_DEFAULT):
        rows = await in_thread_if(body.is_large, _from_json, body, kind == NDJSON, needs, allowed)
    elif kind == npz.MEDIA_TYPE:
        is_compressed = body.data[8:10] != b"\0\0"  # and so may hold a lot, however small
        rows = await in_thread_if(body.is_large or is_compressed, _from_npz, body, needs, allowed)
    else:
        raise UnsupportedType(f"Send {JSON}, {NDJSON} or {npz.MEDIA_TYPE}, not {shown(kind)}.")
    rows.sender = access_of(request).name
    return rows


async def read_ids(request: Request) -> list[str]:
    body = body_in(request)
    ids = (await in_thread_if(body.is_large, body.decoded, Erasures, '{"ids": [...]}')).ids
    if not ids:
        raise Invalid("ids is empty.")
    if len(ids) > limits.ERASURE_IDS:
        raise TooLarge(f"An erasure may have {limits.ERASURE_IDS:,} ids. Send them in several.")
    return cast(list[str], _ids(ids, required=True))


def _from_json(body: Body, by_line: bool, needs: tuple[str, ...], allowed: tuple[str, ...]) -> Rows:
    text = body.data.removeprefix(b"\xef\xbb\xbf")
    undecoded, size = _split(text, by_line, needs), 0
    if body.is_large:
        body.reserve(size := _json_footprint(text, undecoded, needs))
    rows, columns = Rows(RawInputs()), zip(*map(astuple, undecoded), strict=True)
    for name, column in zip(_Undecoded.__struct_fields__, columns, strict=True):
        if not ((required := name in needs) or any(column)):
            continue
        if name not in allowed:
            row = next(number for number, part in enumerate(column) if part)
            raise Invalid(f"{name} does not belong in this request. Leave it out.", row)
        if name == "x" and required:
            rows.inputs = _inputs(column, body, size)
        elif name == "x":
            rows.with_x = [row for row, x in enumerate(column) if x]
            try:
                rows.inputs = _inputs([x for x in column if x], body, size)
            except Invalid as error:
                raise error.among(rows.with_x) from None
        elif name == "y":
            rows.y = list(_values(name, column, required))
        elif name == "id":
            rows.ids = _ids(list(_values(name, column, required)), required)
        else:
            rows.weights = _weights(list(_values(name, column, required)))
    return rows


def _split(text: bytes, by_line: bool, needs: tuple[str, ...]) -> list[_Undecoded]:
    _rows_read.set(counter := count())
    try:
        rows = _LINES.decode_lines(text) if by_line else _ROWS.decode(text)
    except msgspec.ValidationError as error:
        reason = str(error).partition(" - at ")[0][:200]
        parts = " and ".join(needs)
        raise Invalid(f"{reason}. A row is an object with {parts}.", next(counter)) from None
    except (ValueError, RecursionError) as error:
        problem = f"the body is not valid JSON ({str(error)[:200]})."
        raise Malformed(problem, next(counter)) from None
    if not rows:
        raise Invalid("The body has no rows.")
    return rows if isinstance(rows, list) else [rows]


def _json_footprint(text: bytes, rows: list[_Undecoded], needs: tuple[str, ...]) -> int:
    are_stored = "y" in needs or any(row.id for row in rows)
    size = footprint.ROW * len(rows)
    if bytes(rows[0].x)[:1] != b"[":
        return size + footprint.of_json(text, are_stored)
    # Every x is as long as the first, or reading stops there.
    numbers = min(len(rows) * (bytes(rows[0].x).count(b",") + 1), len(text) // 2)
    others = b",".join([part for row in rows for part in (row.y, row.id) if part])
    return size + footprint.of_numbers(numbers, are_stored) + footprint.of_json(others, are_stored)


def _inputs(column: Sequence[Raw], body: Body, reserved: int) -> RawInputs:
    needed = reserved

    def count_names(flat: dict[str, Any]) -> None:
        """Each nested name repeats its parents', so a flattened record can far outgrow its JSON."""
        nonlocal needed, reserved
        if (needed := needed + footprint.of_names(flat)) > reserved + limits.MIB:
            body.reserve(reserved := needed)

    return RawInputs.from_values(_values("x", column, required=True), count_names)


def _values(name: str, parts: Sequence[Raw], required: bool) -> Iterator[Any]:
    decode = _DECODERS[name].decode
    for row, part in enumerate(parts):
        if not part and required:
            raise Invalid(f"{name} is missing.", row)
        try:
            yield decode(part) if part else None
        except (ValueError, RecursionError) as error:
            reason = str(error).replace("$", name)[:200]
            raise Invalid(f"{name} must be {EXPECTED[name]} ({reason}).", row) from None


def _from_npz(body: Body, needs: tuple[str, ...], allowed: tuple[str, ...]) -> Rows:
    # Inflating holds an array twice for a moment.
    arrays = npz.read(body.data, limits.NPZ_BYTES, lambda size: body.reserve(2 * size))
    if not set(needs) <= set(arrays) <= set(allowed):
        wanted = " and ".join(needs)
        raise Invalid(f"The archive must hold {wanted}, but it holds {shown(list(arrays))}.")
    lengths = {len(values) if values.ndim else 0 for values in arrays.values()}
    if len(lengths) > 1 or 0 in lengths:
        shapes = ", ".join(f"{name} is {values.shape}" for name, values in arrays.items())
        raise Invalid(f"The arrays need the same number of rows, at least one, but {shapes}.")
    if max(lengths) > limits.ROWS:
        raise too_many_rows()
    made = sum(values.nbytes for values in arrays.values())
    body.reserve(footprint.ROW * max(lengths) + footprint.of_arrays(arrays), made)
    rows = Rows(RawInputs())
    if (x := arrays.get("x")) is not None:
        if x.ndim != 2 or x.dtype.kind in "US":
            raise Invalid("x must be a 2-D array of numbers. Send records and text as JSON.")
        rows.inputs, rows.with_x = RawInputs.from_array(x), range(len(x))
    if (y := arrays.get("y")) is not None:
        rows.y = y if y.ndim == 2 and y.dtype.kind in "iuf" else _column("y", y)
    if (ids := arrays.get("id")) is not None:
        rows.ids = _ids(_column("id", ids), required="id" in needs)
    if (weights := arrays.get("weight")) is not None:
        if weights.dtype.kind not in "iuf":
            raise Invalid("weight must be an array of numbers.")
        rows.weights = _weights(_column("weight", weights))
    return rows


def _weights(values: list[float | None]) -> Array:
    weights = np.array([1 if value is None else value for value in values], float)
    if not (fine := (weights > 1 / LARGEST_NUMBER) & (weights <= LARGEST_NUMBER)).all():
        raise Invalid(
            f"weight must be above 0 and at most {LARGEST_NUMBER:.2g}.", int(fine.argmin())
        )
    return weights


def _column(name: str, values: Array) -> list[Any]:
    if values.ndim != 1:
        raise Invalid(f"{name} must have one value a row, but its shape is {values.shape}.")
    if values.dtype.kind == "f":
        return values.astype(float).tolist()
    if values.dtype.kind not in "US":
        return values.tolist()
    try:
        encoding = (
            "utf-8"
            if values.dtype.kind == "S"
            else f"utf-32-{'be' if values.dtype.byteorder == '>' else 'le'}"
        )
        return [
            cell.decode(encoding).rstrip("\0")
            for cell in values.view(f"V{values.itemsize}").tolist()
        ]
    except UnicodeError:
        raise Invalid(f"{name} holds text that is not valid Unicode.") from None


def _ids(values: list[Any], required: bool) -> list[str | None] | None:
    ids = [str(value) if type(value) is int else value for value in values]
    for row, id in enumerate(ids):
        if id is None and not required:
            continue
        if not (isinstance(id, str) and 0 < len(id) <= limits.NAME_LENGTH and id.isprintable()):
            raise Invalid(f"id must be 1 to {limits.NAME_LENGTH} printable characters.", row)
        if id in (".", ".."):
            raise Invalid(f"id cannot be {shown(id)}, which no URL could address.", row)
    return ids if any(ids) else None


def too_many_rows() -> TooLarge:
    return TooLarge(f"A request may have {limits.ROWS:,} rows. Send them in several.")
