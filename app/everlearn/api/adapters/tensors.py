"""The Open Inference Protocol's tensors, as JSON and with Triton's binary extension."""

import math
from collections.abc import Iterator
from itertools import chain
from types import NoneType
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from everlearn import limits
from everlearn.api import footprint
from everlearn.api.bodies import Body
from everlearn.api.parsing import too_many_rows
from everlearn.learning.batch import Array
from everlearn.service.errors import Invalid, Malformed, shown

JSON_LENGTH = "inference-header-content-length"
NUMBERS = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
DATATYPES = {"b": "BOOL", "i": "INT64", "f": "FP64", "U": "BYTES", "O": "BYTES"}
"""An output's datatype, by the kind of its NumPy dtype."""
JSON_TYPES: dict[str, set[type]] = {"BOOL": {bool}, "BYTES": {str, NoneType}}
CELL_BYTES = 128  # a value in a record: its object, and its place in a list and a dictionary

Length = Annotated[int, Meta(ge=0, le=2**62)]


class Sizes(Struct):
    binary_data_size: Length | None = None


class Input(Struct):
    name: str
    shape: Annotated[list[Length], Meta(max_length=32)]
    datatype: str
    parameters: Sizes | None = None
    data: list[Any] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    def invalid(self, problem: str) -> Invalid:
        return Invalid(f"The input {shown(self.name)} {problem}.")


class OutputOptions(Struct):
    binary_data: bool | None = None
    classification: int = 0


class Output(Struct):
    name: str
    parameters: OutputOptions | None = None


class Inference(Struct):
    inputs: Annotated[list[Input], Meta(min_length=1)]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[Output] | None = None


