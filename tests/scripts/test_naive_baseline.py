from benchmarks.naive_baseline import time_naive_baseline


def test_its_contract_stores_what_it_is_sent():
    assert time_naive_baseline(round_count=2) > 0  # it reads the last result back, and raises if that differs
