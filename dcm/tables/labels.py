"""Comparison of station labels, which a spreadsheet may have reformatted as numbers."""

import re

from dcm.tables.header import normalize_name

_GROUPED_INTEGER = re.compile(r"[1-9]\d?\d?(?:[,. ]\d{3})+")
_DECIMAL_NUMBER = re.compile(r"\d{1,15}[.,]\d+(?:[eE]\+?\d\d?)?")


def normalize_label(label: str) -> str:
    """Remove digit grouping and zero decimals from an integer, and normalize any other label as a name."""
    if _GROUPED_INTEGER.fullmatch(label):
        return re.sub(r"\D", "", label)
    if _DECIMAL_NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return normalize_name(label)


def compute_label_key(label: str) -> str:
    """Return the key by which labels are matched: 44, 44.0 and 00044 have the same one."""
    key = normalize_label(label)
    return key.lstrip("0") or "0" if key.isdigit() else key
