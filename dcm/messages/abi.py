"""Solidity ABI encoding of a record and its body, which every node encodes or decodes in every round.

eth-abi takes five times as long, and also accepts encodings whose parts overlap or leave gaps. Here a value
has exactly one encoding, so decoding time is linear in the input size.
"""

from collections.abc import Sequence
from typing import Any

from dcm.errors import ProtocolViolation

type AbiType = str | list[AbiType] | tuple[AbiType, ...]
"""A type name, `[element_type]` for an array, or the field types of a dynamically sized struct."""

_WORD_SIZE = 32
_INTEGER_LIMITS = {"bool": 2, "uint16": 2**16, "uint32": 2**32, "uint64": 2**64, "address": 2**160}


def encode_values(types: Sequence[AbiType], values: Sequence[Any]) -> bytes:
    """Encode one head word per value, then the dynamically sized values, whose head words are offsets."""
    heads, tails, end = [], [], _WORD_SIZE * len(types)
    for abi_type, value in zip(types, values, strict=True):
        if abi_type == "bytes32":
            heads.append(value.ljust(_WORD_SIZE, b"\0"))
        elif abi_type == "address":
            heads.append(value.rjust(_WORD_SIZE, b"\0"))
        elif isinstance(value, int):
            heads.append(value.to_bytes(_WORD_SIZE))
        else:
            heads.append(end.to_bytes(_WORD_SIZE))
            tails.append(_encode_tail(abi_type, value))
            end += len(tails[-1])
    return b"".join(heads + tails)


def decode_values(types: Sequence[AbiType], data: bytes, description: str) -> tuple[Any, ...]:
    """Decode arrays and structs as tuples. Raises ProtocolViolation unless `data` is canonically encoded."""
    try:
        values, end = _decode_tuple(types, data, 0)
        if end != len(data):
            raise ValueError(f"it has {len(data)} bytes, and its fields take {end}")
    except ValueError as error:
        raise ProtocolViolation("format", f"not a well-formed {description}: {error}") from None
    return values


def _encode_tail(abi_type: AbiType, value: Any) -> bytes:
    if isinstance(abi_type, tuple):
        return encode_values(abi_type, value)
    if isinstance(abi_type, list):
        elements = encode_values(abi_type * len(value), value) if value else b""
        return len(value).to_bytes(_WORD_SIZE) + elements
    data: bytes = value.encode() if abi_type == "string" else value
    return len(data).to_bytes(_WORD_SIZE) + data + bytes(-len(data) % _WORD_SIZE)


def _decode_tuple(types: Sequence[AbiType], data: bytes, start: int) -> tuple[tuple[Any, ...], int]:
    """Return the values encoded at offset `start`, and their end offset."""
    values: list[Any] = []
    end = start + _WORD_SIZE * len(types)
    offset = start - _WORD_SIZE
    for abi_type in types:
        offset += _WORD_SIZE
        word = data[offset : offset + _WORD_SIZE]
        number = int.from_bytes(word)
        if abi_type == "bytes32":
            values.append(word)
        elif isinstance(abi_type, str) and abi_type in _INTEGER_LIMITS:
            if number >= _INTEGER_LIMITS[abi_type]:
                raise ValueError(f"the {abi_type} at offset {offset} is out of range")
            values.append(
                bool(number) if abi_type == "bool" else word[12:] if abi_type == "address" else number
            )
        elif start + number != end:
            raise ValueError(f"the pointer at offset {offset} does not point to offset {end}")
        else:
            value, end = _decode_tail(abi_type, data, end)
            values.append(value)
    return tuple(values), end


def _decode_tail(abi_type: AbiType, data: bytes, start: int) -> tuple[Any, int]:
    if isinstance(abi_type, tuple):
        return _decode_tuple(abi_type, data, start)
    length, start = int.from_bytes(data[start : start + _WORD_SIZE]), start + _WORD_SIZE
    if start + length * (_WORD_SIZE if isinstance(abi_type, list) else 1) > len(data):
        raise ValueError(f"the field at offset {start} exceeds the data length {len(data)}")
    if isinstance(abi_type, list):
        return _decode_tuple(abi_type * length, data, start) if length else ((), start)
    value, end = data[start : start + length], start + length + -length % _WORD_SIZE
    if data[start + length : end].strip(b"\0"):
        raise ValueError(f"the field at offset {start} is not padded with zeros")
    return value.decode() if abi_type == "string" else value, end
