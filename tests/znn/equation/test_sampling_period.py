import numpy as np
import pytest

from dcm.errors import InputError
from tests.znn.equation.fixtures import load_samples

pytestmark = pytest.mark.filterwarnings("error")


def load_times(times):
    return load_samples("t,P_1_1,Q_1_1\n" + "".join(f"{t},2,1\n" for t in times))


@pytest.mark.parametrize(
    ("times", "expected_period", "tolerance"),
    [
        ([f"{k / 3:.4f}" for k in range(500)], 1 / 3, 1e-6),
        ([f"{7.004 + k / 30:.2f}" for k in range(500)], 1 / 30, 1e-3),
        ([f"{k / 16:.3f}" for k in range(500)], 1 / 16, 1e-4),
        ([f"{995 + k / 30:g}" for k in range(500)], 1 / 30, 1e-3),
        ([f"{-2 + k * 0.035:.3f}" for k in range(500)], 0.035, 0),
        (np.cumsum([0.1] * 500), 0.1, 1e-13),
        ([1.7e9 + k * 0.001 for k in range(500)], 0.001, 0),
        ([f"2024-01-01T00:00:{k * 0.035:06.3f}" for k in range(500)], 0.035, 0),
        (["2024-02-28", "2024-02-29", "2024-03-01"], 86400, 0),
    ],
)
def test_period_is_estimated_from_offset_and_rounded_times(times, expected_period, tolerance):
    assert load_times(times).period == pytest.approx(expected_period, rel=tolerance, abs=0)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0], "one row"),
        ([0, 1, 3], "line 4.*gap"),
        ([0, 0.2, 0.3, 0.4], "line 3.*gap"),
        ([f"{k / 3:.4f}" for k in range(500) if k != 250], "line 252.*gap"),
        ([1.7e9 + k for k in range(500) if k != 498], "line 500.*gap"),
        ([0, 0.1, 0.2, 0.31, 0.4, 0.5], "line 5.*uneven"),
        ([k + 1e-5 * k * k for k in range(500)], "uneven"),
        ([0, 1, 1, 2], "line 4.*repeats the time on line 3"),
        ([3, 2, 1], "line 3.*ascending"),
        ([0, "soon", 2], "line 3, column t: 'soon' is not a number"),
        ([-1e308, 1e308], "too large"),
    ],
)
def test_invalid_times_error_names_the_line(times, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        load_times(times)
