from pathlib import Path

import numpy as np
import pytest

import dcm
from tests.support.runs import run_unsigned


@pytest.mark.parametrize(
    ("key", "rule", "message"),
    [
        (
            "groups.1.activation",
            "activation\ndef mine(error, power=3): ...",
            r"mine.py, line 4.*must be keyword-only",
        ),
        ("groups.1.activation", "activation\ndef linear(error): ...", "exists already"),
        ("groups.1.activation", "activation\ndef mine(error) ...", "mine.py: SyntaxError.*line 5"),
        ("groups.1.activation", "activation\ndef mine(error): ...", "must return a matrix"),
        ("groups.1.activation", "activation\ndef mine(error): return error * np.nan", "without NaN"),
        ("groups.1.activation", "activation\ndef mine(error, *, gain=3): ...", "both have 'gain'"),
        ("groups.1.activation", "activation\ndef mine(error, *, k: np.ndarray = 1): ...", "TOML values"),
        ("groups.1.model", "model\ndef mine(now): return now.P, now.E[0]", "must return A and b"),
        ("aggregation.screen", "screen\ndef mine(steps): ...", r"must take \(steps, case\)"),
        (
            "aggregation.screen",
            "screen\ndef mine(steps, case): return steps > 0",
            "must return dcm.Screening",
        ),
        (
            "aggregation.screen",
            "screen\ndef mine(s, c): return dcm.Screening([True] * 2)",
            "one boolean per step",
        ),
        ("aggregation.weights", "weighting\ndef mine(residuals, scores): ...", "one finite share per group"),
    ],
)
def test_an_error_in_a_rule_is_named(key, rule, message, plugin):
    def load_and_run():
        plugin(f"@dcm.{rule}")
        run_unsigned(rounds=3, **{key: "mine"})

    with pytest.raises(dcm.InputError, match=message):
        load_and_run()


@pytest.mark.parametrize(
    ("body", "error"), [("1 / 0", "ZeroDivisionError: division by zero"), ("sys.exit(0)", "SystemExit: 0")]
)
def test_the_command_points_at_the_line_of_a_rule_that_raises(body, error, dcm_command, no_report):
    Path("mine.py").write_text(f"import dcm, sys\n@dcm.activation\ndef mine(error):\n    {body}\n")
    settings = ["--set=groups.1.activation=mine", "--set=ledger=none"]
    status, printed = dcm_command("run", "paper", "--plugin=mine.py", *settings)
    assert (status, printed) == (2, f"dcm: mine.py, line 4: {error}")
    status, printed = dcm_command("sweep", "paper", "--plugin=mine.py", *settings, "--seeds=1", "--out=sweep")
    assert status == 1
    assert f"cell 1 failed: mine.py, line 4: {error}" in printed


@pytest.mark.parametrize("as_arrays", [False, True])
def test_an_equation_from_python_audits_sweeps_and_replays(as_arrays, tmp_path, no_report):
    equation = {"P": lambda t: [[3 + np.sin(t), 1], [0, 2]], "Q": lambda t: [[np.cos(t)], [t]]}
    if as_arrays:
        equation = {
            key: np.array([function(0.035 * k) for k in range(21)]) for key, function in equation.items()
        }
    scenario = {"kind": "znn", "rounds": 20, "signature": "ed25519", "ledger": "none", "equation": equation}
    result = dcm.run(scenario, tmp_path / "run")
    assert result.solution[-1].ravel()[1] == pytest.approx(0.035 * 20 / 2, abs=0.01)
    assert dcm.audit(tmp_path / "run").complete
    assert dcm.reproduce(tmp_path / "run")
    assert dcm.sweep(scenario, tmp_path / "sweep", seeds=1).rows[0]["mae"] == result.summary["mae"]


def test_a_plugin_that_exits_is_an_input_error(dcm_command):
    Path("mine.py").write_text("raise SystemExit(0)")
    assert dcm_command("reproduce", ".", "--plugin=mine.py") == (2, "dcm: mine.py, line 1: SystemExit: 0")


@pytest.mark.parametrize("parameter", ["size: float = np.inf", "size: tuple[int, int] = (1, 2)"])
def test_a_default_that_an_audit_could_not_read_back_is_rejected(plugin, parameter):
    plugin(f"@dcm.attack\ndef mine(step, attempt, *, {parameter}): ...")
    with pytest.raises(dcm.InputError, match="must be TOML values"):
        dcm.load("paper", {"attacks": [{"kind": "mine", "nodes": ["w1.1"]}]})
