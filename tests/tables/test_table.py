import csv
import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcm.errors import InputError
from dcm.tables import Table
from tests.tables.fixtures import create_table

COMMA_CSV = "site,rain,load\nSt Malo,0.5,1200\nÎle,1.234,-7\nBrest,12.25,13000\n"
SEMICOLON_CSV = COMMA_CSV.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        COMMA_CSV,
        SEMICOLON_CSV,
        COMMA_CSV.replace(",", "\t"),
        SEMICOLON_CSV.replace(";", "\t"),
        "\ufeff" + COMMA_CSV.replace("\n", "\r\n"),
        COMMA_CSV.replace("\n", "\r"),
        COMMA_CSV.upper()[:14] + COMMA_CSV[14:],
        COMMA_CSV.replace(",", " ,  "),
        COMMA_CSV.replace(" ", "\xa0"),
        COMMA_CSV.replace("\n", ",,\n\n,,,,\n"),
        "Rain, by site\nExported:,2024-01-02\n\n" + COMMA_CSV,
        "sep=;\nRain;;\n" + SEMICOLON_CSV,
        "# " + COMMA_CSV + "# the end\n",
        SEMICOLON_CSV.replace("1200", "1.200").replace("13000", "13.000"),
        COMMA_CSV.replace("1200", '"1,200"').replace("13000", "13 000").replace("-", "−"),
        "".join('"' + line.replace(";", '","') + '"\n' for line in SEMICOLON_CSV.splitlines()),
        "".join(f"{index or ''},{line}\n" for index, line in enumerate(COMMA_CSV.splitlines())),
    ],
)
def test_csv_dialects_give_the_same_values(text):
    table = create_table(text)
    assert [name.lower() for name in table.columns] == ["site", "rain", "load"]
    assert table.read_text("Site") == ["St Malo", "Île", "Brest"]
    assert table.read_numbers("rain").tolist() == [0.5, 1.234, 12.25]
    assert table.read_numbers("LOAD").tolist() == [1200, -7, 13000]


def test_line_numbers_count_titles_empty_rows_and_quoted_newlines():
    table = create_table('Title\n\nnote,x\n"two\nlines",1\n\nb,2\nc,oops\n')
    assert [table.get_line_number(row) for row in range(len(table))] == [4, 7, 8]
    with pytest.raises(InputError, match=r"f\.csv, line 8, column x: 'oops' is not a number"):
        table.read_numbers("x")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,x\n", "no rows of values"),
        (b"1,2\n3,4\n", "line 1.*column names"),
        (b"a,y\n1,2\n", "unknown column 'x'"),
        (b"x,X\n1,2\n", "columns 1 and 2 are both"),
        (b"a,x\n1,2\n1,2,5\n1,2\n", "line 3: the header has 2 cells and this row 3"),
        (b"a,x,b\n1,2,3\n1,3\n1,2,3\n", "line 3: the header has 3 cells and this row 2"),
        (b"x\n1,5\n2,5\n", "line 2"),
        (b'x,a\n1,"open\n2,b\n', "line 2.*quotes"),
        (b"a;x\nb;1.234\n", "line 2.*ambiguous"),
        (b'a,x\nb,7\nb,"1,234"\n', "line 3.*ambiguous"),
        (b"a;x\nb;1.5\nb;2,5\n", "line 3.*not a number"),
        (b"a,x\nb,1_000\n", "not a number"),
        (b"a,x\nb,1\nc,2\nTotal,3\n", "line 4: 'Total' is a summary row"),
        (b"a,x\nb,1\n# c,500\nd,2\n", "line 3: this may be a comment or a row"),
        (b"a,x\nb,1\nc,2\nStd dev,0.7\n", "line 4: 'Std dev' is a summary row"),
        (b"a,x\nb,inf\n", "not a number"),
        (b"a,x\nb,1e999\n", "too large"),
        ("a,x\né,1\n".encode("cp1252"), "line 2.*UTF-8"),
        ("a,x\nb,1\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_invalid_file_error_names_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        Table("f.csv", content).read_numbers("x", allow_missing=True)


@pytest.mark.parametrize("limit", ["decoding.MAX_BYTES", "table.MAX_CELLS"])
def test_file_over_size_limit_is_rejected(monkeypatch, limit):
    monkeypatch.setattr(f"dcm.tables.{limit}", 8)
    with pytest.raises(InputError, match=r"exceeds the limit.*use a subset"):
        create_table(COMMA_CSV)


TOKENS = [*',;\t"\n\r .:-/#e0159٣', "x", "NA", "1.234", "2024-01-02", "0001-01-01", "T", "12:30", "Z", "PM"]
RANDOM_CELLS = st.lists(st.sampled_from(TOKENS), max_size=8).map("".join)
NON_COMMENT_CELLS = RANDOM_CELLS.filter(lambda cell: not cell.strip().startswith("# "))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.binary(max_size=30) | st.lists(RANDOM_CELLS).map(lambda cells: "\n1;".join(["a;x", *cells]).encode())
)
def test_arbitrary_bytes_give_one_finite_value_per_row_or_input_error(content):
    for read_column in Table.read_numbers, Table.read_times:
        with suppress(InputError):
            table = Table("f.csv", content)
            assert np.isfinite(read_column(table, "x")).sum() == len(table)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(NON_COMMENT_CELLS, st.floats(allow_nan=False, allow_infinity=False)), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_csv_module_output_round_trips(rows, separator, decimal_mark):
    file = io.StringIO()
    formatted_rows = [(note, f"{value:.16e}".replace(".", decimal_mark)) for note, value in rows]
    csv.writer(file, delimiter=separator).writerows([("note", "x"), *formatted_rows])
    table = create_table(file.getvalue(), expected_columns=["note"])
    assert table.read_text("note") == [note.strip() for note, _ in rows]
    assert table.read_numbers("x").tolist() == [value for _, value in rows]
