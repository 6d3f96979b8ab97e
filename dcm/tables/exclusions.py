"""Resolves `data.exclude`, whose entries name columns or nodes."""

from collections.abc import Collection, Sequence

import numpy as np

from dcm.errors import InputError, describe_unknown_name
from dcm.tables.header import normalize_name
from dcm.tables.labels import compute_label_key
from dcm.tables.table import Table


def apply_exclusions(
    table: Table, exclude: Sequence[int | str], named_columns: Collection[str], node_column: str | None = None
) -> list[str]:
    """Drop the rows of the excluded nodes from `table`.

    Return its columns that are neither excluded nor among `named_columns`, which other keys name.
    """
    named_keys = set(map(normalize_name, named_columns))
    other_columns = [column for column in table.columns if normalize_name(column) not in named_keys]
    if not exclude:
        return other_columns
    labels = [] if node_column is None else table.read_text(node_column)
    label_keys = {label: compute_label_key(label) for label in dict.fromkeys(labels)}
    node_keys, column_keys = set(label_keys.values()), set(map(compute_label_key, table.columns))
    excluded_keys = {compute_label_key(str(name)): str(name) for name in exclude}
    for key, name in excluded_keys.items():
        if key in node_keys and key in column_keys:
            raise InputError(f"data.exclude: {name} is a column and a node of {table.name}: rename one")
        if normalize_name(name) in named_keys:
            raise InputError(f"data.exclude: another key of [data] names column {name}: remove one of them")
        if key not in node_keys and key not in column_keys and not table.is_published_copy:
            problem = describe_unknown_name("column or node", name, [*other_columns, *label_keys])
            raise InputError(f"data.exclude: {table.name}: {problem}")
    if not node_keys.isdisjoint(excluded_keys):
        if node_keys.issubset(excluded_keys):
            raise InputError(f"data.exclude lists every node of {table.name}: keep at least one")
        table.keep_rows(np.array([label_keys[label] not in excluded_keys for label in labels]))
    return [column for column in other_columns if compute_label_key(column) not in excluded_keys]
