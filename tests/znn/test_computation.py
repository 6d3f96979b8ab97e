import numpy as np

from tests.support.runs import run_unsigned


def test_round_zero_has_equal_weights_and_late_group_has_none_until_scored():
    attack = {"kind": "crash", "nodes": [f"w2.{index}" for index in range(1, 6)], "stop": 3}
    weights = run_unsigned(rounds=6, attacks=[attack]).weights
    assert weights[0].tolist() == [1 / 3, 0, 1 / 3, 1 / 3]
    # Group 2 replies again in round 3, its results are awaited in round 4, and it has a score in round 5.
    assert (weights[:, 1] > 0).tolist() == [False] * 5 + [True]


def test_solution_is_unchanged_when_no_group_has_a_step():
    attack = {"kind": "non-finite", "nodes": ["w1.1"], "start": 3, "stop": 5}
    result = run_unsigned(rounds=7, groups=[{"model": "znn1", "workers": 1}], attacks=[attack])
    assert result.weights[:, 0].tolist() == [1, 1, 1, 0, 0, 1, 1]
    assert result.summary["rounds_without_a_step"] == 2
    assert np.array_equal(result.solution[4], result.solution[2])
