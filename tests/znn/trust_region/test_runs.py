import tomllib

import numpy as np
import pytest
from fault_injection import trust_region_family
from fault_injection.invariants import RunOptions
from fault_injection.trust_region_bound import BoundChecker, evaluate_paper_system

import dcm
from dcm.messages.serialization import unpack_matrix
from dcm.znn.equation import Equation
from tests.support.runs import UNSIGNED, list_colluders, run_unsigned
from tests.znn.trust_region.fixtures import assert_error_bound, run_in_region

ADAPTIVE_ATTACK = {"kind": "adaptive-on-off", "on": 2, "off": 6}
SMALL_GROUPS = [{"model": f"znn{number}", "workers": 1} for number in range(1, 5)]


def test_solutions_and_weights_follow_the_definition():
    attacks = [{"kind": "noise", "nodes": ["w1.1", "w2.2"], "size": 0.003}]
    overrides = {"rounds": 20, "aggregation.screen": "trust-region", "attacks": attacks}
    overrides |= {"groups": [{"model": "znn1", "workers": 2}, {"model": "znn3", "workers": 2}]}
    rounds = []
    with dcm.deploy(dcm.load("paper", UNSIGNED | overrides)) as deployment:
        result = deployment.run(watch=rounds.append)
    assert_error_bound(result.solution)
    X, scores, errors, reference, candidates = np.zeros((2, 2)), np.zeros(4), [], None, None
    for k, round_result in enumerate(rounds):
        P, Q = evaluate_paper_system(0.035 * k)
        dP, dQ = np.imag(evaluate_paper_system(0.035 * k + 1e-30j)) / 1e-30
        if k:
            errors.append(np.linalg.norm(P @ reference - Q))
            scores = 0.95 * scores + 0.05 * np.linalg.norm(P @ candidates - Q, axis=(1, 2)) ** 2
        solution = np.linalg.solve(P, Q)
        reference = solution + 0.035 * np.linalg.solve(P, dQ - dP @ solution)
        steps = [unpack_matrix(message.payload) for group in round_result.groups for message in group.results]
        offsets = X + np.array(steps) - reference
        distances = np.linalg.norm(P @ offsets, axis=(1, 2), keepdims=True)
        candidates = reference + offsets * np.minimum(1, 1.5 * max(errors[-8:], default=0) / distances)
        weights = scores**-2 / (scores**-2).sum() if k else np.full(4, 0.25)
        X = np.tensordot(weights, candidates, 1)
        assert result.solution[k] == pytest.approx(X, abs=1e-11)
        assert result.weights[k] == pytest.approx(weights.reshape(2, 2).sum(axis=1), abs=1e-9)


def test_adaptive_attack_by_all_workers_reaches_the_bound_and_is_not_marked():
    result = run_in_region(
        rounds=20, groups=SMALL_GROUPS, attacks=[ADAPTIVE_ATTACK | {"nodes": list_colluders(1)}]
    )
    assert assert_error_bound(result.solution).max_bound_fraction > 0.95
    assert not any(node["marks"] for node in result.nodes)


def test_checker_rejects_the_solutions_of_another_screen():
    checker = BoundChecker(evaluate_paper_system, 0.035)
    assert "from R" in checker.find_violation(run_unsigned(rounds=1).solution[0])


@pytest.mark.parametrize(
    ("attack", "mark_count"),
    [({"kind": "non-finite"}, 2), ({"kind": "crash"}, 0), ({"kind": "bias", "size": 1e149}, 0)],
)
def test_bound_holds_without_any_honest_step(attack, mark_count):
    attacks = [attack | {"nodes": list_colluders(1), "start": 3, "stop": 5}]
    result = run_in_region(rounds=12, groups=SMALL_GROUPS, attacks=attacks)
    assert result.nodes[-1]["marks"] == mark_count


def test_absent_worker_is_scored_and_joining_worker_starts_at_the_largest_score():
    groups = [
        {"model": "znn5", "workers": 1},
        {"model": "znn3", "workers": 1},
        {"model": "znn5", "workers": 0},
    ]
    joins = [{"group": 3, "round": 4}]
    weights = run_in_region(
        rounds=8, groups=groups, joins=joins, signature="ed25519", ledger="embedded"
    ).weights
    first_round = np.flatnonzero(weights[:, 2])[0]
    assert weights[first_round, 2] == weights[first_round, 1] < weights[first_round, 0]

    attacks = [
        {"kind": "bias", "nodes": ["w1.1"], "start": 5, "stop": 6},
        {"kind": "non-finite", "nodes": ["w1.1"], "start": 6, "stop": 7},
    ]
    weights = run_in_region(rounds=8, groups=[groups[0]] * 2, attacks=attacks).weights
    assert weights[5, 0] == 0.5
    assert weights[7, 0] < 0.4


