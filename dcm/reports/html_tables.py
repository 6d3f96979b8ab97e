"""The tables of a report page, with formatted cells and limited size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dcm.plotting.text_formatting import format_text

MAX_TABLE_ROWS = 200
MAX_TABLE_COLUMNS = 24
MAX_CELL_LENGTH = 64
MAX_LAST_CELL_LENGTH = 300
MAX_NESTED_TABLE_ROWS = 50
MAX_NESTING_DEPTH = 2


class HtmlTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def build_table(
    title: str,
    rows: Sequence[Mapping[str, Any]],
    source_file: str,
    note: str = "",
    max_rows: int = MAX_TABLE_ROWS,
) -> HtmlTable:
    """Build a table with one column per key. If it is truncated, its note refers to `source_file`."""
    columns = list(dict.fromkeys(key for row in rows[:max_rows] for key in row))
    for unit, count, limit in (("rows", len(rows), max_rows), ("columns", len(columns), MAX_TABLE_COLUMNS)):
        if count > limit:
            note += f" The first {limit} of {count:,} {unit} are shown; {source_file} contains all of them."
    columns = columns[:MAX_TABLE_COLUMNS]
    cells = [
        [
            format_text(row.get(column), MAX_LAST_CELL_LENGTH if column == columns[-1] else MAX_CELL_LENGTH)
            for column in columns
        ]
        for row in rows[:max_rows]
    ]
    header = [format_text(column, MAX_CELL_LENGTH) for column in columns]
    return HtmlTable(format_text(title, 100), header, cells, note.strip())


def build_nested_tables(
    title: str, fields: Mapping[str, Any], source_file: str, depth: int = 0
) -> Iterator[HtmlTable]:
    """Yield the tables of each field that is a mapping or a matrix, then one table of the other fields."""
    scalar_rows = []
    for key, value in fields.items():
        nested_title = f"{title}: {key}" if depth else key
        if isinstance(value, list) and value and all(isinstance(item, list | dict) for item in value):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if not (isinstance(value, dict) and value) or depth > MAX_NESTING_DEPTH:
            scalar_rows.append({"name" if depth else "field": key, "value": value})
        elif all(map(_is_flat_mapping, value.values())):
            rows = [{"": row_name, **row} for row_name, row in value.items()]
            yield build_table(nested_title, rows, source_file, max_rows=MAX_NESTED_TABLE_ROWS)
        else:
            yield from build_nested_tables(nested_title, value, source_file, depth + 1)
    if scalar_rows:
        yield build_table(title, scalar_rows, source_file)


def _is_flat_mapping(value: object) -> bool:
    return isinstance(value, dict) and not any(isinstance(item, dict) for item in value.values())
