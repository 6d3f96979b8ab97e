"""Checks the size of an .xlsx or .ods workbook: calamine aborts the process if it cannot allocate a sheet."""

import io
import re
import zipfile
from typing import IO
from xml.parsers import expat

from dcm.errors import InputError
from dcm.tables.size_limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS

_CELL_REFERENCE_PATTERN = re.compile(rb"""\sr=["']([A-Za-z]{1,7})(\d{1,10})["']""")
_SCAN_BYTES = 2**22


def check_workbook_size(name: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not {"xl/workbook.xml", "content.xml"}.intersection(archive.namelist()):
            raise zipfile.BadZipFile("it is a ZIP archive of another kind")
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{name} exceeds the limit of {MAX_WORKBOOK_BYTES // 10**6} MB after decompression: "
                "save the sheet as CSV"
            )
        for member in archive.infolist():
            if not (member.filename == "content.xml" or "sheets/" in member.filename):
                continue
            count_cells = _count_ods_cells if member.filename == "content.xml" else _count_xlsx_cells
            with archive.open(member) as file:
                cell_count = count_cells(file)
            if cell_count > MAX_WORKBOOK_CELLS:
                raise InputError(
                    f"{name} spans {cell_count:,} cells, and the limit is {MAX_WORKBOOK_CELLS:,}: "
                    "delete the unused rows and columns, or save the sheet as CSV"
                )


def _count_xlsx_cells(file: IO[bytes]) -> int:
    """Return the area from A1 to the last row and column of one sheet."""
    row_count = column_count = 0
    chunk = b""
    while block := file.read(_SCAN_BYTES):
        chunk = chunk[-32:] + block
        if references := _CELL_REFERENCE_PATTERN.findall(chunk):
            columns, rows = map(set, zip(*references, strict=True))
            row_count = max(row_count, *map(int, rows))
            column_count = max(column_count, *map(_parse_column_letters, columns))
    return row_count * column_count


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * int(26**power) for power, letter in enumerate(reversed(letters.upper())))


def _count_ods_cells(file: IO[bytes]) -> int:
    """Return the sum over the sheets, which calamine loads together, of the area up to the last value."""
    closed_area = row = column = row_count = column_count = 0

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal closed_area, row, column, row_count, column_count
        if tag in ("table:table-cell", "table:covered-table-cell"):
            column += abs(int(attributes.get("table:number-columns-repeated", 1)))
            if any(key.startswith("office:") or key == "table:formula" for key in attributes):
                row_count, column_count = row, max(column_count, column)
        elif tag == "table:table-row":
            row, column = row + abs(int(attributes.get("table:number-rows-repeated", 1))), 0
        elif tag == "table:table":
            closed_area += row_count * column_count
            row = row_count = column_count = 0

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    try:
        parser.ParseFile(file)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise zipfile.BadZipFile(f"content.xml: {error}") from None
    return closed_area + row_count * column_count
