import math

import numpy as np
import pytest
from benchmarks.tracking_cases import EQUATION_CASES, compute_run_error
from scipy.optimize import brentq

import dcm
from dcm.znn.problems.expressions.compiled_function import CompiledFunction
from tests.support.runs import get_silencing_rounds, run_unsigned
from tests.znn.problems.fixtures import (
    ALL_MODELS,
    count_marks,
    create_equation,
    create_minimization,
    create_scenario,
    run_equation,
)

KEPLER = create_equation("x - 0.4*sin(x) - 3*t")
CLIPPED = create_minimization(
    "(x - 2 - t)^2 + (y - x*cos(t))^2 + exp(y)", upper=[0.5, math.inf], inequalities=["y^2 - 9"]
)
SIGNED = {"signature": "ed25519"}
PLUGIN = """
@dcm.model("euler-step")
def euler_step(now):
    return np.linalg.lstsq(now.P, now.period * (now.dQ - now.dP @ now.X) - (now.P @ now.X - now.Q))[0]

@dcm.activation("root")
def root(error):
    return np.sign(error) * np.abs(error) ** 0.5 / 1e5

@dcm.attack("clip-afterwards")
def clip_afterwards(step, attempt):
    system = attempt.system
    return np.minimum(np.linalg.solve(system.A, system.b), np.array([[0.5], [np.inf]]) - system.X)

@dcm.attack("first-iteration")
def first_iteration(step, attempt):
    return attempt.system.convert_to_result(step) + [1e-3, 0, -1e-3]
"""


@pytest.mark.parametrize(
    ("case", "model", "expected"),
    [
        ("guo", "znn5", 5.7e-13),
        ("zhang", "znn1", 6.49e-5),
        ("qp", "znn5", 1.48e-10),
        ("disc", "znn4", 3.01e-5),
    ],
)
def test_reference_error(case, model, expected):
    result = dcm.run(EQUATION_CASES[case].build_scenario(model))
    error = compute_run_error(EQUATION_CASES[case], result)
    assert error < 2 * expected if expected < 1e-11 else error == pytest.approx(expected, rel=0.05)
    assert not count_marks(result)
    assert result.summary.keys().isdisjoint({"not_tracking", "first_unresolved_round"})
    if case == "qp":
        assert abs(result.solution[:, :2]).max() == 1.3
        assert result.solution[299, :2, 0] == pytest.approx([0.25502565, 1.3])


@pytest.mark.parametrize(
    ("parameters", "order"),
    [
        ({"model": "znn1"}, 2),
        ({"model": "znn3"}, 1),
        ({"iterations": 1}, 2),
        ({}, 6),
        ({"iterations": 5, "sample_count": 4}, 8),
    ],
)
def test_order_of_the_error_against_scipy(parameters, order):
    errors = []
    for rounds in 20, 40:
        result = run_equation(
            create_equation("x + x^3 - exp(2*t)", 0.7),
            [{"model": "znn5"} | parameters],
            rounds,
            period=0.9 / rounds,
        )
        expected = brentq(lambda x: x + x**3 - np.exp(1.8), 0, 20, xtol=1e-16)
        errors.append(abs(result.solution[-1].item() - expected))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.6)


def test_sample_count_raises_the_order_for_a_linear_form():
    groups = [{"model": "znn5", "workers": 1, "sample_count": 4}]
    result = run_unsigned(rounds=8, groups=groups, equation={"P": 1, "Q": "(9*t)^7"})
    assert result.error[3:].max() < 1e-11 < result.error[2]


@pytest.mark.parametrize("equation", [KEPLER, CLIPPED])
def test_bias_of_1e_minus_9_is_marked_and_changes_nothing(equation):
    attackers = [f"w{group}.{number}" for group in range(1, 6) for number in (1, 2)]
    attacks = [{"kind": "bias", "size": 1e-9, "nodes": attackers}]
    result = run_equation(equation, ALL_MODELS, 11, 3, attacks=attacks)
    assert get_silencing_rounds(result) == dict.fromkeys(attackers, 9)
    assert np.array_equal(result.solution, run_equation(equation, ALL_MODELS, 11).solution)


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("clip-afterwards", "znn1"),
        ("clip-afterwards", "znn5"),
        ("first-iteration", "znn5"),
        ("non-finite", "znn5"),
    ],
)
def test_wrong_step_is_marked_in_every_round(kind, model, plugin):
    plugin(PLUGIN)
    equation = CLIPPED | {"inequalities": []}
    result = run_equation(equation, [model], 6, 2, attacks=[{"kind": kind, "nodes": ["w1.1"]}])
    assert count_marks(result) == {"w1.1": 6}


