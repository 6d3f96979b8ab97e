import json
from pathlib import Path

import numpy as np
import pytest
from rounding_checks.random_equations import KINDS, create_equation_table
from rounding_checks.simulated_machines import simulate_machines

import dcm
from tests.support.runs import run_signed, run_unsigned

ONE_WORKER = [{"model": "znn1", "workers": 1}]


def run_with_crashed_worker(run=run_unsigned, out=None, **schedule):
    attacks = [{"kind": "crash", "nodes": ["w1.1"], **schedule}]
    return run(out=out, rounds=16, groups=ONE_WORKER, attacks=attacks)


def get_warnings(result):
    return result.warnings


@pytest.mark.parametrize(
    ("schedule", "expected_text"),
    [({}, "in any round"), ({"start": 11}, "in round 11 or later"), ({"stop": 9}, "in 10 of 16")],
)
def test_run_without_steps_stops_and_audits_as_incomplete(schedule, expected_text, tmp_path):
    with pytest.raises(dcm.Stopped, match=f"no group had a step {expected_text}") as raised:
        run_with_crashed_worker(run_signed, tmp_path / "run", **schedule)
    assert not isinstance(raised.value, dcm.InputError)
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete) == (True, False)


@pytest.mark.parametrize("schedule", [{"start": 5, "stop": 6}, {"start": 14}])
def test_brief_lack_of_steps_is_a_warning(schedule):
    (warning,) = get_warnings(run_with_crashed_worker(**schedule))
    assert warning.startswith("no group had a step in 2 of 16 rounds")


def test_error_above_that_of_zero_is_flagged_and_audited(tmp_path):
    result = run_signed(
        out=tmp_path / "run", rounds=20, equation={"P": 3, "Q": "cos(80*t)"}, groups=ONE_WORKER
    )
    assert result.summary["mae"] > abs(np.cos(80 * 0.035 * np.arange(3, 21))).mean()
    (warning,) = get_warnings(result)
    assert "no less than that of X = 0" in warning
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["not_tracking"], summary["warning"]) == (True, warning)
    assert dcm.audit(tmp_path / "run").complete

    del summary["not_tracking"]
    (tmp_path / "run/summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    assert dcm.audit(tmp_path / "run").finding.detail == "not_tracking is missing"


@pytest.mark.parametrize(
    ("equation", "parameters", "is_flagged"),
    [
        ({"P": 3, "Q": "1e-20*cos(80*t)"}, {}, True),
        ({"P": 3, "Q": "cos(t)"}, {"model": "znn3", "gain": 0}, True),
        ({"P": 3, "Q": "cos(80*t)", "initial": 1e9}, {}, True),
        ({"P": 3, "Q": "cos(t + 80*max(0, t-1.7))"}, {}, True),
        ({"P": 3, "Q": "cos(t)", "initial": 1e9}, {"gain": 0.5}, False),
        ({"P": 3, "Q": "t-2.1"}, {"model": "znn3"}, False),
        ({"P": 3, "Q": "exp(-20*t)"}, {}, False),
        ({"P": 3, "Q": 0}, {}, False),
        ({"P": "3+t", "Q": 0, "initial": 2}, {"gain": 0.2}, False),
        ({"P": 3, "Q": 0, "initial": 2}, {"gain": 0}, True),
        # Most of these tall Q is outside the range of P, where no X can reduce the residual.
        ({"P": [[1], [1]], "Q": ["50+cos(80*t)", "cos(80*t)-50"]}, {}, True),
        ({"P": [[1], [1]], "Q": ["50+cos(t)", "cos(t)-50"]}, {}, False),
        ({"P": [["cos(t)"], ["sin(t)"]], "Q": ["-sin(t)", "cos(t)"]}, {}, False),
    ],
)
def test_comparison_with_zero(equation, parameters, is_flagged):
    result = run_unsigned(rounds=60, equation=equation, groups=[ONE_WORKER[0] | parameters])
    assert ("not_tracking" in result.summary, bool(get_warnings(result))) == (is_flagged, is_flagged)


@pytest.mark.parametrize("has_truth", [False, True])
def test_distant_solution_with_a_small_residual_is_flagged(has_truth):
    # The singular values are 1 and 0.04, and the second entry of X oscillates too fast for the period.
    equation = {"P": [[1, 0], [0, 0.04]], "Q": [1, "0.04*3*cos(80*t)"]}
    equation |= {"truth": [1, "3*cos(80*t)"]} if has_truth else {}
    result = run_unsigned(rounds=200, equation=equation, groups=ONE_WORKER)
    expected = np.transpose([np.ones(200), 3 * np.cos(80 * (result.t + 0.035))])
    distances = np.linalg.norm(result.solution[:, :, 0] - expected, axis=1)
    assert distances.mean() > np.linalg.norm(expected, axis=1).mean()
    assert result.summary["mae"] < 0.5
    assert result.summary["not_tracking"]


def create_tall_equation(row_difference, residual):
    """The least-squares solution is (cos t, sin t) for every `residual`."""
    return {
        "P": [["c", "s"], ["c", "s"], ["c-d*s", "s+d*c"]],
        "Q": [1 + residual, 1 - residual, 1],
        "define": {"c": "cos(t)", "s": "sin(t)", "d": row_difference},
    }


@pytest.mark.parametrize(
    ("row_difference", "residual", "is_flagged"), [(2e-8, 3, True), (2e-8, 1e-6, False), (1e-4, 3, False)]
)
def test_rounding_bound_warns_and_audits_on_other_machines(row_difference, residual, is_flagged, tmp_path):
    equation = create_tall_equation(row_difference, residual)
    with simulate_machines(np.random.default_rng(1)):
        result = run_signed(out=tmp_path / "run", rounds=8, equation=equation, groups=ONE_WORKER)
        assert dcm.audit(tmp_path / "run", threads=1).sound
    assert any("solution is unreliable" in warning for warning in get_warnings(result)) == is_flagged

    summary = json.loads((tmp_path / "run/summary.json").read_text())
    summary["rounding_bound"] = 0.0 if is_flagged else 0.02
    (tmp_path / "run/summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    assert dcm.audit(tmp_path / "run").finding.detail.startswith("rounding_bound is")


@pytest.mark.parametrize("kind", KINDS)
def test_well_posed_equation_at_condition_1e8_has_a_small_rounding_bound(kind):
    equation = create_equation_table(kind, 1e8, np.random.default_rng(5), residual=1e-8)
    result = run_unsigned(rounds=12, equation=equation, groups=ONE_WORKER)
    assert result.summary["rounding_bound"] < 1e-3


def test_format_1_keeps_its_stopping_rules():
    """This run passes a rank loss, diverges, and ends with rounds that have no step."""
    audit = dcm.audit(Path(__file__).parents[1] / "runs/formats/1/diverged")
    assert (audit.sound, audit.complete, audit.rounds) == (True, True, 12)
