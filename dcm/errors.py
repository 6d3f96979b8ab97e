"""Separate exception types for invalid caller input and for protocol violations by peers."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_NAME_LENGTH = 100
_MAX_LISTED_NAMES = 24


class InputError(ValueError):
    """The caller's input is invalid. The message names the location and the correction."""


class ResourceError(InputError):
    """A run needs more disk space or memory than this machine has."""


class ProtocolViolation(Exception):
    """A peer's message violates a protocol rule. Nodes continue to run; an audit reports it."""

    def __init__(self, rule: str, detail: str, signer: str | None = None) -> None:
        super().__init__(rule, detail, signer)
        self.rule = rule
        self.detail = detail
        self.signer = signer

    def __str__(self) -> str:
        return self.detail


def describe_unknown_name(category: str, name: str, valid_names: Iterable[str]) -> str:
    """Build an error message that suggests the closest of `valid_names`, or else lists them."""
    name = name[:_MAX_NAME_LENGTH]
    names_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    if close_matches := get_close_matches(name.lower(), names_by_lowercase, n=1):
        return f"unknown {category} {name!r}: did you mean {names_by_lowercase[close_matches[0]]!r}?"
    choices = list(names_by_lowercase.values())
    ellipsis = ", ..." if len(choices) > _MAX_LISTED_NAMES else ""
    return f"unknown {category} {name!r}: choose from {', '.join(choices[:_MAX_LISTED_NAMES])}{ellipsis}"