@pytest.mark.parametrize("kind", ["stealth", "alie"])
def test_attack_within_the_tolerance_has_no_effect(kind):
    result = run_equation(CLIPPED, ["znn5"], 6, attacks=[{"kind": kind, "nodes": ["w1.1"]}])
    assert result.weights.all()
    assert result.solution == pytest.approx(run_equation(CLIPPED, ["znn5"], 6).solution, abs=1e-10)


@pytest.mark.parametrize("screen", ["cluster", "median", "trimmed-mean", "geometric-median", "multi-krum"])
def test_other_screens_get_the_sum_of_the_iterations(screen):
    attacks = [{"kind": "bias", "nodes": ["w1.1"]}]
    result = run_equation(CLIPPED, ["znn5"], 4, 5, attacks=attacks, aggregation={"screen": screen})
    assert result.solution == pytest.approx(run_equation(CLIPPED, ["znn5"], 4).solution, abs=1e-12)


def test_bounds_hold_exactly_under_an_unscreened_attack():
    attacks = [{"kind": "bias", "nodes": ["w1.1", "w2.1"], "stop": 5}]
    result = run_equation(CLIPPED, ["znn1", "znn5"], attacks=attacks, aggregation={"screen": "none"})
    assert result.solution[:, 0].max() == 0.5


def test_plugin_written_for_linear_forms_gets_the_linearization(plugin):
    plugin(PLUGIN)
    assert run_equation(KEPLER, ["euler-step"]).solution == pytest.approx(run_equation(KEPLER).solution)


@pytest.mark.parametrize(
    "equation",
    [CLIPPED, create_equation("x - 1e3*(cosh(t + 9) - sinh(t + 9)) - tanh(x)/2")],
    ids=["minimize", "cancellation"],
)
def test_machines_that_round_differently_agree(equation, plugin, monkeypatch, tmp_path):
    rng, compile_function = np.random.default_rng(0), CompiledFunction._compile_function

    def compile_with_other_libm(self):
        function = compile_function(self)
        for name in "exp", "cos", "sin", "cosh", "sinh", "tanh":
            original, target = getattr(math, name), rng.choice([-math.inf, math.inf])
            function.__globals__[name] = lambda a, f=original, target=target: math.nextafter(f(a), target)
        return function

    plugin(PLUGIN)
    monkeypatch.setattr(CompiledFunction, "_compile_function", compile_with_other_libm)
    models = ["znn1", "znn4", "znn5", {"model": "znn1", "activation": "root"}]
    scenario = create_scenario(equation, models, 6, aggregation={"weights": "equal"}, **SIGNED)
    result = dcm.run(scenario, tmp_path / "run", threads=1, isolated=True)
    assert result.weights.all()
    assert dcm.audit(tmp_path / "run", threads=1).finding is None


@pytest.mark.parametrize("name", ["nonlinear", "constrained"])
def test_builtin_audits_despite_a_lying_aggregator(name, tmp_path):
    overrides = {"rounds": 6, "ledger": "none", "attacks": [{"kind": "lie", "nodes": ["a4"]}], **SIGNED}
    result = dcm.run(dcm.load(name, overrides), tmp_path / "run")
    assert not result.weights[:, 3].any()
    assert result.error[-1] < 1e-6
    assert dcm.audit(tmp_path / "run").sound


def test_infeasible_rounds_are_reported_and_the_run_recovers(tmp_path):
    # The constraints are infeasible for 0.055 < t < 0.305: in 25 rounds, more than MAX_ABSENCES.
    equation = create_minimization(
        "x^2 + (y - t)^2", inequalities=["1 - (t - 0.055)*(t - 0.305) - x"], upper=[1, "inf"]
    )
    result = dcm.run(create_scenario(equation, ["znn3"], 60, **SIGNED), tmp_path / "run")
    assert np.flatnonzero(result.weights[:, 0] == 0).tolist() == list(range(6, 31))
    assert result.solution[-1, :2, 0] == pytest.approx([1 - 0.535 * 0.285, 0.59])
    warnings = result.warnings
    assert "the constraints were infeasible in 25 rounds, the first at t = 0.06" in warnings
    assert not count_marks(result)
    assert dcm.audit(tmp_path / "run").sound


