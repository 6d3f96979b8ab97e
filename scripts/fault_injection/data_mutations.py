"""Random mutations of bytes, text and MessagePack values."""

import random
import re
from typing import Any

import msgspec


def rearrange_items(items: list[Any], rng: random.Random) -> list[Any]:
    """Drop, repeat or swap items, or truncate the list."""
    index, other_index = rng.randrange(len(items)), rng.randrange(len(items))
    dropped = items[:index] + items[index + 1 :]
    repeated = items[: index + 1] + items[index:]
    swapped = list(items)
    swapped[index], swapped[other_index] = items[other_index], items[index]
    return rng.choice([dropped, repeated, swapped, items[:index]])


def flip_bit(data: bytes, rng: random.Random) -> bytes:
    offset = rng.randrange(len(data))
    return data[:offset] + bytes([data[offset] ^ 1 << rng.randrange(8)]) + data[offset + 1 :]


def rearrange_chunks(data: bytes, rng: random.Random) -> bytes:
    chunk_size = rng.choice([1, 8, 32, 1000])
    chunks = [data[offset : offset + chunk_size] for offset in range(0, len(data), chunk_size)]
    return b"".join(rearrange_items(chunks, rng))


def rearrange_lines(data: bytes, rng: random.Random) -> bytes:
    return b"".join(rearrange_items(data.splitlines(keepends=True), rng))


def replace_digit(data: bytes, rng: random.Random) -> bytes:
    offset = rng.choice([match.start() for match in re.finditer(rb"\d", data)])
    return data[:offset] + str(rng.randrange(10)).encode() + data[offset + 1 :]


def mutate_value(value: Any, rng: random.Random) -> Any:
    """Change one element of a MessagePack value, descending into nested encoded messages."""
    if isinstance(value, list) and value:
        if rng.random() < 0.2:
            return rearrange_items(value, rng)
        index = rng.randrange(len(value))
        return [*value[:index], mutate_value(value[index], rng), *value[index + 1 :]]
    if isinstance(value, bytes) and value:
        try:
            return msgspec.msgpack.encode(mutate_value(msgspec.msgpack.decode(value, type=list), rng))
        except ValueError:
            return flip_bit(value, rng)
    if isinstance(value, int):
        return min(value + 1, 2**63)
    return value + value[:1] if isinstance(value, str) and value else [0]
