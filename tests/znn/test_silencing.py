import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcm.znn.silencing import MarkHistory
from tests.support.runs import get_silencing_rounds, run_unsigned


@given(st.lists(st.booleans(), max_size=60))
def test_threshold_is_more_than_half_of_last_twenty_results_with_at_least_ten(marks):
    history = MarkHistory()
    for result_count, is_marked in enumerate(marks, 1):
        history, window = history.add_result(is_marked), marks[:result_count][-20:]
        assert history.is_over_threshold(None) == (len(window) >= 10 and sum(window) > len(window) / 2)


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    [
        ({"screen": "verify"}, {"w1.1": 76}),
        ({"screen": "verify", "max_marks": 3}, {"w1.1": 8}),
        ({"screen": "cluster"}, {}),
    ],
)
def test_max_marks_silences_an_intermittent_attacker_only_under_verify(aggregation, expected):
    attack = {"kind": "on-off", "nodes": ["w1.1"], "on": 1, "off": 3}
    groups = [{"model": "znn1", "workers": 3}]
    result = run_unsigned(rounds=80, groups=groups, attacks=[attack], aggregation=aggregation)
    assert get_silencing_rounds(result) == expected
