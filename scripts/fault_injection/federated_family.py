"""The campaign family `federated`: sites with private rows, checked against an independent Tobit fit."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

import dcm
import dcm.znn.rules.attacks  # a seed must not depend on which attacks are registered
from dcm.consensus.round import RoundResult
from dcm.federated.attacks import SITE_ATTACKS
from dcm.federated.computation import GROUP_COUNT
from dcm.federated.site import Site
from dcm.messages.envelope import SignedMessage
from dcm.messages.node import Action
from dcm.messages.serialization import Array
from fault_injection.invariants import InvariantViolation, RunOptions, check_marks, run_and_check
from fault_injection.random_scenario import RandomScenario, add_consortium_faults, generate_attack

FAULT_FREE_ROUNDS = 6
MAX_IDLE_ROUNDS_UNDER_ATTACK = 25
"""An attack may stall the fit for good, so such a run gets a short budget."""
TOLERANCE = 1e-4
"""In standard errors. The fit stops within 1e-5 of the maximum."""


class ReferenceFit(NamedTuple):
    coefficients: Array
    standard_errors: Array
    sigma: float


def fit_reference(regressors: Array, readings: Array, sides: Array) -> ReferenceFit:
    """Newton's method in Olsen's parameters (w / sigma, 1 / sigma), where the likelihood is concave."""
    rows, is_censored = np.column_stack([regressors, -readings]), sides != 0
    theta = np.append(np.zeros(regressors.shape[1]), 1 / readings.std())
    for _ in range(50):
        t = rows @ theta
        ratio = np.exp(-t * t / 2 - log_ndtr(sides * t)) / np.sqrt(2 * np.pi)
        gradient = rows.T @ np.where(is_censored, sides * ratio, -t)
        hessian = rows.T * np.where(is_censored, ratio * (ratio + sides * t), 1) @ rows
        gradient[-1] += (~is_censored).sum() / theta[-1]
        hessian[-1, -1] += (~is_censored).sum() / theta[-1] ** 2
        step = np.linalg.solve(hessian, gradient)
        theta = theta + step * min(1, 0.5 * theta[-1] / max(-step[-1], 1e-300))
    sigma = 1 / theta[-1]
    jacobian = sigma * np.column_stack([np.eye(len(theta) - 1), -sigma * theta[:-1]])
    errors = np.sqrt(np.diag(jacobian @ np.linalg.solve(hessian, jacobian.T)))
    return ReferenceFit(sigma * theta[:-1], errors, sigma)


def generate_scenario(seed: int) -> tuple[RandomScenario, dict[str, pd.DataFrame]]:
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    sites = [f"site{number}" for number in range(rng.choice([3, 3, 4, 5, 9]))]
    inputs = [f"x{number}" for number in range(rng.randint(1, 3))]
    weights, scales = generator.uniform(-1, 1, len(inputs)), 10.0 ** generator.integers(-4, 5, len(inputs))
    data = {}
    for site in sites:
        x = generator.normal(generator.normal(0, 0.3), 1, (rng.randint(30, 80), len(inputs)))
        readings = (0.5 + x @ weights + generator.normal(0, 1, len(x))).clip(0, 3)
        data[site] = pd.DataFrame(x * scales, columns=inputs).assign(y=readings)
    attacks = []
    if rng.random() < 0.25:
        attacks.append(generate_attack(rng, rng.choice(SITE_ATTACKS), rng.choice(sites), FAULT_FREE_ROUNDS))
    settings: dict[str, Any] = {
        "kind": "federated",
        "seed": seed,
        "sites": sites,
        "data": {"target": "y", "inputs": inputs, "lower": 0, "upper": 3},
        "attacks": attacks,
    }
    scenario = add_consortium_faults(rng, settings, GROUP_COUNT, sites, FAULT_FREE_ROUNDS)
    for attack in scenario.settings["attacks"]:
        if attack["kind"] in ("lie", "frame"):  # they falsify the findings of a znn report
            attack["kind"] = "garble"
            attack.pop("size", None)
    if scenario.attacking_workers or scenario.faulty_aggregators:
        scenario.settings["max_idle_rounds"] = MAX_IDLE_ROUNDS_UNDER_ATTACK
    return scenario, data


def run_seed(seed: int, options: RunOptions) -> Counter[str]:
    scenario, data = generate_scenario(seed)
    event_counts, rng = Counter[str](), random.Random(seed)
    attack_kinds = {attack["kind"] for attack in scenario.settings["attacks"] if attack["nodes"][0] in data}
    has_liar = not attack_kinds.isdisjoint(["false-data", "wrong-mask"])

    def check_round(round_result: RoundResult) -> None:
        check_marks(scenario, round_result)
        if round_result.content.solution.size and not round_result.record.is_final:
            raise InvariantViolation(f"wrong fit: round {round_result.record.round} publishes an iterate")

    def check_result(result: dcm.Result) -> None:
        event_counts[f"fits {result.summary['verdict_code']}"] += 1
        is_caught = _audit_sites(scenario, result, data)
        event_counts["sites caught by their audit"] += is_caught
        is_wrong = result.summary["converged"] and not _matches_reference(result, data)
        is_failed = result.summary["verdict_code"] not in ("converged", "stalled")
        if (is_wrong or is_failed) and not (has_liar and is_caught):
            raise InvariantViolation(f"wrong fit: {result.summary['verdict']}, and no audit explains it")

    def create_site(*arguments: Any) -> RestartingSite:
        return RestartingSite(lambda: Site(*arguments), 20 * scenario.restart_probability, rng, event_counts)

    with mock.patch("dcm.federated.workload.Site", create_site):
        run_counts = run_and_check(
            scenario,
            options,
            check_round,
            lambda reason: "max_idle_rounds" in scenario.settings,
            check_result,
            data=data,
            min_rows=0,
        )
    return run_counts + event_counts


def _audit_sites(scenario: RandomScenario, result: dcm.Result, data: dict[str, pd.DataFrame]) -> bool:
    """Return whether the attacking site fails its audit. No honest site may."""
    assert result.path
    honest_data = {site: rows for site, rows in data.items() if site not in scenario.attacking_workers}
    if finding := dcm.audit(result.path, data=honest_data, threads=1).finding:
        raise InvariantViolation(f"false accusation: {finding}")
    faulty_data = {site: data[site] for site in scenario.attacking_workers}
    return bool(faulty_data) and not dcm.audit(result.path, data=faulty_data, threads=1).sound


def _matches_reference(result: dcm.Result, data: dict[str, pd.DataFrame]) -> bool:
    rows = pd.concat(data.values())
    readings = rows.pop("y").to_numpy()
    sides = 1.0 * (readings >= 3) - (readings <= 0)
    expected = fit_reference(np.column_stack([np.ones(len(rows)), rows]), readings, sides)
    coefficients, errors = (list(result.summary[key].values()) for key in ("coefficients", "standard_errors"))
    differences = np.array([coefficients - expected.coefficients, errors - expected.standard_errors])
    return bool((abs(differences) <= TOLERANCE * expected.standard_errors).all())


class RestartingSite:
    """May restart before each message. Only its durable state survives, as under `dcm node`."""

    def __init__(
        self,
        create_site: Callable[[], Site],
        restart_probability: float,
        rng: random.Random,
        event_counts: Counter[str],
    ) -> None:
        self._create_site = create_site
        self._restart_probability = restart_probability
        self._rng = rng
        self._event_counts = event_counts
        self._site = create_site()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._site, name)

    def receive(self, message: SignedMessage) -> Sequence[Action]:
        if self._rng.random() < self._restart_probability:
            self._event_counts["site restarts"] += 1
            durable_state, self._site = self._site.durable_state, self._create_site()
            self._site.restore_state(durable_state)
        return self._site.receive(message)
