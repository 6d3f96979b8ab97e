"""The accuracy of the built-in scenarios that are not in the paper."""

import numpy as np
import pytest
from scipy.linalg import solve_sylvester

import dcm
from tests.support.runs import UNSIGNED, run_unsigned


def test_precise_is_ten_thousand_times_better_than_the_paper_signed_and_audited(tmp_path):
    # tests/znn compares the errors of all 857 rounds with their references.
    summary = dcm.run(dcm.load("precise", {"rounds": 100}), tmp_path / "run").summary
    assert summary["mae"] < min(1e-7, run_unsigned("paper", rounds=100).summary["mae"] / 10_000)
    audit = dcm.audit(tmp_path / "run", expect_head=summary["head"])
    assert (audit.finding, audit.complete, audit.rounds_on_ledger) == (None, True, 100)


def test_tdoa_follows_the_source():
    result = run_unsigned("tdoa", rounds=100)
    t = result.t + 0.035
    distance = np.linalg.norm(
        result.solution[:, :, 0] - np.c_[2 * np.cos(t / 2), 2 * np.sin(t / 2), 0 * t + 2], axis=1
    )
    assert distance[10:].max() < 1e-3
    assert result.summary["solution_mae"] == pytest.approx(distance[10:].mean())


def test_sylvester_agrees_with_scipy():
    result = run_unsigned("sylvester", rounds=100)
    s, c = np.sin(3.5), np.cos(3.5)
    C = [
        [4 * c + 2 * s * c, -5 * s - s * s + c * c + s * c],
        [4 * s + s * s - c * c, 5 * c + 2 * s * c + s * s],
    ]
    X = solve_sylvester([[3 + s, c], [-c, 3 + s]], [[1, s], [0, 2]], C)
    assert result.solution_error[-1] == pytest.approx(np.linalg.norm(result.solution[-1] - X))
    assert result.summary["solution_max_error"] < 2e-3


def generate_smooth_equation(seed):
    """Sinusoids of random size, speed and phase, with a diagonal that keeps P regular."""
    rng = np.random.default_rng(seed)
    rows, columns = int(rng.integers(2, 5)), int(rng.integers(1, 4))

    def generate_sinusoid(offset):
        return "{} + {}*sin({}*t + {})".format(offset, *rng.uniform((0.3, 0.5, 0), (1, 3, 2 * np.pi)))

    return {
        "P": [[generate_sinusoid((rows + 1) * (i == j)) for j in range(rows)] for i in range(rows)],
        "Q": [[generate_sinusoid(0) for _ in range(columns)] for _ in range(rows)],
    }


@pytest.mark.parametrize("seed", range(10))
def test_least_squares_beats_each_model_alone(seed):
    def compute_mae(*models):
        groups = [{"model": model, "workers": 1} for model in models]
        scenario = {
            "kind": "znn",
            "rounds": 150,
            "equation": generate_smooth_equation(seed),
            "groups": groups,
        }
        return dcm.run({**scenario, **UNSIGNED, "aggregation": {"weights": "least-squares"}}).summary["mae"]

    models = ("znn1", "znn2", "znn3", "znn4")
    assert compute_mae(*models) < min(map(compute_mae, models))
