"""Converts one sheet of an .xlsx, .xls or .ods workbook to CSV text with one line per sheet row."""

import csv
import io
import zipfile
import zlib
from collections.abc import Set
from datetime import timedelta
from typing import TYPE_CHECKING

from dcm.errors import InputError, describe_unknown_name
from dcm.tables.header import HEADER_SEARCH_LINES, normalize_name
from dcm.tables.numbers import (
    AMBIGUOUS_NUMBER_PATTERN,
    LIMIT_SIGN_PATTERN,
    NUMBER_PATTERNS,
    format_unambiguous_number,
)
from dcm.tables.size_limits import MAX_BYTES
from dcm.tables.workbook_size import check_workbook_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(content: bytes) -> bool:
    return content.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE))


def convert_workbook(name: str, content: bytes, sheet_name: str | None, expected_names: Set[str]) -> str:
    """Without `sheet_name`, convert the only visible sheet that has one of the normalized column names."""
    from python_calamine import CalamineError, CalamineWorkbook

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    try:
        if content.startswith(_ZIP_SIGNATURE):
            check_workbook_size(name, content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            sheet = _select_sheet(name, workbook, sheet_name, expected_names)
            character_count = 0
            for row in sheet.iter_rows(preserve_errors=True) if sheet.end else ():
                character_count += writer.writerow(map(_format_cell, row))
                if character_count > MAX_BYTES:
                    raise InputError(f"{name} exceeds the limit of {MAX_BYTES // 10**6} MB of text")
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a readable workbook ({error!s:.100}): save it as .xlsx, .ods or CSV"
        ) from None
    return text.getvalue()


def _select_sheet(
    name: str, workbook: CalamineWorkbook, sheet_name: str | None, expected_names: Set[str]
) -> CalamineSheet:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if sheet_name is not None:
        names = [sheet.name for sheet in sheets]
        candidates = [other for other in names if other == sheet_name] or [
            other for other in names if normalize_name(other) == normalize_name(sheet_name)
        ]
        if not candidates:
            raise InputError(f"data.sheet: {name}: {describe_unknown_name('sheet', sheet_name, names)}")
    else:
        names = candidates = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if len(names) > 1:
            candidates = [
                other
                for other in names
                if _has_column(workbook.get_sheet_by_name(other, load_merged_cells=False), expected_names)
            ]
    if len(candidates) != 1:
        raise InputError(
            f"{name}: {len(candidates)} of the sheets {names!s:.200} have a column named "
            f"{' or '.join(sorted(expected_names))}: set data.sheet, or save one sheet as a file"
        )
    return workbook.get_sheet_by_name(candidates[0], load_merged_cells=False)


def _has_column(sheet: CalamineSheet, expected_names: Set[str]) -> bool:
    rows = sheet.to_python(nrows=HEADER_SEARCH_LINES)
    return any(normalize_name(_format_cell(cell)) in expected_names for row in rows for cell in row)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else format_unambiguous_number(cell)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if not isinstance(cell, str):
        return str(getattr(cell, "value", cell))  # an error cell has its text in `value`
    text = " ".join(cell.split())
    # Numeric cells are written with a decimal point, so text such as "<0,5" must have one too.
    number = LIMIT_SIGN_PATTERN.sub("", text) if "," in text else ""
    if AMBIGUOUS_NUMBER_PATTERN.fullmatch(number):
        return f"{text} (ambiguous text)"
    if NUMBER_PATTERNS[","].fullmatch(number) and not NUMBER_PATTERNS["."].fullmatch(number):
        return text.replace(".", "").replace(",", ".")
    return text
