import re

import numpy as np
import pytest

from dcm.znn.equation import EquationSettings, build_equation, samples_csv

PERIOD = 0.05
ROUND_COUNT = 40


def create_equation(is_recorded, **settings):
    equation = build_equation(EquationSettings(**settings), PERIOD, {})
    if not is_recorded:
        return equation
    P, Q = map(np.array, zip(*map(equation.get_linear_system, range(ROUND_COUNT + 1)), strict=True))
    return record_equation(P, Q)


def record_equation(P, Q):
    content = samples_csv(P, Q, PERIOD, len(P) - 1)
    return build_equation(EquationSettings(samples="log.csv"), PERIOD, {"log.csv": content})


def find_first_fault(equation, round_count=ROUND_COUNT):
    return next(filter(None, map(equation.find_fault, range(round_count + 1))), None)


def parse_singular_time(fault):
    return float(re.search(r"(?:singular|pole) at t = ([\d.]+)", fault)[1])


def create_diagonal(first, second):
    return [[first, 0], [0, second]]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(
    ("settings", "expected_time", "expected_text"),
    [
        ({"P": create_diagonal("0.73-t", "sin(0.73-t)"), "Q": [1, 2]}, 0.73, "P is singular"),
        ({"P": create_diagonal("t-0.02", "t-0.02"), "Q": [1, 2]}, 0.02, "P is singular"),
        ({"P": create_diagonal("t-1.98", "t-1.98"), "Q": [1, 2]}, 1.98, "P is singular"),
        ({"P": [[1, 2], [2, 4], ["t", 1.46]], "Q": [1, 2, 3]}, 0.73, "P is singular"),
        ({"P": [["cos(t)", "3*cos(t)"]], "Q": 1}, np.pi / 2, "P is singular"),
        ({"P": "t^2 - 1.46*t + 0.5329", "Q": 1}, 0.73, "P is singular"),
        ({"P": "1e-20*(1 + cos(2*t))", "Q": 1}, np.pi / 2, "P is singular"),
        ({"P": "abs(t-0.73)", "Q": 1}, 0.73, "P is singular"),
        ({"form": "inverse", "P": create_diagonal("(t-0.73)^2", 1e-5)}, 0.73, "P is singular"),
        ({"form": "sylvester", "A": [["t", 2], [-2, "t"]], "B": [[-0.73, 2], [-2, -0.73]],
          "C": [[1, 2], [3, 4]]}, 0.73, "is singular"),
        ({"P": create_diagonal("t-0.73", "1/(t-0.73)"), "Q": [1, 2]}, 0.73, "P row 2, column 2 has a pole"),
        ({"P": "2 + (t-0.73)^-2", "Q": 1}, 0.73, "P row 1, column 1 has a pole"),
        ({"P": 2, "Q": "tan(t)"}, np.pi / 2, "Q row 1, column 1 has a pole"),
        ({"P": 2, "Q": "3 + 0.01/(0.73-t)"}, 0.73, "Q row 1, column 1 has a pole"),
        ({"P": 2, "Q": "log(abs(t-0.73))"}, 0.73, "Q row 1, column 1 has a pole"),
    ],
)  # fmt: skip
def test_singularity_between_samples_is_located(settings, expected_time, expected_text, is_recorded):
    fault = find_first_fault(create_equation(is_recorded, **settings))
    assert expected_text in fault
    assert parse_singular_time(fault) == pytest.approx(expected_time, abs=1e-3)


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(
    ("P", "Q"),
    [
        ("(t-0.73)^2 + 0.001", 1),
        ("1.01 + sin(50*t)", 1),
        ("51 + 50*sign(t-0.73)", 1),
        ("t + 0.01", "1/(t+0.01)"),
        ("2.01 - t", "1/(2.01-t)"),
        ([["cos(62*t)", "sin(62*t)"], ["-sin(62*t)", "cos(62*t)"]], [1, 2]),
        ([["cos(200*t)"], ["sin(200*t)"]], [1, 2]),
        (2, "sin(t-0.73)/(t-0.73)"),
        (2, "(1-cos(t-0.73))/(t-0.73)^2"),
        (2, "atan(1/(t-0.73))"),
        (2, "1/((t-0.73)^2 + 0.001)"),
    ],
)
def test_near_and_removable_singularities_are_not_faults(P, Q, is_recorded):
    assert find_first_fault(create_equation(is_recorded, P=P, Q=Q)) is None


@pytest.mark.parametrize("entry", ["tanh(900*(t-0.03))", "sin(150*t + 1)", "max(0, abs(t-0.02) - 0.001)"])
def test_expressions_reveal_a_rank_loss_that_the_samples_do_not_resolve(entry):
    fault = find_first_fault(create_equation(False, P=create_diagonal(entry, entry), Q=[1, 2]))
    assert fault.startswith("between t = 0 and t = 0.05, P is singular at")


@pytest.mark.parametrize("seed", range(24))
def test_constructed_rank_loss_is_found_and_its_regularization_is_not(seed):
    """P = U diag(σ) Vᵀ with orthonormal U and V, so the zero of σ₁ is the oracle."""
    rng = np.random.default_rng(seed)
    shape, root, is_recorded = rng.integers(1, 5, 2), rng.uniform(0.1, 1.9), seed % 2
    rank, scale = min(shape), 10.0 ** rng.integers(-8, 9)
    U, V = (np.linalg.qr(rng.normal(size=(size, rank))).Q for size in shape)
    other_values = [f"(2 + sin({rng.uniform(1, 3)}*t))" for _ in range(rank - 1)]

    def find_fault(first_value):
        values = [first_value, *other_values]
        P = [
            [
                " + ".join(
                    f"{scale * u * v}*{value}" for u, v, value in zip(row, column, values, strict=True)
                )
                for column in V
            ]
            for row in U
        ]
        return find_first_fault(create_equation(is_recorded, P=P, Q=[1] * shape[0]))

    assert parse_singular_time(find_fault(f"(t-{root})^{rng.integers(1, 3)}")) == pytest.approx(
        root, abs=2e-3
    )
    assert find_fault(f"((t-{root})^2 + 0.002)") is None


def test_noise_outliers_and_quantization_are_not_poles():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=301)
    Q = np.stack(
        [noise, noise.cumsum(), rng.standard_cauchy(301), np.round(3 * np.sin(np.arange(301) / 9))], 1
    )
    assert find_first_fault(record_equation(rng.lognormal(size=(301, 4, 1)), Q[:, :, None]), 300) is None


def test_recorded_rank_loss_at_a_block_boundary_is_found():
    for root in 3.17, 3.22:
        P = (PERIOD * np.arange(101) - root)[:, None, None] * np.ones((2, 1))
        fault = find_first_fault(record_equation(P, np.ones_like(P)), 100)
        assert parse_singular_time(fault) == pytest.approx(root, abs=1e-3)
