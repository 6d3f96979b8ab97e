import numpy as np
import pytest

from dcm.errors import InputError
from dcm.tables.inputs import read_input
from tests.tables.fixtures import create_column_table


def test_text_is_read_as_sorted_levels():
    table = create_column_table("low", "None", "NA", "High", "-99", "?", "low")
    values, levels = read_input(table, "x", [-99.0, "?"])
    assert levels == ["High", "low", "None"]
    np.testing.assert_array_equal(values, [1, 2, np.nan, 0, np.nan, np.nan, 1])


def test_numbers_after_many_missing_values_stay_numbers():
    values, levels = read_input(create_column_table(*["None"] * 150, "2,5"), "x", None)
    assert (levels, np.nansum(values)) == (None, 2.5)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "3O"], "line 4, .* is not a number"),
        (["45%", "50%", "7.5%"], "line 2, .* remove the unit"),
        (["12.5 °C", "3 °C"], "remove the unit"),
        (["$5", "$6"], "remove the unit"),
        (["clay", "sand", "Clay"], "line 4, .* is spelt 'clay' above"),
        (["clay", "sand", "sand."], "line 4, .* is spelt 'sand' above"),
        (["clay", "clay"], "only category"),
        ([f"well{index}" for index in range(201)], "line 202, .* limit of 200 categories"),
    ],
)
def test_text_that_is_no_category_is_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        read_input(create_column_table(*cells), "x", None)
