"""Checks summary.json against the fields that the audit derives."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from dcm.storage.run_directory import SUMMARY_FILE, AuditFinding
from dcm.storage.table_comparison import compare_json


def check_summary(
    stored: Mapping[str, Any],
    expected: Mapping[str, Any],
    sealed_only_keys: Collection[str],
    get_tolerance: Callable[[str], float],
) -> AuditFinding | None:
    """Raise AuditFinding for a wrong, missing or unknown key. Return the first tolerated difference."""
    rounding_difference = None
    for key, expected_value in expected.items():
        if key not in stored:
            raise AuditFinding(SUMMARY_FILE, "reported", f"{key} is missing")
        for value in compare_json(stored[key], expected_value, (key,)):
            if not value.is_identical:
                name = ".".join(value.path)[:200]
                detail = f"{name} is {value.stored!r:.200}, but the evidence gives {value.expected!r:.200}"
                finding = AuditFinding(SUMMARY_FILE, "reported", detail)
                if not value.is_within(get_tolerance(key)):
                    raise finding
                rounding_difference = rounding_difference or finding
    if unknown_keys := stored.keys() - {*expected, *sealed_only_keys}:
        detail = f"the key {min(unknown_keys)!r:.60} does not follow from the evidence"
        raise AuditFinding(SUMMARY_FILE, "reported", detail)
    return rounding_difference
