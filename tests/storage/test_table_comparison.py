import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcm.storage.table_comparison import ABSENT, compare_cells, compare_json

JSON_VALUES = st.recursive(
    st.sampled_from([None, "a", "b", 2, 3, 0.5, 0.25]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)


@given(JSON_VALUES, JSON_VALUES)
def test_every_leaf_is_identical_exactly_if_the_values_are_equal(stored, expected):
    assert all(value.is_identical for value in compare_json(stored, expected)) == (stored == expected)
    assert all(value.is_identical for value in compare_json(stored, stored))


@pytest.mark.parametrize(("stored", "expected"), [(1, 1.0), (True, 1), (100, 101), ("1.0", 1.0), (None, 0.0)])
def test_no_tolerance_covers_a_json_value_that_is_not_a_float(stored, expected):
    (value,) = compare_json(stored, expected)
    assert not value.is_within(math.inf)


def test_a_difference_has_the_path_of_its_leaf():
    values = compare_json({"a": [1.0, 2.5], "b": None}, {"a": [1.0, 2.0]})
    differences = [(value.path, value.expected) for value in values if not value.is_identical]
    assert differences == [(("a", "2"), 2.0), (("b",), ABSENT)]


@pytest.mark.parametrize(
    ("stored", "expected", "absolute", "scaled"),
    [
        ("0.5", "0.25", 0.25, 0.25),
        ("8", "10", 2, 0.2),
        ("0.10", "0.1", 0, 0),
        ("nan", "1", math.inf, math.inf),
        ("inf", "1", math.inf, math.inf),
        ("", "0", math.inf, math.inf),
    ],
)
def test_the_difference_of_two_cells(stored, expected, absolute, scaled):
    (cell,) = compare_cells(["x"], [stored], [expected])
    assert (cell.is_identical, cell.absolute_difference, cell.scaled_difference) == (False, absolute, scaled)
