import csv
import io

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dcm.errors import InputError
from dcm.tables import Table, project_table
from tests.tables.fixtures import create_table

MARKER = "UNREAD"
NAMES = ["a", "b c", "# of rooms", "7", "d;e", "f,g", 'h"', "é|è", "two\nlines", "\ufeffi", "date"]
CELL_POOLS = [
    ["1.234", "12.500", "", "7"],
    ["1,234", "12,500", "NA", "7"],
    ["0,5", "1.234,5", "1,234", "-"],
    ["0.5", "1,234.5", "1.234", "1e3", "1\xa0234.5"],
    ["", "", "", "3"],
    ["13/02/2024", "01/02/2024 1:30 PM", "14/02/2024 08:00"],
    ["February 13, 2024", "March 1, 2024"],
    ["Total", "# 3", "Brest", 'say "a"', "x\ry", "x\ny", "a;b", "a,b", "a\tb", "a|b", " padded ", ""],
]


@st.composite
def generate_files(draw):
    """Return the content of a file, and the columns to keep."""
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    kept_names = draw(st.lists(st.sampled_from(names), min_size=1, unique=True))
    pools = [draw(st.sampled_from(CELL_POOLS)) for _ in names]
    if draw(st.booleans()):
        names, pools = [MARKER, *names], [[MARKER], *pools]
    separator, newline = draw(st.sampled_from(",;\t| ")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    text.write(draw(st.sampled_from(["", "", "\ufeff", newline, MARKER + newline])))
    writer.writerow(names)
    for row in draw(st.lists(st.tuples(*map(st.sampled_from, pools)), min_size=1, max_size=5)):
        writer.writerow(row)
        skipped_lines = ["", "", "", newline, separator * 2 + newline, f"# {MARKER}{newline}"]
        text.write(draw(st.sampled_from(skipped_lines)))
    return text.getvalue().encode(), kept_names


def read_column(table, name):
    """Return the result of the first reader that accepts the column."""
    try:
        return table.read_numbers(name, allow_missing=True).tobytes()
    except InputError:
        pass
    try:
        return table.read_times(name).tobytes()
    except InputError:
        return [cell or "NA" for cell in table.read_text(name)]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(generate_files())
def test_a_projection_reads_the_same_holds_nothing_else_and_is_idempotent(file):
    content, names = file
    try:
        table = Table("f.csv", content, names[:1])
        texts = {name: table.read_text(name) for name in names}
    except InputError:
        assume(False)
    assume(not any(MARKER in cell for cells in texts.values() for cell in cells))
    expected = {name: read_column(table, name) for name in names}
    projection = project_table(table, names)
    reduced = Table("f.csv", projection.content, names[:1])

    assert MARKER.encode() not in projection.content
    assert reduced.columns == projection.columns == [name for name in table.columns if name in names]
    assert len(reduced) == len(table)
    for name in names:
        assert [cell or "NA" for cell in reduced.read_text(name)] == [cell or "NA" for cell in texts[name]]
        if isinstance(expected[name], bytes):
            assert read_column(reduced, name) == expected[name]
    assert project_table(reduced, names) == projection
    numbered = Table("f.csv", project_table(table, names, keep_line_numbers=True).content, names[:1])
    assert numbered.line_numbers.tolist() == table.line_numbers.tolist()
    assert numbered.cells.tolist() == reduced.cells.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,x,y\nA,1.250,2\nB,,\n", "x,y\n1.250,2\nNA,NA\n"),
        ("Survey\r\ny;note;x\r\n0,5;a;1,250\r\n# checked\r\n", "y;x\n0,5;1,250\n"),
        (",x,y\n0,1,2\n", "x,y\n1,2\n"),
        ("x;y;z\n1.250;2;0,5\n", "# dcm: separator ';' decimal ','\nx;y\n1.250;2\n"),
        ("z,x,y\n1,1,\n1,2,\n1,2,\n1,3,4\n", "x,y\n1,\n2,\n2,\n3,4\n"),
    ],
)
def test_the_text_of_a_projection(text, expected):
    table = create_table(text, expected_columns=["y"])
    for name in "xy":
        table.read_numbers(name, allow_missing=True)
    assert project_table(table, ["X", "y"]).content.decode() == expected


def test_a_file_that_is_read_whole_is_unchanged():
    text = '\ufeff\r\n"x" ; y;;\r\n\r\n 1,5;2;;\r\n;;\r\n'
    assert project_table(create_table(text), ["x", "y"]) == (text.encode(), ["x", "y"])


def test_selected_rows_keep_the_notation_that_omitted_rows_determined():
    table = create_table("id;x;y\nA;1.250;1.250\nB;0,5;0.5\nC;2;3\n")
    values = {name: table.read_numbers(name)[[2, 0]] + 0.125 for name in "xy"}
    reduced = Table("f.csv", project_table(table, ["id", "x", "y"], [2, 0], values).content)
    assert reduced.read_text("id") == ["A", "C"]
    np.testing.assert_array_equal(reduced.read_numbers("x"), [1250.125, 2.125])
    np.testing.assert_array_equal(reduced.read_numbers("y"), [1.375, 3.125])
