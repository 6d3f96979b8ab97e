import numpy as np
import pytest

from dcm.tables.missing_codes import find_likely_code

RANDOM = np.random.default_rng(3)
TEMPERATURES = RANDOM.normal(8, 6, 200).round(1)
CONCENTRATIONS = RANDOM.uniform(2, 700, 200).round()
RAIN = RANDOM.normal(-1, 3, 200).clip(0).round(1)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((TEMPERATURES, [code]) for code in (-9999, -999.9, -200, -99, -127, 99.9, 6999, 32767, -3276.8)),
        (TEMPERATURES, [np.float32(-999.9)]),
        (TEMPERATURES, [-999, -9999]),
        (TEMPERATURES, [-999, -999, -999, -5000]),
        (CONCENTRATIONS, [-200]),
        (CONCENTRATIONS, [999] * 3),
        (RAIN, [9999]),
        (RAIN.clip(max=9) / 4, [-1] * 3),
        ([np.nan] * 7, [-9999]),
    ],
)
def test_an_isolated_code_is_found(values, codes):
    assert find_likely_code(np.insert(values, 7, codes)) == 7


@pytest.mark.parametrize(
    "values",
    [
        [-1, 1] * 20,
        [-1, 0, 1] * 20,
        np.arange(-300, 1100),
        [*np.linspace(60, 99.5, 80), *[99.9] * 30],
        [*np.geomspace(1, 450, 50), 999],
        [*np.geomspace(1, 300, 50), 999, 40_000],
        [*TEMPERATURES, 123_456],
        [*TEMPERATURES, 10_000],
        [np.nan],
    ],
)
def test_measurements_are_not_codes(values):
    assert find_likely_code(np.array(values, np.float64)) is None


def test_heavy_tails_are_not_codes():
    random = np.random.default_rng(0)
    for _ in range(100):
        for values in (
            random.lognormal(3, 2, 300),
            10 * random.pareto(1, 300),
            9 * random.standard_cauchy(300),
        ):
            assert find_likely_code(values.round()) is None
