"""Reading rows from JSON, NDJSON and npz bodies, with errors that name the row."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from fastapi import Request
from msgspec import Raw, Struct
from msgspec.json import Decoder

from everlearn.api import footprint, inputs, npz
from everlearn.api.inputs import X
from everlearn.api.uploads import INLINE_BYTES, Body, body_in
from everlearn.learning.batch import Array
from everlearn.records import LONGEST_TEXT, shortened
from everlearn.service import limits
from everlearn.service.errors import Invalid, Malformed, TooLarge, UnsupportedType
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.schema import LARGEST_NUMBER, shown

T = TypeVar("T")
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
_DECODERS: dict[str, Decoder[Any]] = {
    "x": Decoder(X),
    "y": Decoder(Y),
    "id": Decoder(Id),
    "weight": Decoder(float),
}


class _Row(Struct, forbid_unknown_fields=True, gc=False):
    """Its parts stay undecoded until their sizes are known."""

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


_ROWS, _LINES = Decoder(_Row | list[_Row]), Decoder(_Row)


class Erasures(Struct, forbid_unknown_fields=True):
    ids: list[str | int]


@dataclass(slots=True)
class Rows:
    inputs: Inputs
    y: Sequence[Any] | Array
    ids: list[str | None] | None
    weights: Array | None = None
    with_x: Sequence[int] = ()
    """The rows that `inputs` are of."""


async def off_loop_if(large: bool, work: Callable[..., T], *args: Any) -> T:
    return await asyncio.to_thread(work, *args) if large else work(*args)


async def read_rows(request: Request, needs: tuple[str, ...], *may: str) -> Rows:
    """Every row must have the parts in `needs`. It may have an id, and those in `may`."""
    body = body_in(request)
    is_large = len(body.data) > INLINE_BYTES
    sent = body.headers.get(b"content-type", JSON.encode()).decode("latin-1")
    kind = sent.partition(";")[0].strip().lower()
    if kind == npz.MEDIA_TYPE:
        # A small zip can hold a lot, unless it is uncompressed as np.savez leaves it.
        is_large = is_large or body.data[8:10] != b"\0\0"
        return await off_loop_if(is_large, _from_npz, body, needs, may)
    if kind not in (JSON, NDJSON, CURL_DEFAULT):
        raise UnsupportedType(f"Send {JSON}, {NDJSON} or {npz.MEDIA_TYPE}, not {shown(kind)}.")
    return await off_loop_if(is_large, _from_json, body, kind == NDJSON, needs, may)


async def read_archive(request: Request) -> dict[str, Array]:
    body = body_in(request)

    def expect(size: int) -> None:
        body.reserve(footprint.ARCHIVE_COPIES * size)

    return await asyncio.to_thread(npz.read, body.data, limits.ARCHIVE_BYTES, expect)


async def read_ids(request: Request) -> list[str]:
    body = body_in(request)
    return await off_loop_if(len(body.data) > INLINE_BYTES, _ids_from_json, body)


def decoded(body: Body, text: bytes, kind: type[T], shape: str) -> T:
    """Some JSON in a body, within the memory for bodies. `shape` says what it must be."""
    reserve(body, footprint.of_json(text, are_stored=True))
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise Invalid(f"{str(error)[:200]}. The body must be {shape}.") from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"The body is not valid JSON ({str(error)[:200]}).") from None


def _ids_from_json(body: Body) -> list[str]:
    ids = decoded(body, body.data, Erasures, '{"ids": [...]}').ids
    if not ids:
        raise Invalid("ids is empty.")
    if len(ids) > limits.ERASURE_IDS:
        raise TooLarge(f"An erasure may have {limits.ERASURE_IDS:,} ids. Send them in several.")
    return cast(list[str], _ids(ids, required=True))


def reserve(body: Body, size: int, made: int = 0) -> None:
    if (total := len(body.data) + made + size) > limits.BUDGET_BYTES:
        raise TooLarge(
            f"Once parsed, these rows would take about {total // limits.MIB:,} MiB, and the limit "
            f"is {limits.BUDGET_BYTES // limits.MIB} MiB. Send them in several requests."
        )
    if size > INLINE_BYTES:
        body.reserve(size, made)


def _json_footprint(text: bytes, rows: list[_Row], needs: tuple[str, ...]) -> int:
    are_stored = "y" in needs or any(row.id for row in rows)
    size = footprint.ROW * len(rows)
    if bytes(rows[0].x)[:1] != b"[":
        return size + footprint.of_json(text, are_stored)
    # Every x is as long as the first, or reading stops there.
    numbers = min(len(rows) * (bytes(rows[0].x).count(b",") + 1), len(text) // 2)
    others = b",".join([part for row in rows for part in (row.y, row.id) if part])
    return size + footprint.of_numbers(numbers, are_stored) + footprint.of_json(others, are_stored)


def _from_json(body: Body, by_line: bool, needs: tuple[str, ...], may: tuple[str, ...]) -> Rows:
    _rows_read.set(counter := count())
    text = body.data.removeprefix(b"\xef\xbb\xbf")
    try:
        parsed = _LINES.decode_lines(text) if by_line else _ROWS.decode(text)
    except msgspec.ValidationError as error:
        reason = str(error).partition(" - at ")[0][:200]
        parts = " and ".join(needs)
        raise Invalid(f"{reason}. A row is an object with {parts}.", next(counter)) from None
    except (ValueError, RecursionError) as error:
        raise Malformed(
            f"the body is not valid JSON ({str(error)[:200]}).", next(counter)
        ) from None
    rows = parsed if isinstance(parsed, list) else [parsed]
    if not rows:
        raise Invalid("The body has no rows.")
    size = _json_footprint(text, rows, needs) if len(text) > INLINE_BYTES else 0
    reserve(body, size)
    read = Rows(Inputs(), [], None)
    for name in _Row.__struct_fields__:
        sent = [getattr(row, name) for row in rows]
        if name not in needs and not any(sent):
            continue
        if name not in (*needs, *may, "id"):
            row = next(number for number, part in enumerate(sent) if part)
            raise Invalid(f"{name} does not belong in this request. Leave it out.", row)
        if name == "x":
            read.with_x = [row for row, x in enumerate(sent) if x or name in needs]
            sent = [sent[row] for row in read.with_x]
            try:
                read.inputs = inputs.gathered(_values(name, sent, required=True), len(sent))
                read.inputs.records = list(_as_read(read.inputs.records, sent, body, size))
            except Invalid as error:
                raise error.among(read.with_x) from None
            continue
        values = list(_values(name, sent, required=name in needs))
        if name == "y":
            read.y = values
        elif name == "id":
            read.ids = _ids(values, required=name in needs)
        else:
            read.weights = _weights(values)
    return read


def _values(name: str, parts: list[Raw], required: bool) -> Iterator[Any]:
    decode = _DECODERS[name].decode
    for row, part in enumerate(parts):
        if not part and required:
            raise Invalid(f"{name} is missing.", row)
        try:
            yield decode(part) if part else None
        except (ValueError, RecursionError) as error:
            reason = str(error).replace("$", name)[:200]
            raise Invalid(f"{name} must be {EXPECTED[name]} ({reason}).", row) from None


def _as_read(
    records: Sequence[dict[str, Any]], sent: list[Raw], body: Body, size: int
) -> Iterator[dict[str, Any]]:
    """Records with no nested objects, and no more text than a model reads."""
    unreserved = 0
    for row, record in enumerate(records):
        flat = inputs.flat(record, row)
        if flat is not record:
            # Each nested name repeats its parents', so records can far outgrow their JSON.
            unreserved += footprint.of_names(flat)
            if unreserved > limits.MIB:
                size, unreserved = size + unreserved, 0
                reserve(body, size)
        yield shortened(flat) if len(sent[row]) > LONGEST_TEXT else flat


def _from_npz(body: Body, needs: tuple[str, ...], may: tuple[str, ...]) -> Rows:
    # Inflating holds an array twice for a moment.
    arrays = npz.read(body.data, limits.NPZ_BYTES, lambda size: reserve(body, 2 * size))
    if not set(needs) <= set(arrays) <= {*needs, *may, "id"}:
        wanted = " and ".join(needs)
        raise Invalid(f"The archive must hold {wanted}, but it holds {shown(list(arrays))}.")
    lengths = {len(values) if values.ndim else 0 for values in arrays.values()}
    if len(lengths) > 1 or 0 in lengths:
        shapes = ", ".join(f"{name} is {values.shape}" for name, values in arrays.items())
        raise Invalid(f"The arrays need the same number of rows, at least one, but {shapes}.")
    if max(lengths) > limits.ROWS:
        raise too_many_rows()
    made = sum(values.nbytes for values in arrays.values())
    reserve(body, footprint.ROW * max(lengths) + footprint.of_arrays(arrays), made)
    rows = Rows(Inputs(), [], None)
    if (x := arrays.get("x")) is not None:
        if x.ndim != 2 or x.dtype.kind in "US":
            raise Invalid("x must be a 2-D array of numbers. Send records and text as JSON.")
        rows.inputs, rows.with_x = inputs.from_array(x), range(len(x))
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
