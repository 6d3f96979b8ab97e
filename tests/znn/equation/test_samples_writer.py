import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dcm.errors import InputError
from dcm.znn.equation import samples_csv
from tests.znn.equation.fixtures import compute_P, compute_Q, load_samples

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("period", [0.035, 1 / 3, np.pi * 1e-7])
def test_functions_and_arrays_round_trip_bit_for_bit(period):
    times = [index * period for index in range(301)]
    content = samples_csv(compute_P, compute_Q, period, 300)
    assert content == samples_csv([*map(compute_P, times)], np.array([*map(compute_Q, times)]), period, 300)
    equation = load_samples(content)
    assert (equation.period, equation.max_round_count, equation.has_exact_derivatives) == (period, 300, False)
    for index in 0, 255, 256, 300:
        P, Q = equation.get_linear_system(index)
        assert equation.get_sample(index).t == times[index]
        assert_array_equal(P, compute_P(times[index]))
        assert_array_equal(Q[:, 0], compute_Q(times[index]))


@pytest.mark.parametrize(
    ("P", "Q", "expected_last_row"),
    [
        ([[1, 2], [3, 4]], [5, 6], b"2.0,1.0,2.0,3.0,4.0,5.0,6.0"),
        ([[1], [2]], [[3, 4], [5, 6]], b"2.0,1.0,2.0,3.0,4.0,5.0,6.0"),
        ([1, 2, 3], [4, 5, 6], b"2.0,3.0,6.0"),
        (2, lambda t: t + 1, b"2.0,2.0,3.0"),
        ([[7]], None, b"2.0,7.0"),
    ],
)
def test_constants_and_scalars_are_written(P, Q, expected_last_row):
    assert samples_csv(P=P, Q=Q, period=1.0, rounds=2).splitlines()[-1] == expected_last_row


@pytest.mark.parametrize(
    ("P", "Q", "message"),
    [
        (np.ones((3, 2, 2)), compute_Q, "P has 3 samples: 5 rounds need 6"),
        (compute_P, [1, 2, 3], "P has 2 rows and Q has 3"),
        (compute_Q, compute_Q, "must be a matrix"),
        (lambda t: np.eye(2 + (t > 2)), compute_Q, r"P\(3\) has shape"),
        (compute_P, lambda t: ["a", 1], "array of numbers"),
        (compute_P, lambda t: [1, np.inf if t == 4 else 1], "at t = 4, Q row 2, column 1 is not finite"),
        (np.broadcast_to(1.0, (5000, 5000)), None, "exceed the limit"),
    ],
)
def test_invalid_matrix_error_names_the_cause(P, Q, message):
    with pytest.raises(InputError, match=message):
        samples_csv(P, Q, 1.0, 5)
