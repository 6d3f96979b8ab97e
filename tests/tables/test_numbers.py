import numpy as np
import pytest

from dcm.errors import InputError
from tests.tables.fixtures import create_column_table


def test_floats_round_trip_bit_for_bit():
    values = np.random.default_rng(0).integers(0, 2**64, 30_000, np.uint64).view(np.float64)
    values = values[np.isfinite(values)]
    table = create_column_table(*map(repr, values.tolist()))
    assert table.read_numbers("x").tobytes() == values.tobytes()


def test_missing_values_require_allow_missing():
    table = create_column_table("1", "", "NA", "n/a", "NaN", "2,5")
    np.testing.assert_array_equal(table.read_numbers("x", allow_missing=True), [1, *[np.nan] * 4, 2.5])
    with pytest.raises(InputError, match=r"line 3.*missing"):
        table.read_numbers("x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "0.500"], [1.234, 0.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1 234,567"], [1234.567]),
        (["1'234.567"], [1234.567]),
        (["1,234e3"], [1234]),
    ],
)
def test_one_unambiguous_cell_determines_decimal_mark(cells, expected):
    assert create_column_table(*cells).read_numbers("x").tolist() == expected
