"""The next X from a record's reports: the groups' candidates, integrals, weights and scores."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dcm.consensus.computation import GroupResults
from dcm.errors import InputError
from dcm.messages.serialization import unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_score
from dcm.znn.problems.box import Box
from dcm.znn.problems.problem import IntegralState
from dcm.znn.round_state import RoundState
from dcm.znn.screening_report import (
    ScreeningReport,
)
from dcm.znn.trust_region.history import RegionHistory


class Candidate(NamedTuple):
    """A group's latest X + θ, and the round that produced it. Initially the initial X, with round −1."""

    X: FloatArray
    round_number: int


class Blend(NamedTuple):
    """The next X, the weights and scores of all groups, and the state from which the next round starts."""

    X: FloatArray
    weights: Sequence[float]
    scores: Sequence[float]
    candidates: Sequence[Candidate]
    integral_states: dict[int, IntegralState]
    region_history: RegionHistory | None = None


def _sum_weighted(
    weights: Sequence[float], candidates: Sequence[Candidate], default: FloatArray
) -> FloatArray:
    terms = [weight * candidate.X for weight, candidate in zip(weights, candidates, strict=True) if weight]
    return sum(terms[1:], terms[0]) if terms else default


class Blender(NamedTuple):
    """`candidates` are those from before the round of `state`."""

    state: RoundState
    candidates: Sequence[Candidate]

    def blend_groups(self, groups: Sequence[GroupResults], reports: Sequence[ScreeningReport]) -> Blend:
        box = self.state.setup.problem.get_step_box(self.state.X)
        candidates, integral_states, residuals = self._update_candidates(groups, reports, box)
        weights, scores = self._compute_weights(residuals)
        X = _sum_weighted(weights, candidates, self.state.X)
        # Rounding can put a blend of feasible candidates outside the bounds.
        return Blend(box.clip(X) if box else X, weights, scores, candidates, integral_states)

    def blend_in_region(self, history: RegionHistory) -> Blend:
        """Without any candidate, X is the reference, so that the error bound holds in that round too."""
        candidates = list(self.candidates)
        weights, scores = [0.0] * len(candidates), [math.nan] * len(candidates)
        for group, (X, weight, score) in history.blend_groups().items():
            candidates[group - 1] = Candidate(X, self.state.round_number)
            weights[group - 1], scores[group - 1] = weight, score
        assert history.reference is not None
        X = _sum_weighted(weights, candidates, history.reference)
        return Blend(X, weights, scores, candidates, {}, history)

    def _update_candidates(
        self, groups: Sequence[GroupResults], reports: Sequence[ScreeningReport], box: Box | None
    ) -> tuple[list[Candidate], dict[int, IntegralState], dict[int, FloatArray | None]]:
        """Return the next candidates and integral states, and the residuals for `_compute_weights`."""
        state, problem = self.state, self.state.setup.problem
        candidates = list(self.candidates)
        # With anti-windup, a round without a step resets the integral.
        integral_states = {
            group: IntegralState(integral if problem.is_linear else np.zeros_like(integral), None)
            for group, (integral, _) in state.integral_states.items()
        }
        residuals: dict[int, FloatArray | None] = {}
        for group_results, report in zip(groups, reports, strict=True):
            if (step := unpack_matrix(report.step, state.setup.shape)) is None:
                continue
            group, F = group_results.group, unpack_matrix(report.residual, problem.residual_shape)
            previous, X = candidates[group - 1], box.clip(state.X + step) if box else state.X + step
            candidates[group - 1] = Candidate(X, state.round_number)
            residuals[group - 1] = (
                None if F is None or previous.round_number < 0 else problem.project_residual(F, previous.X)
            )
            if group in integral_states:
                integral_states[group] = IntegralState(self._update_integral(group, F, report), X)
        return candidates, integral_states, residuals

    def _update_integral(self, group: int, F: FloatArray | None, report: ScreeningReport) -> FloatArray:
        """Add the F that the group's workers added in this round, and subtract the step's shortfall."""
        integral, candidate = self.state.integral_states[group]
        if candidate is not None:
            integral = np.zeros_like(integral) if F is None else integral + F
        shortfall = unpack_matrix(report.shortfall)
        return integral if shortfall is None else integral - shortfall

    def _compute_weights(self, residuals: Mapping[int, FloatArray | None]) -> tuple[list[float], list[float]]:
        """Return the weights and scores of all groups.

        `residuals` has an entry for each group with a step, by zero-based index. It is None for a group
        without an earlier candidate, which has no score and gets weight 0, unless no group has a score.
        """
        scored_residuals = {index: residual for index, residual in residuals.items() if residual is not None}
        scores = {index: compute_score(residual) for index, residual in scored_residuals.items()}
        shares = dict.fromkeys(residuals, 1.0)
        if scores and (weighting := self.state.setup.weighting):
            output = weighting(list(scored_residuals.values()), list(scores.values()))
            if np.shape(output) != (len(scores),) or not (min(output) >= 0 and 0 < sum(output) < math.inf):
                raise InputError(
                    f"a weighting must return one finite share per group ({len(scores)}), "
                    "non-negative and not all 0"
                )
            shares = dict(zip(scores, output, strict=True))
        total, group_indices = math.fsum(shares.values()), range(len(self.candidates))
        weights = [shares[index] / total if index in shares else 0.0 for index in group_indices]
        return weights, [scores.get(index, math.nan) for index in group_indices]