def read(body: Body, width: int | None) -> tuple[Inference, dict[str, Array]]:
    """The request, and each input as a table with a row for each item of its first dimension.

    `width` is that of a model which takes lists of numbers.
    """
    sent = body.headers.get(JSON_LENGTH.encode(), b"%d" % len(body.data))
    if not (sent.isdigit() and len(sent) < 20 and int(sent) <= len(body.data)):
        raise Malformed("Inference-Header-Content-Length must be the length of the body's JSON.")
    request = body.decoded(Inference, "an inference request", int(sent))
    text, binary = body.data[: int(sent)], memoryview(body.data)[int(sent) :]
    size, pieces = 0, []
    for tensor in request.inputs:
        length = tensor.parameters.binary_data_size if tensor.parameters else None
        if length is not None and length > len(binary):
            raise tensor.invalid(f"claims {length:,} bytes, but only {len(binary):,} are left")
        pieces.append(None if length is None else binary[:length])
        binary = binary[length or 0 :]
        if tensor.shape == [width]:  # one list, sent without a batch around it
            tensor.shape.insert(0, 1)
        _check(tensor, length)
        size += _footprint(tensor, length or 0, as_records=width is None)
    if len(binary):
        raise Malformed(f"The body has {len(binary):,} bytes that belong to no input.")
    body.reserve(size, footprint.of_json(text, are_stored=False))
    tables = {}
    for tensor, piece in zip(request.inputs, pieces, strict=True):
        if tensor.name in tables:
            raise tensor.invalid("is given twice")
        values = _from_json(tensor) if piece is None else _from_binary(tensor, piece)
        if len(values) != tensor.size:
            raise tensor.invalid(f"has {len(values):,} values, but its shape is {tensor.shape}")
        tables[tensor.name] = values.reshape(tensor.rows, tensor.size // tensor.rows)
    return request, tables


def write(request: Inference, model: str, arrays: dict[str, Array]) -> tuple[bytes, bytes | None]:
    """The response's JSON, and the bytes that follow it if any output is binary."""
    by_default = (request.parameters or {}).get("binary_data_output") is True
    outputs, pieces = [], []
    for name, options in _wanted(request, arrays).items():
        array = arrays[name]
        datatype = DATATYPES[array.dtype.kind]
        output: dict[str, Any] = {"name": name, "datatype": datatype, "shape": array.shape}
        if by_default if options.binary_data is None else options.binary_data:
            pieces.append(_to_binary(array, datatype))
            output["parameters"] = {"binary_data_size": len(pieces[-1])}
        else:
            output["data"] = array.ravel().tolist()
        outputs.append(output)
    response = {"model_name": model, "outputs": outputs}
    response |= {} if request.id is None else {"id": request.id}
    return msgspec.json.encode(response), b"".join(pieces) if pieces else None


def _wanted(request: Inference, arrays: dict[str, Array]) -> dict[str, OutputOptions]:
    wanted = {output.name: output.parameters or OutputOptions() for output in request.outputs or ()}
    for name, options in wanted.items():
        if name not in arrays:
            raise Invalid(f"There is no output {shown(name)}. There are {', '.join(arrays)}.")
        if options.classification:
            raise Invalid("Triton's class_count is not supported. Ask for top_y and top_p.")
    return wanted or dict.fromkeys(arrays, OutputOptions())


def _check(tensor: Input, length: int | None) -> None:
    if tensor.datatype != "BYTES" and tensor.datatype not in NUMBERS:
        known = ", ".join(NUMBERS)
        raise tensor.invalid(f"is of {shown(tensor.datatype)}, and must be of BYTES, {known}")
    if (length is None) == (tensor.data is None):
        raise tensor.invalid("needs either data or a binary_data_size")
    if not tensor.rows:
        raise tensor.invalid("has no rows")
    if tensor.rows > limits.ROWS:
        raise too_many_rows()
    if tensor.size > limits.BODY_BYTES:
        raise tensor.invalid(f"cannot hold as many values as its shape {tensor.shape} claims")


def _footprint(tensor: Input, length: int, as_records: bool) -> int:
    if as_records or tensor.datatype == "BYTES":
        return CELL_BYTES * (tensor.size + tensor.rows) + 4 * length
    return footprint.ROW * tensor.rows + footprint.of_numbers(tensor.size, are_stored=True)


def _from_json(tensor: Input) -> Array:
    values = tensor.data or []
    while (kinds := set(map(type, values))) == {list}:
        if len(set(map(len, values))) > 1:
            raise tensor.invalid("has lists of different lengths")
        values = list(chain.from_iterable(values))
    if not kinds <= JSON_TYPES.get(tensor.datatype, {int, float, NoneType}):
        raise tensor.invalid(f"has values that are not {tensor.datatype}")
    try:
        return np.array(values, {"BYTES": object, "BOOL": bool}.get(tensor.datatype, float))
    except OverflowError:
        raise tensor.invalid("has a number that is too large") from None


def _from_binary(tensor: Input, data: memoryview) -> Array:
    if tensor.datatype == "BYTES":
        return np.array(list(_strings(tensor, data)), object)
    kind = np.dtype(NUMBERS[tensor.datatype])
    if len(data) != (needed := tensor.size * kind.itemsize):
        raise tensor.invalid(f"has {len(data):,} bytes, but its shape and type need {needed:,}")
    # A copy is aligned, wherever in the body the numbers began.
    return np.frombuffer(data, "u1") > 0 if kind.kind == "b" else np.frombuffer(data, kind).copy()


def _strings(tensor: Input, data: memoryview) -> Iterator[str]:
    """In a binary tensor, each string comes after four bytes that give its length."""
    end = 0
    for _ in range(tensor.size):
        start = end + 4
        if (end := start + int.from_bytes(data[end:start], "little")) > len(data):
            raise tensor.invalid(f"has too few bytes for the strings of its shape {tensor.shape}")
        try:
            yield str(data[start:end], "utf-8")
        except UnicodeError:
            raise tensor.invalid("has bytes that are not UTF-8 text") from None
    if end < len(data):
        raise tensor.invalid(f"has more strings than its shape {tensor.shape}")


def _to_binary(array: Array, datatype: str) -> bytes:
    if datatype != "BYTES":
        return array.astype(NUMBERS[datatype]).tobytes()
    texts = [text.encode() for text in array.ravel().tolist()]
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)
