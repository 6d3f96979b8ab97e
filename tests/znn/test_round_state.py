"""Past solutions and the state of a model, as workers, aggregators and the audit derive them."""

from functools import partial

import numpy as np
import pytest
from fault_injection.invariants import RunOptions, check_marks, run_and_check
from fault_injection.random_scenario import RandomScenario
from rounding_checks.random_equations import create_equation_table
from rounding_checks.simulated_machines import simulate_machines

import dcm
from dcm.consensus.computation import ValidationStage
from dcm.errors import ProtocolViolation
from dcm.messages.serialization import pack_matrix, unpack_matrix
from dcm.znn.workload import ZnnWorkload
from tests.support.runs import run_signed, run_unsigned

PLUGIN = """
@dcm.model(state=True, solutions=2)
def filtered(now):
    mean = now.E if now.state is None else 0.75 * now.state + 0.25 * now.E
    return now.P, 0.1 * now.P @ (now.X - now.solutions[-1]) - 0.5 * mean, mean

@dcm.model(state=True)
def counting(now):
    count = np.ones((1, 1)) if now.state is None else now.state + 1
    return count - now.X, count

@dcm.model(state=True)
def bad_state(now, *, case: int):
    states = [1.0, np.zeros((99, 99)), np.nan * now.E]
    return (now.P, now.E, states[case]) if case < len(states) else now.E

@dcm.model
def bad_output(now, *, case: int):
    return [1j * now.E, (now.P, 1j * now.E), (now.P, now.E, now.E), [now.P, now.E]][case]

@dcm.activation
def rotated(error):
    return 1j * error

@dcm.model
def undeclared(now):
    return now.solutions[0]

@dcm.model(solutions=17)
def too_many(now):
    return now.X
"""
NEW_GROUPS = [
    {"model": "taylor"},
    {"model": "double-integral", "activation": "power-sigmoid", "gain": 0.4},
    {"model": "integral", "activation": "sign-bi-power", "gain": 0.01, "exponent": 0.1},
    {"model": "double-integral"},
    {"model": "filtered"},
]
NONLINEAR = {"form": "nonlinear", "variables": ["x"], "F": "exp(x) - 2 - sin(t)", "initial": "log(2)"}


def test_state_and_solutions_follow_the_recurrence_for_a_newcomer_too(plugin):
    plugin(PLUGIN)
    result = run_unsigned(
        equation={"P": 2, "Q": "1 + t"},
        groups=[{"model": "filtered", "workers": 1}],
        joins=[{"group": 1, "round": 3}],
        attacks=[{"kind": "crash", "nodes": ["w1.1"], "start": 8}],
        rounds=12,
    )
    solutions, mean = [0.0, 0.0], -1.0
    for t in result.t:
        mean = 0.75 * mean + 0.25 * (2 * solutions[-1] - 1 - t)
        solutions.append(solutions[-1] + 0.1 * (solutions[-1] - solutions[-2]) - 0.25 * mean)
    assert result.solution.ravel() == pytest.approx(solutions[2:], rel=1e-12)


def test_restarted_and_replaced_aggregators_continue_from_the_certified_state(plugin):
    plugin(PLUGIN)
    settings = {
        "kind": "znn",
        "signature": "ed25519",
        "ledger": "none",
        "rounds": 8,
        "equation": {"P": "2 + sin(t)", "Q": "1 + t"},
        "groups": [
            {"model": name, "workers": 1} for name in ("taylor", "double-integral", "filtered", "integral")
        ],
        "aggregation": {"weights": "equal"},
    }
    expected, results = dcm.run(settings, threads=1), []
    settings["replacements"] = [{"node": "a2", "round": 3}]
    event_counts = run_and_check(
        scenario := RandomScenario(settings, set(), set(), 0.03, 0.0),
        RunOptions(has_ledger=False),
        partial(check_marks, scenario),
        check_result=results.append,
    )
    assert event_counts["restarts"] > 5
    assert event_counts["replacements"] == 1
    assert results[0].solution.tolist() == expected.solution.tolist()


