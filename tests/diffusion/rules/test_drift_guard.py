import pytest
from stress_drift_guard import HARD_CASES, SMALL_ATTACK_CASES, STANDARD_CASES, measure_msd


def measure_gap_to_oracle(case):
    return measure_msd(case, "drift-guard", 4, seed=1) - measure_msd(case, "oracle", 4, seed=1)


@pytest.mark.parametrize("name", STANDARD_CASES)
def test_msd_is_within_1_db_of_the_oracle(name):
    assert measure_gap_to_oracle(STANDARD_CASES[name]) < 1


@pytest.mark.parametrize("name", SMALL_ATTACK_CASES)
def test_msd_is_within_2_db_under_small_colluding_biases(name):
    assert measure_gap_to_oracle(SMALL_ATTACK_CASES[name]) < 2


def test_echo_is_detected_on_a_sparse_graph():
    assert measure_gap_to_oracle(HARD_CASES["ring 24, stealth"]) < 1
