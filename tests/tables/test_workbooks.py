from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from dcm.errors import InputError
from dcm.tables import Table, project_table
from dcm.tables.decoding import FileOptions
from dcm.tables.measurements import read_censored_measurements
from tests.tables.fixtures import create_archive, create_ods, create_xlsx

TIMES = [datetime(2024, 5, 1, 23, 50), datetime(2024, 5, 2), datetime(2024, 5, 2, 0, 10)]
SHEET = {
    2: ["Survey; May"],
    4: ["time", "y", "owner"],
    5: [TIMES[0], "<0,5", "secret"],
    7: [TIMES[1], "#DIV/0!", "secret"],
    8: [TIMES[2], 1.234, "secret"],
}


def open_workbook(content, **options):
    return Table("book.xlsx.csv", content, ["y"], options=FileOptions(**options))


@pytest.mark.parametrize("sheet", [None, "may"])
def test_a_sheet_and_its_published_copy_have_the_same_values_and_row_numbers(sheet):
    table = open_workbook(create_xlsx({"Notes": {1: ["secret"]}, "Empty": {}, "May": SHEET}), sheet=sheet)
    content = project_table(table, ["time", "y"], keep_line_numbers=True, mark_as_copy=bool(sheet)).content
    assert b"secret" not in content
    for source in table, open_workbook(content, sheet=sheet):
        values, sides = read_censored_measurements(source, "y", None)
        np.testing.assert_array_equal(values, [0.5, np.nan, 1.234])
        assert (sides.tolist(), source.line_numbers.tolist()) == ([-1, 0, 0], [5, 7, 8])
        assert source.read_times("time").tolist() == [time.replace(tzinfo=UTC).timestamp() for time in TIMES]


def test_ods_numbers_are_exact():
    table = open_workbook(create_ods([["id", "y"], [44, 0.1 + 0.2], [73, 1e-30]]))
    assert (table.read_text("id"), table.read_numbers("y").tolist()) == (["44", "73"], [0.1 + 0.2, 1e-30])


INVALID_WORKBOOKS = {
    "2 of the sheets .* set data.sheet": (create_xlsx({"May": SHEET, "June": SHEET}), {}),
    "data.sheet: book.xlsx: unknown sheet 'Mai'": (create_xlsx({"May": SHEET}), {"sheet": "Mai"}),
    "data.sheet: .* is not a workbook": (b"x,y\n1,2\n", {"sheet": "May"}),
    "data.encoding does not apply": (create_xlsx({"May": SHEET}), {"encoding": "cp1252"}),
    "book.xlsx is empty": (create_xlsx({"May": {}}), {}),
    "line 3, column y: '1,250 .ambiguous": (create_xlsx({"May": {1: ["y"], 2: [0.5], 3: ["1,250"]}}), {}),
    "not a readable workbook": (create_xlsx({"May": SHEET})[:-30], {}),
    "ZIP archive of another kind": (create_archive({"rows.csv": "y\n1\n"}), {}),
    "content.xml: no element found": (create_archive({"content.xml": "<table:table>"}), {}),
    "spans 16,384,000,000 cells": (create_xlsx({"May": {1: ["y"], 10**6: [1, 2]}}, ["A", "XFD"]), {}),
    "spans 25,010,001 cells": (create_ods([["x", "y"], [1, 2]], 5000), {}),
}


@pytest.mark.parametrize("message", INVALID_WORKBOOKS)
def test_invalid_workbook_error_names_the_cause(message):
    content, options = INVALID_WORKBOOKS[message]
    with pytest.raises(InputError, match=message):
        open_workbook(content, **options).read_numbers("y")


def test_decompressed_size_is_limited(monkeypatch):
    monkeypatch.setattr("dcm.tables.workbook_size.MAX_WORKBOOK_BYTES", 100)
    with pytest.raises(InputError, match="after decompression"):
        open_workbook(create_xlsx({"May": SHEET}))


def test_an_xls_workbook_is_read_and_a_truncated_one_is_rejected():
    """The file was written with xlwt 1.3.0. Its second sheet has the header in row 2."""
    content = Path(__file__).with_name("readings.xls").read_bytes()
    table = Table("readings.xls", content, ["y"])
    assert (table.read_text("y"), table.line_numbers.tolist()) == (["1.2340", "<0.5"], [3, 4])
    assert table.read_times("time").tolist() == [1_706_794_200, 1_706_797_800]
    for size in range(100, len(content) // 2, 500):
        with pytest.raises(InputError, match="not a readable workbook"):
            Table("readings.xls", content[:size], ["y"])
