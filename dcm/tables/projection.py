"""Reduces a CSV file to the cells that a run reads, so that nothing else of it is published."""

import csv
import io
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError
from dcm.tables.header import HEADER_SEARCH_LINES, Header, format_dialect_line
from dcm.tables.numbers import format_unambiguous_number
from dcm.tables.table import CELLS_PER_CHUNK, Table


class Projection(NamedTuple):
    content: bytes
    columns: Sequence[str]


def project_table(
    table: Table,
    columns: Collection[str],
    rows: Sequence[int] | None = None,
    row_values: Mapping[str, NDArray[np.float64]] | None = None,
    *,
    keep_line_numbers: bool = False,
    mark_as_copy: bool = False,
) -> Projection:
    """Return a file of only `columns` and `rows`, in their original order, from which Table reads the same.

    Call it after reading those columns. A file that holds nothing else is returned unchanged.

    With `rows`, `row_values` must give the parsed values of each numeric column in those rows. They
    replace its text, whose notation the omitted rows may have determined.

    `keep_line_numbers` pads the file with empty lines, so that each row has its original line number.
    `mark_as_copy` also sets `is_published_copy`. Neither may be combined with `rows`.
    """
    indices = sorted({table.get_column_index(column) for column in columns})
    names = [table.header.cells[index] for index in indices]
    if (rows is None or len(set(rows)) == len(table)) and not _has_other_text(table, set(indices)):
        return Projection(table.content, names)

    cells = [table.cells[:, index] if rows is None else table.cells[rows, index] for index in indices]
    if rows is not None:
        for column, values in (row_values or {}).items():
            position = indices.index(table.get_column_index(column))
            cells[position][:] = list(map(format_unambiguous_number, values.tolist()))
        _, order = np.unique(rows, return_index=True)
        cells = [column_cells[order] for column_cells in cells]
    # Table skips a row of empty cells, which would change the row count.
    if (is_empty := np.logical_and.reduce([column_cells == "" for column_cells in cells])).any():
        cells = [np.where(is_empty, "NA", column_cells) for column_cells in cells]

    separator = "\t" if len(names) == 1 else table.header.separator.replace(" ", ",")
    header_line_number = table.header.source_line_number or table.header.line_number
    header = Header(
        separator, min(header_line_number, HEADER_SEARCH_LINES + 1) if keep_line_numbers else 1, names
    )
    gaps = (
        _count_skipped_lines(table, header_line_number, cells)
        if keep_line_numbers
        else np.zeros(len(cells[0]), np.int64)
    )
    text = _format_rows(header, cells, gaps)
    decimal_mark = None if row_values else table.inferred_decimal_mark
    # Table takes a point for the decimal mark in a comma-separated file, unless a cell has a comma.
    is_default_mark = (separator, decimal_mark) == (",", ".") and '"' not in text
    required_mark = None if is_default_mark else decimal_mark
    if mark_as_copy or not _is_dialect_detected(table, header, cells, gaps, required_mark):
        prefix = format_dialect_line(
            separator, decimal_mark, header_line_number if keep_line_numbers else None
        )
    else:
        prefix = "\n" * (header.line_number - 1)
    encoding = table.options.encoding if table.options else None
    return Projection((prefix + text).encode(encoding or "utf-8"), names)


def _count_skipped_lines(
    table: Table, header_line_number: int, cells: Sequence[np.ndarray]
) -> NDArray[np.int64]:
    """Return the number of empty lines that must precede each row for it to keep its line number."""
    gaps = np.diff(table.line_numbers, prepend=header_line_number) - 1
    if len(rows := np.flatnonzero(gaps[1:])):
        for column_cells in cells:
            for line_break, weight in ("\n", 1), ("\r", 1), ("\r\n", -1):
                gaps[rows + 1] -= weight * np.strings.count(column_cells[rows], line_break)
    return gaps


def _has_other_text(table: Table, indices: Collection[int]) -> bool:
    """Return whether the file has any text outside the columns with these indices."""
    return (
        table.header.has_title
        or table.has_skipped_text
        or table.is_workbook
        or any(
            name or (table.cells[:, index] != "").any()
            for index, name in enumerate(table.header.cells)
            if index not in indices
        )
    )


def _format_rows(header: Header, cells: Sequence[np.ndarray], gaps: NDArray[np.int64]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=header.separator, lineterminator="\n")
    writer.writerow(header.cells)
    rows_per_chunk = 1 + CELLS_PER_CHUNK // len(cells)
    for start in range(0, len(cells[0]), rows_per_chunk):
        chunk = (column_cells[start : start + rows_per_chunk].tolist() for column_cells in cells)
        rows, chunk_gaps = zip(*chunk, strict=True), gaps[start : start + rows_per_chunk]
        if not chunk_gaps.any():
            writer.writerows(rows)
            continue
        for row, gap in zip(rows, chunk_gaps.tolist(), strict=True):
            text.write("\n" * gap)
            writer.writerow(row)
    return text.getvalue()


def _is_dialect_detected(
    table: Table,
    header: Header,
    cells: Sequence[np.ndarray],
    gaps: NDArray[np.int64],
    decimal_mark: str | None,
) -> bool:
    """Return whether Table finds `header` and `decimal_mark`, and accepts every row, without a dialect line.

    Only the rows that can decide this are parsed: the leading rows, the last one, and one of each kind
    that does or does not resemble a comment.
    """
    is_comment = np.strings.startswith(cells[0], "# ")
    leading_rows = range(min(len(is_comment), HEADER_SEARCH_LINES))
    rows = np.unique([*leading_rows, is_comment.argmax(), is_comment.argmin(), len(is_comment) - 1])
    sample_cells = [column_cells[rows] for column_cells in cells]
    text = "\n" * (header.line_number - 1) + _format_rows(
        header, sample_cells, gaps[rows].clip(max=HEADER_SEARCH_LINES)
    )
    try:
        sample = Table(
            table.name,
            text.encode(),
            table.expected_columns,
            allow_units=table.allow_units,
            is_format_1=table.is_format_1,
        )
    except InputError:
        return False
    return (
        sample.header == header
        and len(sample) == len(rows)
        and (decimal_mark is None or decimal_mark in sample.decimal_marks)
    )
