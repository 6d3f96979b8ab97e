"""The settings in which compared runs differ, and the labels that tell the runs apart."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dcm.plotting.comparison_plot import MAX_LABEL_LENGTH
from dcm.workload.scenario import Scenario


def choose_labels(runs: Sequence[tuple[Path | None, Scenario | None]]) -> list[str]:
    """Use the first that is distinct for all runs: directory names, names, differing settings, or paths."""
    paths = [Path(os.path.normpath(path.absolute())) if path else None for path, _ in runs]
    scenarios = [scenario for _, scenario in runs]
    names = [scenario.name if scenario else "" for scenario in scenarios]
    directory_names = [path.name if path else "" for path in paths]
    candidates = (
        directory_names,
        names,
        _describe_settings(scenarios),
        [str(path or "") for path, _ in runs],
    )
    for labels in candidates:
        if len(set(labels)) == len(labels) and all(0 < len(label) <= MAX_LABEL_LENGTH for label in labels):
            return labels
    fallbacks = (directory or name for directory, name in zip(directory_names, names, strict=True))
    return [f"{number}: {label}" for number, label in enumerate(fallbacks, 1)]


def find_differing_settings(scenarios: Sequence[Scenario | None]) -> dict[str, list[str]]:
    """Return each differing dotted key with its value in each scenario, or "" in one that lacks it."""
    settings = [dict(_iterate_settings(scenario)) if scenario else {} for scenario in scenarios]
    keys = dict.fromkeys(key for values in settings for key in values)
    rows = {key: [values.get(key, "") for values in settings] for key in keys}
    is_known = [scenario is not None for scenario in scenarios]
    return {
        key: row
        for key, row in _merge_list_entries(rows).items()
        if len({value for value, has_value in zip(row, is_known, strict=True) if has_value}) > 1
    }


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values under dotted keys. The tables of a list are numbered from 1."""
    for key, value in table.items():
        if isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
            value = dict(enumerate(value, 1))
        if isinstance(value, Mapping):
            yield from flatten_table(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _iterate_settings(scenario: Scenario) -> Iterator[tuple[str, str]]:
    for key, value in flatten_table(scenario.model_dump(exclude_none=True)):
        if value != []:
            yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    for name, file in scenario.get_published_files().items():
        yield f"SHA-256 of {name}", hashlib.sha256(file.content).hexdigest()[:16]


def _merge_list_entries(rows: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Replace `groups.1.gain`, `groups.2.gain`, … by `groups.*.gain` if all entries have the same row."""
    entry_numbers: dict[str, set[str]] = {}
    keys_by_pattern: dict[str, list[str]] = {}
    for key in rows:
        list_name, number, rest = [*key.split(".", 2), "", ""][:3]
        is_entry = number.isdigit() and bool(rest)
        if is_entry:
            entry_numbers.setdefault(list_name, set()).add(number)
        keys_by_pattern.setdefault(f"{list_name}.*.{rest}" if is_entry else key, []).append(key)
    merged_rows = {}
    for pattern, keys in keys_by_pattern.items():
        has_all_entries = 1 < len(keys) == len(entry_numbers[pattern.partition(".")[0]])
        if has_all_entries and all(rows[key] == rows[keys[0]] for key in keys):
            merged_rows[pattern] = rows[keys[0]]
        else:
            merged_rows |= {key: rows[key] for key in keys}
    return merged_rows


def _describe_settings(scenarios: Sequence[Scenario | None]) -> list[str]:
    """Name the first differing settings, until the runs are distinguished."""
    labels: list[tuple[str, ...]] = [()] * len(scenarios)
    for key, row in find_differing_settings(scenarios).items():
        key = key.partition(".*.")[2] or key
        extended_labels = [
            (*label, f"{key} = {value or 'none'}") for label, value in zip(labels, row, strict=True)
        ]
        if len(set(extended_labels)) > len(set(labels)):
            labels = extended_labels
    return [", ".join(label) for label in labels]