def test_group_whose_candidate_leaves_the_domain_loses_its_weight():
    equation = create_equation("log(x)", 4)
    models = ["znn3", {"model": "znn3", "gain": 0.1}]
    result = run_equation(equation, models)
    assert result.weights[1].tolist() == [0, 1]
    assert result.solution[-1].item() == pytest.approx(1)


@pytest.mark.parametrize("model", ["znn1", "znn5"])
@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (create_equation("log(x)", 10), r"x = -13.03\), F.1 leaves its domain: log\(-13\).*initial closer"),
        (
            create_minimization("x^2 + (0.055 - t)*y^2"),
            "t = 0.06.*Hessian of the objective is not positive definite",
        ),
        (create_minimization("x^2 + y^2", inequalities=["x - 1", "2 - x"]), "the constraints are infeasible"),
        (
            create_minimization("x^2 + y^2", equalities=["x^2 + 1"], initial=[0.7, 0]),
            "did not converge|multiplier",
        ),
        (create_equation("exp(x)"), "did not converge"),
        (create_equation("x^2 + 1", 0.7), "did not converge"),
        (create_equation("x^3 - 2*x + 2"), "did not converge"),
        (create_equation("1/x", 1), "did not converge"),
        (create_equation("atan(x)", 2), "initial closer"),
    ],
)
def test_failure_names_its_cause_and_the_run_still_audits(equation, message, model, tmp_path):
    with pytest.raises(dcm.Stopped, match=message):
        dcm.run(create_scenario(equation, [model], 10, **SIGNED), tmp_path / "run")
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete) == (True, False)


def test_divergence_of_a_solvable_equation_stops_the_run():
    with pytest.raises(dcm.Stopped, match=r"groups\.1\.gain"):
        run_equation(KEPLER, [{"model": "znn1", "gain": 2.05}])
    attacks = [{"kind": "sign-flip", "nodes": ["w1.1"], "start": 5}]
    with pytest.raises(dcm.Stopped, match="diverged"):
        run_equation(KEPLER, attacks=attacks, aggregation={"screen": "none"})


def test_interval_without_a_solution_causes_a_warning():
    result = run_equation(create_equation("x^2 - 1 + 2*max(0, 1 - 40*abs(t - 0.1))", 1), ["znn3"], 40)
    assert "X is not near a solution at t = 0.09" in result.warnings[0]


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (create_equation("x", noise=0.1), "noise applies only to the linear forms"),
        (create_equation("x = 1"), "F.1 .* is a comparison"),
        (create_equation("z"), "unknown name 'z'"),
        (create_equation("t"), "variable x occurs in no entry"),
        (create_equation("x^2 - 1"), "Jacobian of F is singular"),
        (create_equation("x", "1/t"), "initial.1 is inf"),
        (create_equation("x", truth=["u"], define={"u": "2*x"}), "truth.1 depends on the variable x"),
        (create_equation("x", variables=["x", "x"], F=["x", "x"], truth=[0]), "has length 1"),
        (create_equation("t", variables=["t"]), "'t' is reserved"),
        ({"variables": ["x"], "F": ["x"]}, 'needs form = "nonlinear"'),
        (create_minimization("x^2 - y^2"), "not positive definite"),
        (create_minimization("x^2 + y^2", lower=["t", 0]), "lower.1 depends on t"),
        (create_minimization("x^2 + y^2", lower=[1, 0], upper=[0, 0]), "no value of x"),
        (create_minimization("x^2 + y^2", lower=[0, "pi"], initial=[0, 3]), "y = 3, outside its bounds"),
        (create_minimization("x^2 + y^2", inequalities=["x"] * 499), "exceed the limit of 500"),
    ],
)
def test_invalid_table(equation, message):
    with pytest.raises(dcm.InputError, match=message):
        run_equation(equation)