@pytest.mark.parametrize(
    "P",
    [
        [["2+sin(t)", "1"], ["cos(t)", "3"], ["1", "t"]],
        [["2+sin(t)", "1", "t"], ["cos(t)", "3", "1"]],
        [["2+sin(t)", "1e-5"], ["cos(t)", "3e-5"]],
        [["2+sin(t)", "1j"], ["cos(t)", "3+1j*t"]],
    ],
    ids=["tall", "wide", "ill-conditioned", "complex"],
)
def test_bound_holds_for_every_shape(P, request):
    def evaluate_system(t):
        names = {"t": t, "sin": np.sin, "cos": np.cos}
        return np.array([[eval(cell, names) for cell in row] for row in P]), np.full(
            (len(P), 1), np.cos(2 * t)
        )

    equation = {"P": [[cell.replace("1j", "j") for cell in row] for row in P], "Q": [["cos(2*t)"]] * len(P)}
    attacks = [{"kind": "noise", "nodes": list_colluders(1), "size": 1e6}]
    is_preconditioned = request.node.callspec.id != "complex"
    run_in_region(
        evaluate_system, is_preconditioned, rounds=10, equation=equation, groups=SMALL_GROUPS, attacks=attacks
    )


def test_bound_holds_for_a_sylvester_equation():
    def evaluate_system(t):
        A, B = np.array([[3 + np.sin(t), 1], [0, 2]]), np.array([[1, t], [0, 2]])
        return np.kron(A, np.eye(2)) + np.kron(np.eye(2), B.T), np.array([[1], [t], [0], [np.cos(t)]])

    matrices = {"A": [["3+sin(t)", 1], [0, 2]], "B": [[1, "t"], [0, 2]], "C": [[1, "t"], [0, "cos(t)"]]}
    result = run_unsigned(
        rounds=10,
        aggregation__screen="trust-region",
        equation={"form": "sylvester", **matrices},
        groups=SMALL_GROUPS,
        attacks=[ADAPTIVE_ATTACK | {"nodes": list_colluders(1)}],
    )
    assert_error_bound(result.solution.reshape(-1, 4, 1), evaluate_system)


@pytest.mark.parametrize("start", range(4, 8))
def test_each_false_finding_proves_the_aggregator_faulty(start):
    attacks = [{"kind": "lie", "nodes": ["a1"], "start": start, "stop": start + 1, "size": 1e-9}]
    attacks.append({"kind": "bias", "nodes": ["w1.1"]})
    result = run_in_region(rounds=start + 3, groups=SMALL_GROUPS, attacks=attacks)
    assert result.weights[start, 0] == 0
    assert len(result.summary["faulty_aggregators"]) == 1


