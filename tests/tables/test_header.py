from tests.tables.fixtures import create_table


def test_expected_column_identifies_header_below_title_of_equal_width():
    table = create_table("device,A7\nt,x\n0,5\n", expected_columns=["t"])
    assert table.read_numbers("x").tolist() == [5]


def test_expected_column_enables_space_separator():
    table = create_table("  t    x\n  0  1.5\n  1  2.5\n", expected_columns=["t"])
    assert table.read_numbers("x").tolist() == [1.5, 2.5]
