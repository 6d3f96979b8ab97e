import csv
import io
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dcm
from dcm.sweeps.cell import CellResult
from dcm.sweeps.csv_reader import CompleteRowReader
from dcm.sweeps.journal import JOURNAL_FILE, Journal
from dcm.sweeps.report_page import build_sweep_page
from tests.sweeps.fixtures import run_small_sweep


@settings(max_examples=30)
@given(st.lists(st.lists(st.text('1,"\né', max_size=4), min_size=2, max_size=3), max_size=4))
def test_every_prefix_of_a_table_gives_exactly_its_complete_rows(rows):
    text, row_ends = io.StringIO(), [0]
    for row in rows:
        csv.writer(text, lineterminator="\n").writerow(row)
        row_ends.append(len(text.getvalue().encode()))
    content = text.getvalue().encode()
    for length in range(len(content) + 1):
        reader = CompleteRowReader("table.csv", io.BytesIO(content[:length]))
        assert list(reader) == rows[: sum(end <= length for end in row_ends) - 1]
        assert reader.is_truncated == (length not in row_ends)


def test_no_prefix_of_a_journal_line_gives_another_value(tmp_path):
    result = CellResult({"mae": 1.25e-7}, warning="text")
    with closing(Journal(tmp_path, [1, 12])) as journal:
        journal.add_result(12, result)
    content = (tmp_path / JOURNAL_FILE).read_bytes()
    for length in range(len(content) - 1):
        (tmp_path / JOURNAL_FILE).write_bytes(content[:length])
        with closing(Journal(tmp_path, [1, 12])) as journal:
            journal.add_result(1, result)
        with closing(Journal(tmp_path, [1, 12])) as journal:
            assert journal.cell_results == {1: result}


@pytest.mark.usefixtures("no_report")
def test_a_torn_result_row_is_neither_reported_nor_compared(tmp_path):
    sweep = run_small_sweep(tmp_path / "out", jobs=1)
    results_file = sweep.path / "results.csv"
    results_file.write_bytes(results_file.read_bytes()[:-1])
    page = build_sweep_page(sweep.path)
    assert page.tiles["cells"] == "1"
    assert "last row of results.csv is incomplete" in page.banner.warnings[0]
    differences = dcm.reproduce(sweep.path).differences
    assert "last row is incomplete" in differences[0]
    assert differences[-1] == "results.csv, cell 2: only the replay has it"