def test_audit_on_a_machine_that_rounds_differently_and_inspection(tmp_path, monkeypatch):
    attacks = [{"kind": "non-finite", "nodes": ["w1.1"], "start": 4}, {"kind": "bias", "nodes": ["w2.1"]}]
    run_in_region(out=tmp_path / "run", rounds=6, signature="ed25519", groups=SMALL_GROUPS, attacks=attacks)
    assert "(screen: trust-region)" in str(dcm.show(tmp_path / "run", node="w1.1"))
    get_sample = Equation.get_sample

    def perturb_samples(factor):
        def get_perturbed_sample(self, index):
            sample = get_sample(self, index)
            return sample._replace(P=np.nextafter(sample.P, 9), dQ=factor * sample.dQ)

        monkeypatch.setattr(Equation, "get_sample", get_perturbed_sample)

    perturb_samples(1 + 1e-15)
    assert dcm.audit(tmp_path / "run").complete
    perturb_samples(1 + 1e-8)
    assert dcm.audit(tmp_path / "run").finding.rule == "step"


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("paper", {"aggregation.weights": "inverse-error"}, "remove the key weights"),
        ("paper", {"aggregation.radius": -1}, "radius"),
        (
            "nonlinear",
            {},
            "supports the forms linear, inverse, sylvester, not nonlinear",
        ),
    ],
)
def test_unsupported_settings_are_rejected(name, overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load(name, {"aggregation.screen": "trust-region"} | overrides)


@pytest.mark.parametrize("name", ["paper", "precise", "byzantine"])
@pytest.mark.parametrize("screen", ["verify", "cluster", "trimmed-mean"])
def test_one_override_switches_the_screen_of_a_stored_scenario(name, screen):
    def switch_screen(scenario, new_screen):
        return dcm.load(tomllib.loads(scenario.to_toml().decode()), {"aggregation.screen": new_screen})

    scenario = switch_screen(dcm.load(name, {"aggregation.screen": screen}), "trust-region")
    assert scenario.aggregation == dcm.load(name, {"aggregation.screen": "trust-region"}).aggregation
    assert (scenario.aggregation.weights, scenario.aggregation.radius) == (None, 1.5)
    assert switch_screen(scenario, "cluster").aggregation.radius == 6


def test_an_override_keeps_shared_and_explicit_parameters():
    scenario = dcm.load("precise", {"aggregation": {"screen": "krum", "trim": 0.3, "weights": "equal"}})
    assert dcm.load(scenario, {"aggregation.screen": "trimmed-mean"}).aggregation.trim == 0.3
    scenario = dcm.load(scenario, {"aggregation.screen": "cluster"})
    scenario = dcm.load(scenario, {"aggregation.radius": 2, "aggregation.screen": "trust-region"})
    assert dcm.load(scenario, {"aggregation.screen": "trust-region"}).aggregation.radius == 2
    with pytest.raises(dcm.InputError, match="remove the key weights"):
        dcm.load(scenario, {"aggregation.weights": "equal"})
    scenario = dcm.load("precise", {"aggregation.ridge": 0.1})
    assert "ridge" not in dict(dcm.load(scenario, {"aggregation.weights": "equal"}).aggregation)


def test_adaptive_attack_sends_the_steps_of_znn5_during_its_warmup():
    attack = ADAPTIVE_ATTACK | {"nodes": list_colluders(1), "warmup": 9}
    errors = run_in_region(rounds=10, groups=SMALL_GROUPS, attacks=[attack]).error
    expected = run_in_region(rounds=10, groups=[{"model": "znn5", "workers": 1}] * 4).error
    assert errors[:9] == pytest.approx(expected[:9])
    assert errors[9] > 100 * expected[9]


@pytest.mark.parametrize("seed", range(4))
def test_campaign_seed_has_no_violation(seed):
    assert (
        trust_region_family.run_seed(seed, RunOptions(None, is_isolated=False, has_ledger=False))["rounds"]
        > 0
    )


@pytest.mark.parametrize("aggregator_attack", ["lie", "frame"])
def test_bound_holds_on_a_stream_with_a_faulty_aggregator(aggregator_attack):
    def compute_reference(t):
        (P, Q), earlier = (
            evaluate_paper_system(t),
            np.array([evaluate_paper_system(t - 0.035 * lag) for lag in range(3)]),
        )
        weights = [[0, 0, 0], [1, -1, 0], [1.5, -2, 0.5]][min(round(t / 0.035), 2)]
        P_change, Q_change = np.tensordot(weights, earlier, 1)
        return np.linalg.solve(P, Q + Q_change - P_change @ np.linalg.solve(P, Q))

    rows = [dict(zip("tPQ", (t, *evaluate_paper_system(t)), strict=True)) for t in 0.035 * np.arange(12)]
    scenario = UNSIGNED | {
        "kind": "znn",
        "stream": {"shapes": {"P": [2, 2], "Q": [2, 2]}},
        "groups": SMALL_GROUPS,
        "aggregation": {"screen": "trust-region"},
        "attacks": [
            ADAPTIVE_ATTACK | {"nodes": list_colluders(1, groups=3)},
            {"kind": aggregator_attack, "nodes": ["a2"], "start": 4},
        ],
    }
    result = dcm.run(dcm.load(scenario), input=rows)
    assert_error_bound(result.solution[:12], compute_reference=compute_reference)
    assert len(result.summary["faulty_aggregators"]) == 1
    assert not any(node["marks"] for node in result.nodes)
