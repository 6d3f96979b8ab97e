"""The campaign family `znn`: equations given as expressions, checked with numerics independent of dcm's."""

import random
from collections import Counter

import numpy as np
from scipy.special import chdtri

from dcm import registry
from dcm.consensus.round import RoundResult
from dcm.messages.serialization import Array, decode, unpack_matrix
from dcm.znn.screening_report import ACCEPTED, ScreeningReport
from fault_injection.invariants import InvariantViolation, RunOptions, check_marks, run_and_check
from fault_injection.random_equation import RandomZnnScenario, generate_znn_scenario
from fault_injection.random_scenario import list_builtin_rules


def generate_scenario(seed: int) -> RandomZnnScenario:
    rng = random.Random(seed)
    znn_scenario = generate_znn_scenario(seed, rng)
    screens = [name for name in list_builtin_rules(registry.screen) if name != "trust-region"]
    znn_scenario.scenario.settings["aggregation"] = {
        "screen": "verify" if seed % 5 else screens[seed // 5 % len(screens)],
        "weights": rng.choice(list_builtin_rules(registry.weighting)),
        "mixing": rng.choice([0, 0, 0, 0.4]),
    }
    return znn_scenario


def run_seed(seed: int, options: RunOptions) -> Counter[str]:
    znn_scenario = generate_scenario(seed)
    is_verified = znn_scenario.scenario.settings["aggregation"]["screen"] == "verify"
    return run_and_check(
        znn_scenario.scenario,
        options,
        ReferenceChecker(znn_scenario).check_round if is_verified else lambda round_result: None,
        # Every worker may lie or crash, and under a screen other than `verify`, X may diverge.
        lambda reason: reason.startswith("no group had a step") or (not is_verified and "diverged" in reason),
    )


class ReferenceChecker:
    """Checks each round of a run with the screen `verify`, by building every group's system P·step = b."""

    def __init__(self, znn_scenario: RandomZnnScenario) -> None:
        scenario, self._P, self._Q = znn_scenario
        self._scenario = scenario
        self._period: float = scenario.settings["period"]
        self._X = np.zeros(self._Q.mean.shape)
        noise_bound = scenario.settings["equation"]["noise"] * np.sqrt(chdtri(self._X.size, 1e-7))
        self._tolerance = noise_bound + 1e-10
        groups = range(1, len(scenario.settings["groups"]) + 1)
        self._previous_candidates = dict.fromkeys(groups, self._X)
        self._integrals = dict.fromkeys(groups, 0 * self._X)

    def check_round(self, round_result: RoundResult) -> None:
        round_number, X = round_result.record.round, self._X
        check_marks(self._scenario, round_result)
        P, dP = self._P.evaluate_with_derivative(round_number * self._period)
        Q, dQ = self._Q.evaluate_with_derivative(round_number * self._period)
        E, drift = P @ X - Q, self._period * (dQ - dP @ X)
        candidates = {}
        for group, worker_results, encoded_report in round_result.groups:
            report = decode(encoded_report, ScreeningReport)
            if (group_step := unpack_matrix(report.step)) is None:
                continue
            if group in self._previous_candidates:
                self._integrals[group] = self._integrals[group] + P @ self._previous_candidates[group] - Q
            b = {
                "znn1": drift - E,
                "znn2": drift - 0.5 * np.clip(E, -0.5, 0.5),
                "znn3": -E,
                "znn4": -E - self._integrals[group],
            }[self._scenario.settings["groups"][group - 1]["model"]]
            accepted_steps = [
                unpack_matrix(result.payload)
                for result, decision in zip(worker_results, report.decisions, strict=True)
                if decision == ACCEPTED
            ]
            for step in [group_step, *accepted_steps]:
                if step is None or not np.linalg.norm(P @ step - b) <= self._tolerance:
                    raise InvariantViolation(f"wrong step: group {group} uses one in round {round_number}")
            candidates[group] = X + group_step
        self._previous_candidates, self._X = candidates, round_result.content.solution
        _check_blend(round_result, candidates, X)


def _check_blend(round_result: RoundResult, candidates: dict[int, Array], previous_solution: Array) -> None:
    weights, solution = round_result.content.weights, round_result.content.solution
    blend, weight_sum = previous_solution, 1.0
    if candidates:
        blend = np.sum([weights[group - 1] * candidate for group, candidate in candidates.items()], axis=0)
        weight_sum = sum(weights[group - 1] for group in candidates)
    if weights.min() < 0 or abs(weight_sum - 1) > 1e-12 or abs(solution - blend).max() > 1e-12:
        raise InvariantViolation(
            f"wrong blend: X of round {round_result.record.round} is no convex combination of candidates"
        )
