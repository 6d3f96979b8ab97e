"""`[[variants]]`: named sets of overrides. A sweep runs each, and `variant = NAME` selects one."""

from collections.abc import Mapping
from typing import Any

from dcm.errors import InputError, describe_unknown_name
from dcm.scenarios.dotted_keys import flatten_table, get_dotted_value

MAX_VARIANTS = 1000

type Overrides = dict[str, Any]


def parse_variants(table: Mapping[str, Any]) -> dict[str, Overrides]:
    """Each variant as dotted keys. Tables merge key by key, lists replace, and None removes a key."""
    entries = table.get("variants", [])
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise InputError("variants: write each as a [[variants]] table with a name")
    if len(entries) > MAX_VARIANTS:
        raise InputError(f"variants: {len(entries)} entries exceed the limit of {MAX_VARIANTS}")
    variants: dict[str, Overrides] = {}
    for number, entry in enumerate(entries, 1):
        changes = dict(entry)
        name, removed_keys = changes.pop("name", None), changes.pop("without", [])
        if not (isinstance(name, str) and 0 < len(name) <= 200):
            raise InputError(f'variants.{number}.name: give it one of up to 200 characters, as name = "mine"')
        if name in variants:
            raise InputError(f"variants.{number}.name: {name!r} is taken by an earlier variant")
        if not (isinstance(removed_keys, list) and all(isinstance(key, str) for key in removed_keys)):
            raise InputError(f'variants.{number}.without: list the keys to remove, as ["estimator.poll"]')
        if shared_keys := changes.keys() & {"kind", "seed", "variant", "variants"}:
            raise InputError(
                f"variants.{number}.{min(shared_keys)}: all variants share it, so set it above them"
            )
        # In descending order, so that removing a list entry does not shift the next one to be removed.
        removed_keys = sorted(
            removed_keys, key=lambda key: [(len(part), part) for part in key.split(".")], reverse=True
        )
        variants[name] = dict.fromkeys(removed_keys) | dict(flatten_table(changes))
    return variants


def select_variant(table: dict[str, Any], overrides: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The assignments to make, in order: those of the selected variant, if any, and then `overrides`."""
    variants, other_overrides = parse_variants(table), dict(overrides)
    name = other_overrides.pop("variant", table.pop("variant", None))
    if name is None:
        return list(other_overrides.items())
    if not variants:
        raise InputError("variant: the scenario has no [[variants]]")
    if str(name) not in variants:
        raise InputError(describe_unknown_name("variant", str(name), variants))
    del table["variants"]
    changes = variants[str(name)]
    for key, value in changes.items():
        if value is None and get_dotted_value(table, key) is None:
            suggestion = describe_unknown_name("key", key, [*table, *dict(flatten_table(table))])
            raise InputError(f"variant {name!r}: without takes keys that are set: {suggestion}")
    return [*changes.items(), *other_overrides.items()]
