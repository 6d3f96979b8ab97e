"""Addresses a scenario's nested tables by keys such as `attacks.1.size`. List positions count from 1."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dcm.errors import InputError


def get_dotted_value(table: Mapping[str, Any], key: str) -> Any:
    """The value of `key`, or None if it is not set."""
    value: Any = table
    for part in key.split("."):
        if isinstance(value, list):
            is_position = part.isdecimal() and len(part) < 10 and 1 <= int(part) <= len(value)
            value = value[int(part) - 1] if is_position else None
        else:
            value = value.get(part) if isinstance(value, Mapping) else None
    return value


def expand_wildcards(table: Mapping[str, Any], keys: Iterable[str]) -> Iterator[str]:
    """Yield `keys`, with a key such as `arms.*.urdf` replaced by one for each entry of that list."""
    for key in keys:
        list_key, wildcard, field = key.partition(".*.")
        if not wildcard:
            yield key
        elif isinstance(entries := get_dotted_value(table, list_key), list):
            yield from (f"{list_key}.{position}.{field}" for position in range(1, len(entries) + 1))


def set_dotted_value(table: dict[str, Any], key: str, value: Any) -> None:
    """Set `key`, or remove it if `value` is None. The position after a list's last appends an entry."""
    parts = key.split(".")
    container: Any = table
    for depth, part in enumerate(parts):
        container_key, is_last = ".".join(parts[:depth]), depth + 1 == len(parts)
        empty_child: Any = [] if not is_last and parts[depth + 1].isdecimal() else {}
        if isinstance(container, list):
            if not (part.isdecimal() and len(part) < 10 and 1 <= int(part) <= len(container) + 1):
                raise InputError(f"{key}: {container_key} has {len(container)} entries, counted from 1")
            index: Any = int(part) - 1
            if index == len(container):
                container.append(empty_child)
        elif isinstance(container, dict):
            index = part
            container.setdefault(part, empty_child)
        else:
            raise InputError(f"{key}: {container_key} is a single value, with no keys inside")
        if not is_last:
            container = container[index]
        elif value is None:
            del container[index]
        else:
            container[index] = value


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf. A list is a leaf."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from flatten_table(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
