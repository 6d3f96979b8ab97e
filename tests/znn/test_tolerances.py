import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from rounding_campaign import count_false_verdicts
from rounding_checks.random_equations import create_equation_table
from rounding_checks.simulated_machines import simulate_machines

import dcm
from dcm.znn.tolerances import ErrorTolerances
from tests.support.runs import get_silencing_rounds, run_signed, run_unsigned

PLUGIN = """
@dcm.model("euler-step")
def euler_step(now):
    return np.linalg.inv(now.P) @ (now.period * (now.dQ - now.dP @ now.X) - now.E)

@dcm.model("secant-step")
def secant_step(now):
    solutions = [np.linalg.solve(sample.P, sample.Q) for sample in now.history(2)]
    return 2 * solutions[0] - solutions[-1] - now.X

@dcm.activation("sigmoid")
def sigmoid(error):
    return 2 * (1 - np.exp(-error)) / (1 + np.exp(-error))

@dcm.activation("root")
def root(error):
    return np.sign(error) * np.abs(error) ** 0.5 / 1e5
"""
PLUGIN_GROUPS = [
    {"model": "euler-step"},
    {"model": "secant-step"},
    {"model": "znn1", "activation": "sigmoid"},
    {"model": "znn1", "activation": "root"},
]
BUILT_IN_GROUPS = [{"model": f"znn{number}"} for number in range(1, 6)]


def create_scenario(equation, groups, round_count=7):
    groups = [{**group, "workers": 1} for group in groups]
    settings = {"rounds": round_count, "signature": "ed25519", "ledger": "none"}
    return {
        "kind": "znn",
        "equation": equation,
        "groups": groups,
        "aggregation": {"weights": "equal"},
        **settings,
    }


@pytest.mark.parametrize("seed", range(10))
def test_campaign_has_no_false_verdict(seed):
    assert count_false_verdicts(seed) == {}


def test_campaign_detects_the_tolerances_of_format_1():
    assert any(count_false_verdicts(seed, use_format_1=True)["marks"] for seed in range(20))


@pytest.mark.parametrize("groups", [BUILT_IN_GROUPS, PLUGIN_GROUPS], ids=["built-in", "plug-in"])
@pytest.mark.parametrize(
    "equation",
    [
        {"P": 3, "Q": "cosh(t/300) - 1"},
        {"P": "1e6*sinh(t + 8) - 1e6*cosh(t + 8)", "Q": "1 - tanh(t + 9)"},
        {"P": 2, "Q": "2*exp(1)", "initial": "exp(1)"},
        create_equation_table("tall", 1e6, np.random.default_rng(0), residual=1e-3),
    ],
    ids=["cancellation-in-q", "cancellation-in-p", "converged", "tall"],
)
def test_honest_steps_are_accepted_on_machines_that_round_differently(equation, groups, plugin, tmp_path):
    plugin(PLUGIN)
    with simulate_machines(np.random.default_rng(0)):
        result = dcm.run(create_scenario(equation, groups, 4), tmp_path / "run", threads=1, isolated=True)
        assert dcm.audit(tmp_path / "run", threads=1).finding is None
    assert result.weights.all()


def test_cluster_does_not_mark_a_minority_that_only_rounds_differently(tmp_path):
    scenario = create_scenario({"P": 3, "Q": "cosh(t + 12) - sinh(t + 12)"}, [])
    scenario |= {"groups": [{"model": "znn3"}], "aggregation": {"screen": "cluster"}}
    with simulate_machines(np.random.default_rng(0)):
        result = dcm.run(scenario, tmp_path / "run", threads=1, isolated=True)
        assert dcm.audit(tmp_path / "run", threads=1).finding is None
    assert not any(node["marks"] for node in result.nodes)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="selects x86 kernels")
def test_runs_audit_with_other_simd_and_blas_kernels(tmp_path):
    equations = [{"P": 3, "Q": "cosh(t + 9) - sinh(t + 9) + tanh(t + 9) - 1"}]
    equations += [
        create_equation_table(kind, 1e7, np.random.default_rng(1)) for kind in ("tall", "wide", "sylvester")
    ]
    directories = [tmp_path / str(index) for index in range(len(equations))]
    for equation, directory in zip(equations, directories, strict=True):
        dcm.run(create_scenario(equation, BUILT_IN_GROUPS), directory)
    script = "import sys, dcm; print({dcm.audit(path).finding for path in sys.argv[1:]})"
    kernels = {
        "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    }
    output = subprocess.check_output([sys.executable, "-c", script, *directories], env=os.environ | kernels)
    assert output.strip() == b"{None}"


def test_bias_of_1e_minus_9_is_marked_in_every_round_for_every_model(plugin):
    plugin(PLUGIN)
    groups = [{**group, "workers": 2} for group in BUILT_IN_GROUPS + PLUGIN_GROUPS[:3]]
    attackers = [f"w{group}.1" for group in range(1, len(groups) + 1)]
    attack = {"kind": "bias", "size": 1e-9, "nodes": attackers}
    result = run_unsigned(rounds=10, groups=groups, attacks=[attack], aggregation__screen="verify")
    assert {node["node"]: node["marks"] for node in result.nodes if node["marks"]} == dict.fromkeys(
        attackers, 10
    )


@pytest.mark.parametrize(
    "equation",
    [
        {"P": [[1, 1], [1, 1.000001], [1, 0.999999]], "Q": ["sin(t)", "cos(t)", 1]},
        {"P": [[1, 1, 0], [1, 1.000001, 0]], "Q": ["sin(t)", "cos(t)"]},
        {"P": [["2 + sin(t)", 1], ["1e-9*cos(t)", 3e-9]], "Q": ["cos(t)", 1e-9]},
    ],
)
def test_bias_of_1e_minus_4_is_marked_although_p_is_ill_conditioned(equation):
    groups = [{**group, "workers": 2} for group in BUILT_IN_GROUPS]
    attackers = [f"w{group}.1" for group in range(1, 6)]
    attack = {"kind": "bias", "size": 1e-4, "nodes": attackers, "start": 6}
    result = run_unsigned(
        rounds=10, equation=equation, groups=groups, attacks=[attack], aggregation__screen="verify"
    )
    assert {node["node"]: node["marks"] for node in result.nodes if node["marks"]} == dict.fromkeys(
        attackers, 4
    )


def test_colluding_majority_is_silenced_for_a_model_that_returns_its_step(plugin, tmp_path):
    plugin(PLUGIN)
    attackers = ["w1.2", "w1.3", "w1.4", "w1.5"]
    settings = {"rounds": 14, "groups": [{"model": "euler-step"}], "aggregation__screen": "verify"}
    attacks = [{"kind": "scale", "nodes": attackers}]
    result = run_signed(out=tmp_path / "run", ledger="none", attacks=attacks, **settings)
    assert get_silencing_rounds(result) == dict.fromkeys(attackers, 9)
    assert result.solution == pytest.approx(run_unsigned(**settings).solution, abs=1e-14)
    assert dcm.audit(tmp_path / "run").sound


def test_error_tolerance_of_one_round_does_not_widen_that_of_later_rounds():
    problem = dcm.load("paper").problem
    tolerances, X = ErrorTolerances(problem), np.ones(problem.shape)
    tolerances.add_round(1, 1e12 * X, 1e12)
    tolerances.add_round(2, X, 1.0)
    assert 0 < tolerances.get_tolerance("error") < 1e-11 < tolerances.get_tolerance("max_error")
    assert tolerances.get_tolerance("X_1_1") == 0
