"""NumPy archives. What one claims about itself is checked before anything is allocated."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping

import numpy as np
from numpy.lib import format as npy

from everlearn import limits
from everlearn.learning.batch import Array
from everlearn.service.errors import Malformed, Problem, TooLarge

MEDIA_TYPE = "application/x-npz"
HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


class _Source(io.BytesIO):
    """Bounds the zip's directory, which is parsed whole before its size can be asked."""

    largest_read: int | None = limits.MIB

    def read(self, size: int | None = -1, /) -> bytes:
        if self.largest_read and (size or 0) > self.largest_read:
            raise ValueError("it has too many members")
        return super().read(size)


def read(body: bytes, limit: int, expect: Callable[[int], None]) -> dict[str, Array]:
    """Read-only arrays by name. `expect` is first called with their size, at most `limit` bytes."""
    try:
        source = _Source(body)
        with zipfile.ZipFile(source) as archive:
            source.largest_read = None
            if (size := sum(member.file_size for member in archive.infolist())) > limit:
                raise TooLarge(f"The arrays expand past the limit of {limit // limits.MIB} MiB.")
            expect(size)
            return {
                member.filename.removesuffix(".npy"): _array(archive, member)
                for member in archive.infolist()
            }
    except (Problem, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser raise a dozen kinds
        raise Malformed(f"The body is not a usable .npz file: {str(error)[:200]}.") from None


def write(arrays: Mapping[str, Array]) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    name = member.filename
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in a way that NumPy does not write")
    with archive.open(member) as file:
        data = file.read(member.file_size)
    header = io.BytesIO(data)
    shape, is_fortran, dtype = HEADER_READERS[npy.read_magic(header)](header)
    if dtype.kind not in "biufUS" or not dtype.itemsize:
        raise ValueError(
            f"{name} holds {dtype} values; send numbers, booleans or strings, never pickled objects"
        )
    size = len(data) - header.tell()
    claimed = math.prod(max(length, 1) for length in shape)
    if math.prod(shape) * dtype.itemsize != size or claimed > max(size, limits.MIB):
        raise ValueError(f"{name} does not hold the {shape} values that its header claims")
    array = np.frombuffer(data, dtype, offset=header.tell())
    return array.reshape(shape, order="F" if is_fortran else "C")
