"""Formatting of values for pages and figures. The caller is responsible for escaping."""

import math
import re
from typing import Any

ATTACK_FLAG = "▲"

# Control characters and surrogates are invalid in XML or UTF-8. Bidirectional overrides reorder text.
_UNSAFE_CHARACTERS = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def format_text(value: Any, max_length: int = 300) -> str:
    """Format `value` as text, truncated to `max_length` characters."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.5g}"
    if isinstance(value, int):
        value = f"{value:,}" if abs(value) >= 10_000 else value
    elif isinstance(value, list):
        items = (item for item in value[:max_length] if not isinstance(item, list))
        value = ", ".join(map(format_text, items)) or "none"
    text = _UNSAFE_CHARACTERS.sub("\ufffd", "" if value is None else str(value))
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def format_label(value: Any, max_length: int = 24) -> str:
    """Format user-supplied text as a single-line figure label."""
    return format_text(" ".join(format_text(value).split()), max_length)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def flag_attacked(name: str, is_attacked: bool) -> str:
    return f"{ATTACK_FLAG} {name}" if is_attacked else name
