import numpy as np
import pytest

from dcm.regression.diagnostics import find_anomalies
from dcm.regression.observations import censor_readings

NODE_COUNT, NODE_ROWS = 5, 40


def generate_rows(seed, draw_noise=np.random.Generator.standard_normal, node_rows=NODE_ROWS):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 8, NODE_COUNT * node_rows)
    return x, x - 2 + 0.4 * draw_noise(random, len(x))


def list_anomalies(x, y, has_per_node_sigma=False):
    nodes = np.arange(len(y)) * NODE_COUNT // len(y)
    rows = censor_readings(np.c_[np.ones(len(y)), x], y, nodes, 0.0, np.inf)
    starts = np.searchsorted(nodes, np.arange(NODE_COUNT + 1))
    anomalies = find_anomalies(rows, starts, NODE_COUNT, has_per_node_sigma)
    return [(anomaly.code, anomaly.rows[0]) for anomaly in anomalies]


@pytest.mark.parametrize(
    "draw_noise",
    [
        np.random.Generator.standard_normal,
        lambda random, count: random.standard_t(3, count),
        lambda random, count: random.lognormal(0, 1, count),
        lambda random, count: random.normal(0, np.repeat([0.5, 0.7, 1, 1.4, 2], count // NODE_COUNT)),
    ],
    ids=["normal", "student", "lognormal", "unequal"],
)
def test_clean_and_heavy_tailed_rows_have_no_anomaly(draw_noise):
    for seed in range(12):
        assert list_anomalies(*generate_rows(seed, draw_noise, (8, 40, 300)[seed % 3])) == []


@pytest.mark.parametrize("value", [40, 1e4, 1e25])
@pytest.mark.parametrize("column", ["input", "reading"])
@pytest.mark.parametrize("node_rows", [8, 200])
def test_one_wild_cell_is_found(value, column, node_rows):
    x, y = generate_rows(0, node_rows=node_rows)
    (x if column == "input" else y)[17] = 2 * value
    assert list_anomalies(x, y) == [("outlier", 17)]


def test_outliers_do_not_mask_each_other_in_a_file_larger_than_the_sample():
    x, y = generate_rows(0, node_rows=6000)
    y[[5, 900, 29_999]] = 300, 1e6, 300
    assert list_anomalies(x, y) == [("outlier", 5), ("outlier", 900), ("outlier", 29_999)]


def test_a_gross_outlier_is_found_in_forty_rows():
    for seed in range(10):
        x, y = generate_rows(seed, node_rows=8)
        y[x.argmax()] += 30 * 0.4
        assert list_anomalies(x, y) == [("outlier", x.argmax())]


@pytest.mark.parametrize("column", ["input", "reading"])
def test_an_unlisted_code_is_found_however_frequent(column):
    x, y = generate_rows(0)
    (x if column == "input" else y)[::6] = 4321
    assert list_anomalies(x, y) == [("outlier", row) for row in range(0, len(x), 6)]


def test_a_repeated_distant_input_that_follows_the_model_is_no_outlier():
    x, y = generate_rows(0)
    y[::6], x[::6] = 498 + 0.4 * np.cos(x[::6] * 99), 500
    assert list_anomalies(x, y) == []


def test_distant_row_that_follows_the_model_is_no_outlier():
    x, y = generate_rows(0)
    x[17], y[17] = 5000, 4998
    assert list_anomalies(x, y) == []


def test_rare_level_with_a_large_effect_is_no_outlier():
    x, y = generate_rows(0)
    is_rare = np.isin(np.arange(len(x)), [3, 70])
    y[100] = 500
    assert list_anomalies(np.c_[x, is_rare], y + 100 * is_rare) == [("outlier", 100)]


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (lambda y: 0 * y + 85, ("stuck-node", 40)),
        (lambda y: 0 * y + 2.1, ("stuck-node", 40)),
        (lambda y: 0 * y, ("stuck-node", 40)),
        (lambda y: np.r_[y[:25], [85] * 15], ("stuck-node", 65)),
        (lambda y: 1.8 * y + 32, ("deviant-node", 40)),
        (lambda y: 10 * y, ("deviant-node", 40)),
        (lambda y: y[::-1], ("deviant-node", 40)),
    ],
    ids=["stuck", "plausible", "at-limit", "late", "unit", "gain", "unrelated"],
)
def test_faulty_node_is_found_beside_an_outlier(corrupt, expected):
    x, y = generate_rows(3)
    y[40:80], y[150] = corrupt(y[40:80]), 700
    assert list_anomalies(x, y) == [expected, ("outlier", 150)]


def test_two_deviant_nodes_are_found():
    x, y = generate_rows(0)
    y[:80] += 20
    assert list_anomalies(x, y) == [("deviant-node", 0), ("deviant-node", 40)]


def test_node_that_the_model_predicts_below_the_limit_is_not_stuck():
    x, y = generate_rows(0)
    x[:40], y[:40] = x[:40] - 10, 0
    assert list_anomalies(x, y) == []


def test_noisy_node_spoils_only_a_common_sigma():
    x, y = generate_rows(0, lambda random, count: random.normal(0, np.repeat([20, 1, 1, 1, 1], NODE_ROWS)))
    assert list_anomalies(x, y) == [("deviant-node", 0)]
    assert list_anomalies(x, y, has_per_node_sigma=True) == []
