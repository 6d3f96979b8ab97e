import numpy as np
import pytest

from dcm.errors import InputError
from dcm.tables.censoring_flags import merge_flags, reject_undeclared_censoring
from tests.tables.fixtures import create_table

READINGS = np.array([3, 1, 4, 1, 5, 1, 6, 1.0])
IS_NON_DETECT = READINGS == 1


def create_flag_table(column, cells):
    rows = [f"{reading};{cells[row % len(cells)]}" for row, reading in enumerate(READINGS)]
    return create_table("\n".join([f"y;{column}", *rows]), expected_columns=["y"])


FLAG_COLUMNS = [
    ("c", ["", "<"]),
    ("c", ["", "BDL"]),
    ("YCen", ["False", "True"]),
    ("BelowLOQ", ["N", "Y"]),
    ("Qualifier", ["J", "U"]),
    ("censoring", ["none", "left"]),
    ("Detected", ["yes", "no"]),
    ("flag", ["0", "1"]),
]


@pytest.mark.parametrize(("column", "cells"), FLAG_COLUMNS)
def test_flag_conventions_agree(column, cells):
    sides = merge_flags(create_flag_table(column, cells), column, READINGS, np.zeros(8, np.int8))
    assert sides.tolist() == [0, -1] * 4


@pytest.mark.parametrize(
    ("column", "cells"),
    [*FLAG_COLUMNS, ("remark", ["rerun", "ND"]), ("censored", ["", "*"]), ("LOD", ["1"]), ("RL", ["1"])],
)
def test_an_undeclared_censoring_column_is_rejected_only_if_it_changes_a_row(column, cells):
    table, key = create_flag_table(column, cells), "lower" if len(cells) == 1 else "censored"
    with pytest.raises(InputError, match=f'line 3, .* set data.{key} = "{column}"'):
        reject_undeclared_censoring(table, READINGS, np.zeros(8, np.bool_), [column])
    reject_undeclared_censoring(table, READINGS, IS_NON_DETECT, [column])


def test_an_undeclared_flag_beside_an_empty_reading_is_rejected():
    table, readings = create_flag_table("c", ["", "ND"]), np.where(IS_NON_DETECT, np.nan, READINGS)
    with pytest.raises(InputError, match="line 3, column c"):
        reject_undeclared_censoring(table, readings, np.zeros(8, np.bool_), ["c"])


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("state", ["SD", "ND"]),
        ("area", ["R", "U"]),
        ("unit", ["U"]),
        ("hand", ["right", "left"]),
        ("flag", ["1", "0"]),
        ("northcen", ["1", "0"]),
        ("yearcen", ["1", "0"]),
        ("boy2nd", ["1", "0"]),
        ("Nd", ["2.5", "1"]),
        ("RL", ["120"]),
    ],
)
def test_other_columns_are_not_flags(column, cells):
    table = create_flag_table(column, cells)
    assert reject_undeclared_censoring(table, READINGS, np.zeros(8, np.bool_), [column]) is None
