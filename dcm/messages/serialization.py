"""Serialization: MessagePack for structures, little-endian float64 for arrays."""

import struct
from functools import cache
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dcm.errors import ProtocolViolation

Array = NDArray[np.float64]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]

_SHAPE_HEADER = struct.Struct("<II")


class WireStruct(msgspec.Struct, array_like=True, frozen=True, forbid_unknown_fields=True):
    """A structure that is encoded as an array. Extra fields are rejected, so its fields bound its size."""


encode = msgspec.msgpack.encode


def encode_with_optional_tail(value: WireStruct) -> bytes:
    """Omit the last field if it is empty. Its default must be empty too."""
    fields = msgspec.structs.astuple(value)
    return encode(fields if fields[-1] else fields[:-1])


@cache
def _get_decoder(value_type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(value_type)


def decode[T](data: bytes, value_type: type[T]) -> T:
    try:
        value: T = _get_decoder(value_type).decode(data)  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ProtocolViolation("format", f"not a well-formed {value_type.__name__}: {error}") from None
    return value


def encode_floats(array: Array) -> bytes:
    return array.astype("<f8", copy=False).tobytes()


def pack_matrix(matrix: Array) -> bytes:
    """Encode the row and column counts as two uint32, then the entries in row-major order."""
    return _SHAPE_HEADER.pack(*matrix.shape) + encode_floats(matrix)


def get_packed_size(shape: tuple[int, ...]) -> int:
    return _SHAPE_HEADER.size + 8 * shape[0] * shape[1]


def unpack_matrix(data: bytes, shape: tuple[int, ...] | None = None) -> Array | None:
    """Return a read-only view of the matrix, or None if `data` is malformed or does not have `shape`."""
    if len(data) < _SHAPE_HEADER.size:
        return None
    encoded_shape = _SHAPE_HEADER.unpack_from(data)
    if len(data) != get_packed_size(encoded_shape) or encoded_shape != (shape or encoded_shape):
        return None
    return np.ndarray(encoded_shape, "<f8", data, _SHAPE_HEADER.size)
