import pytest

from dcm.errors import InputError
from tests.tables.fixtures import create_table

ROWS = "2024-01-01,a,1.5\n2024-01-02,b,2.5\n"


@pytest.mark.parametrize(
    "units", ["TS,,Deg C\n,,Avg\n", ",,%\n", "yyyy-mm-dd,name,[1/s]\n", "-,-,10^3/l\n", ",,m3/h\n", ",,-\n"]
)
def test_units_rows_are_skipped(units):
    table = create_table("time,site,y\n" + units + ROWS, expected_columns=["y"])
    assert table.read_numbers("y").tolist() == [1.5, 2.5]
    assert table.get_line_number(0) == 2 + units.count("\n")


@pytest.mark.parametrize("row", ["2023-12-31,c,off", ",c,ND", ",c,<LOD", ",c,8 mg/l", "site,time,y"])
def test_a_first_row_with_text_is_not_mistaken_for_units(row):
    with pytest.raises(InputError, match="line 2, column y"):
        create_table(f"time,site,y\n{row}\n{ROWS}", expected_columns=["y"]).read_numbers("y")


def test_format_1_keeps_the_row():
    assert len(create_table("time,site,y\nTS,,C\n" + ROWS, is_format_1=True)) == 3