def test_round_without_a_step_keeps_the_state(plugin, tmp_path):
    plugin(PLUGIN)
    result = run_signed(
        out=tmp_path / "run",
        ledger="none",
        equation={"P": 1, "Q": 5},
        groups=[{"model": "counting", "workers": 1}],
        aggregation__screen="none",
        attacks=[{"kind": "non-finite", "nodes": ["w1.1"], "start": 2, "stop": 4}],
        rounds=7,
    )
    assert result.solution.ravel().tolist() == [1, 2, 2, 2, 3, 4, 5]
    assert np.isnan(result.arrays["group_errors"][:, 0]).tolist() == [0, 0, 1, 1, 0, 0, 0]
    assert dcm.audit(tmp_path / "run", threads=1).finding is None


@pytest.mark.parametrize(
    "equation",
    [
        {"P": 2, "Q": "2*exp(1)", "initial": "exp(1)"},
        {"P": [["exp(1)", "exp(1)"], [1, 0.75]], "Q": ["cosh(t/300) - 1", 0.25], "initial": [1, -1]},
        create_equation_table("tall", 1e6, np.random.default_rng(0), residual=1e-3)
        | {"disturbance": "1e-6*sin(t + 1)"},
    ],
    ids=["converged", "cancellation", "tall"],
)
def test_machines_that_round_differently_agree(equation, plugin, tmp_path):
    plugin(PLUGIN)
    groups = [{**group, "workers": 1} for group in NEW_GROUPS]
    settings = {"signature": "ed25519", "ledger": "none", "rounds": 4, "aggregation.weights": "equal"}
    with simulate_machines(np.random.default_rng(0)):
        scenario = dcm.load("paper", {**settings, "equation": equation, "groups": groups})
        result = dcm.run(scenario, tmp_path / "run", threads=1, isolated=True)
        assert dcm.audit(tmp_path / "run", threads=1).finding is None
    assert result.weights.all()
    assert not result.summary["view_changes"]


@pytest.mark.parametrize("equation", [{"P": 2, "Q": "1 + t"}, NONLINEAR], ids=["linear", "nonlinear"])
@pytest.mark.parametrize("model", ["double-integral", "filtered"])
def test_reported_state_must_be_within_rounding(model, equation, plugin):
    plugin(PLUGIN)
    scenario = dcm.load("paper", {"equation": equation, "groups": [{"model": model}]})
    state = ZnnWorkload(scenario).setup.create_initial_state()
    honest = unpack_matrix(state.pack_model_state(1))
    state.verify_model_state(1, pack_matrix(honest + 1e-15), ValidationStage.AUDIT)
    for forged in b"", b"state", *map(pack_matrix, (honest + 1e-10, np.nan * honest, np.tile(honest, 2))):
        with pytest.raises(ProtocolViolation, match="reported state"):
            state.verify_model_state(1, forged, ValidationStage.AUDIT)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"model": "bad-state", "case": 0}, "must return .A, b, state."),
        ({"model": "bad-state", "case": 1}, "1 to 64 entries"),
        ({"model": "bad-state", "case": 2}, "state that is not finite"),
        ({"model": "bad-state", "case": 3}, "must return .A, b, state."),
        ({"model": "bad-output", "case": 0}, "model bad-output returned complex numbers"),
        ({"model": "bad-output", "case": 1}, "model bad-output returned complex numbers"),
        ({"model": "bad-output", "case": 2}, "returned 3 values.*state=True"),
        ({"model": "bad-output", "case": 3}, "returned a list"),
        ({"model": "znn1", "activation": "rotated"}, "activation rotated returned complex numbers"),
        ({"model": "too-many"}, "solutions=17"),
    ],
)
def test_invalid_plugin_is_reported(group, message, plugin):
    plugin(PLUGIN)
    with pytest.raises(dcm.InputError, match=message):
        run_unsigned(groups=[group], rounds=2)


def test_solutions_must_be_declared(plugin):
    plugin(PLUGIN)
    with pytest.raises(Exception, match="registered with solutions=N"):
        run_unsigned(groups=[{"model": "undeclared"}], rounds=2)
