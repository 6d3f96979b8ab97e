from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import dcm
from dcm.messages.serialization import unpack_matrix
from dcm.znn.rules import attacks
from tests.support.runs import UNSIGNED, get_silencing_rounds, list_colluders, run_signed, run_unsigned


@cache
def compute_baseline_errors(round_count):
    return run_unsigned(rounds=round_count).error


def run_attack(kind, attackers_per_group, screen, rounds=125, start=100, runner=run_unsigned, **overrides):
    attack = {"kind": kind, "nodes": list_colluders(attackers_per_group), "start": start}
    return runner(rounds=rounds, attacks=[attack], aggregation__screen=screen, **overrides)


@pytest.mark.parametrize(("screen", "attackers_per_group"), [("verify", 4), ("cluster", 1)])
def test_colluders_do_not_change_error_and_are_silenced_in_round_110(screen, attackers_per_group):
    result = run_attack("bias", attackers_per_group, screen)
    assert result.error == pytest.approx(compute_baseline_errors(125), rel=1e-9)
    assert get_silencing_rounds(result) == dict.fromkeys(list_colluders(attackers_per_group), 110)


def test_colluding_majority_defeats_cluster_screen():
    result = run_attack("bias", 3, "cluster")
    # The error is limited because znn4's integral cancels a constant bias, and its weight then dominates.
    assert result.error[110:].mean() > 10 * compute_baseline_errors(125)[110:].mean()
    assert set(result.summary["silenced"]) == {*list_colluders(5)} - {*list_colluders(3)}


@pytest.mark.parametrize("kind", ["noise", "sign-flip", "scale", "non-finite", "stale"])
def test_verify_silences_persistent_attackers(kind):
    result = run_attack(kind, 4, "verify", rounds=35, start=20)
    assert result.error == pytest.approx(compute_baseline_errors(35), rel=1e-9)
    assert get_silencing_rounds(result) == dict.fromkeys(list_colluders(4), 30)


@pytest.mark.parametrize("kind", ["on-off", "crash", "stealth", "impersonate"])
def test_attacks_that_verify_does_not_silence_do_not_change_error(kind):
    runner = run_signed if kind == "impersonate" else run_unsigned
    result = run_attack(kind, 4, "verify", rounds=35, start=20, runner=runner)
    assert result.error == pytest.approx(compute_baseline_errors(35), rel=1e-8)
    assert get_silencing_rounds(result) == {}


def test_impersonation_without_signatures_silences_honest_workers():
    result = run_attack("impersonate", 4, "verify", rounds=5, start=2)
    assert result.summary["silenced"] == ["w1.5", "w2.5", "w3.5", "w4.5"]


def test_equivocation_silences_immediately():
    result = run_attack("equivocate", 2, "verify", rounds=10, start=5)
    assert get_silencing_rounds(result) == dict.fromkeys(list_colluders(2), 5)


@pytest.mark.parametrize("kind", ["stealth", "alie"])
def test_attack_within_noise_allowance_is_unmarked_and_has_bounded_effect(kind):
    result = run_attack(kind, 4, "verify", rounds=80, start=20, equation__noise=0.01)
    assert not any(node["marks"] for node in result.nodes)
    assert 1.3 * result.error[5:20].mean() < result.error[20:].mean() < 0.1


@pytest.mark.parametrize(
    "screen", ["none", "cluster", "median", "trimmed-mean", "geometric-median", "multi-krum"]
)
def test_non_finite_steps_are_marked_before_any_screen(screen):
    result = run_attack("non-finite", 3, screen, rounds=12, start=0)
    assert result.error == pytest.approx(compute_baseline_errors(12), rel=1e-9)
    assert get_silencing_rounds(result) == dict.fromkeys(list_colluders(3), 9)


@pytest.mark.parametrize("screen", ["median", "trimmed-mean", "geometric-median", "multi-krum"])
def test_baseline_screens_tolerate_one_attacker_in_five_but_not_three(screen):
    minority_errors = run_attack("bias", 1, screen, rounds=15, start=5).error
    assert minority_errors == pytest.approx(compute_baseline_errors(15), rel=1e-6)
    assert run_attack("bias", 3, screen, rounds=15, start=5).error[5:].mean() > 0.5


def test_joining_workers_contribute_and_an_attacker_among_them_is_silenced(tmp_path):
    result = run_signed(
        out=tmp_path / "run",
        rounds=25,
        groups=[{"model": "znn4"}, {"model": "znn1", "workers": 0}],
        joins=[{"group": 2, "round": 3, "workers": 2}],
        attacks=[{"kind": "bias", "nodes": ["w2.2"], "start": 6}],
        aggregation__screen="verify",
    )
    assert [node["admitted"] for node in result.nodes[-2:]] == [3, 3]
    assert np.flatnonzero(result.weights[:, 1]).tolist() == list(range(5, 25))
    assert get_silencing_rounds(result) == {"w2.2": 13}
    assert dcm.audit(tmp_path / "run").complete


@pytest.mark.parametrize(
    ("attack", "expected"),
    [(attacks.alie, [8.5, 9.5, 10.5]), (attacks.inner_product, [-8, -10, -12]), (attacks.mimic, [1, 2, 3])],
)
def test_attack_matches_the_example_of_byzfl(attack, expected):
    context = SimpleNamespace(system=None, honest_steps=np.arange(1.0, 10).reshape(3, 3, 1))
    assert attack(None, context).ravel().tolist() == expected


@pytest.mark.parametrize("is_isolated", [False, True])
def test_attacks_see_the_steps_that_the_honest_workers_sign(is_isolated):
    overrides = {"rounds": 3, "equation.noise": 0.01, "groups": [{"model": "znn4", "workers": 6}]}
    overrides["attacks"] = [
        {"kind": "alie", "nodes": ["w1.1"]},
        {"kind": "inner-product", "nodes": ["w1.2"]},
        {"kind": "mimic", "nodes": ["w1.3"], "peer": 2},
    ]
    rounds = []
    with dcm.deploy(dcm.load("paper", UNSIGNED | overrides)) as deployment:
        deployment.run(watch=rounds.append, isolated=is_isolated)
    steps = np.array([unpack_matrix(result.payload) for result in rounds[2].groups[0].results])
    mean, deviation = steps[3:].mean(axis=0), steps[3:].std(axis=0, ddof=1)
    assert steps[:3] == pytest.approx(np.array([mean + 1.5 * deviation, -2 * mean, steps[4]]), rel=1e-12)
