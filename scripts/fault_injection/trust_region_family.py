"""The campaign family `trust-region`: the error bound holds in every round, whoever is faulty."""

import random
from collections import Counter

import numpy as np

from dcm import registry
from dcm.consensus.round import RoundResult
from fault_injection.invariants import InvariantViolation, RunOptions, check_marks, run_and_check
from fault_injection.random_equation import (
    RandomZnnScenario,
    SinusoidalMatrix,
    generate_matrix,
    generate_znn_scenario,
)
from fault_injection.random_scenario import list_builtin_rules
from fault_injection.trust_region_bound import BoundChecker

_ILL_CONDITIONED_SCALE = 1e-4


def generate_scenario(seed: int) -> tuple[RandomZnnScenario, bool]:
    """Return the scenario, and whether its P is tall, wide or ill-conditioned."""
    rng = random.Random(seed)
    scenario, P, Q = generate_znn_scenario(seed, rng)
    settings = scenario.settings
    if is_preconditioned := rng.random() < 0.4:
        P = _generate_preconditioned_matrix(rng)
        Q = generate_matrix(rng, (len(P.mean), rng.randint(1, 2)), diagonal_offset=0)
        settings["equation"] |= {"P": P.to_expressions(), "Q": Q.to_expressions()}
    for group in settings["groups"]:
        group["model"] = rng.choice(list_builtin_rules(registry.model))
    for attack in settings["attacks"]:
        if attack["nodes"][0] in scenario.attacking_workers and rng.random() < 0.3:
            attack.pop("size", None)
            attack |= {"kind": "adaptive-on-off", "on": rng.randint(1, 3), "off": rng.randint(1, 4)}
    settings["aggregation"] = {
        "screen": "trust-region",
        "radius": rng.choice([0, 0.5, 1.5, 1.5, 1.5, 4]),
        "mixing": rng.choice([0, 0, 0, 0.4]),
    }
    return RandomZnnScenario(scenario, P, Q), is_preconditioned


def run_seed(seed: int, options: RunOptions) -> Counter[str]:
    (scenario, P, Q), is_preconditioned = generate_scenario(seed)
    checker = BoundChecker(
        lambda t: (P.evaluate_with_derivative(t)[0], Q.evaluate_with_derivative(t)[0]),
        scenario.settings["period"],
        scenario.settings["aggregation"]["radius"],
        is_preconditioned=is_preconditioned,
    )

    def check_round(round_result: RoundResult) -> None:
        check_marks(scenario, round_result)
        if violation := checker.find_violation(round_result.content.solution):
            raise InvariantViolation(f"error bound: {violation}")

    # Every worker may crash. X never diverges.
    return run_and_check(
        scenario, options, check_round, lambda reason: reason.startswith("no group had a step")
    )


def _generate_preconditioned_matrix(rng: random.Random) -> SinusoidalMatrix:
    shape = rng.choice([(3, 2), (2, 1), (2, 3), (1, 2), (2, 2), (3, 3)])
    mean, amplitude, frequency = generate_matrix(rng, shape, diagonal_offset=7)
    column_scales = np.ones(shape[1])
    if shape[0] == shape[1]:
        column_scales[-1] = _ILL_CONDITIONED_SCALE
    return SinusoidalMatrix(mean * column_scales, amplitude * column_scales, frequency)
