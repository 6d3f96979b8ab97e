"""The state that `trust-region` carries between rounds, and the projection and weighting that advance it.

It follows from certified findings by elementwise arithmetic alone, so it is identical on every machine.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.screening_report import RegionFindings

ERROR_WINDOW_LENGTH = 8
SCORE_DECAY = 0.95
_MAX_RESIDUAL_NORM = 1e150
"""A larger norm counts as this one, because its square could overflow."""


class GroupCandidates(NamedTuple):
    """The accepted workers of one report, and the stack of their projected candidates."""

    workers: Sequence[str]
    candidates: FloatArray


class GroupBlend(NamedTuple):
    X: FloatArray
    weight: float
    score: float
    """The square root of the lowest score of its workers, which is in the units of a residual."""


@dataclass(frozen=True)
class RegionHistory:
    reference: FloatArray | None = None
    """The previous round's R."""
    reference_errors: Sequence[Sequence[float]] = ()
    """The values of e before that of `reference`, oldest first. Each has one entry per norm."""
    unscored: Mapping[int, GroupCandidates] = field(default_factory=dict)
    """The previous round's projected candidates, by group."""
    scores: Mapping[str, float] = field(default_factory=dict)

    def compute_radii(self, radius: float, latest_errors: Sequence[float]) -> FloatArray:
        """Return ρ for each norm."""
        return np.asarray(radius * np.max([*self.reference_errors, latest_errors], axis=0), np.float64)

    def add_round(
        self, findings: RegionFindings, reference: FloatArray, groups: Mapping[int, GroupCandidates]
    ) -> RegionHistory:
        """Score `unscored` by `findings`, and give each new worker of `groups` the largest score."""
        scores = dict(self.scores)
        names = (name for group in self.unscored.values() for name in group.workers)
        for name, residual_norm in zip(names, findings.residual_norms, strict=True):
            r = min(residual_norm, _MAX_RESIDUAL_NORM)
            scores[name] = SCORE_DECAY * scores[name] + (1 - SCORE_DECAY) * (r * r)
        max_score = max(scores.values(), default=0.0)
        for group in groups.values():
            for name in group.workers:
                scores.setdefault(name, max_score)
        errors = (*self.reference_errors, findings.reference_errors)[1 - ERROR_WINDOW_LENGTH :]
        return RegionHistory(reference, errors, groups, scores)

    def blend_groups(self) -> dict[int, GroupBlend]:
        """Return the weighted mean and the total weight of the candidates of each group of `unscored`."""
        means, totals, min_scores = [], [], []
        for workers, candidates in self.unscored.values():
            scores = [self.scores[name] for name in workers]
            total = math.fsum(shares := _compute_shares(scores))
            terms = (np.array(shares) / total)[:, None, None] * candidates
            means.append(np.add.accumulate(terms)[-1])  # unlike that of `sum`, its order is defined
            totals.append(total)
            min_scores.append(min(scores))
        shares = [total * share for total, share in zip(totals, _compute_shares(min_scores), strict=True)]
        total = math.fsum(shares)
        return {
            group: GroupBlend(mean, share / total, math.sqrt(score))
            for group, mean, share, score in zip(self.unscored, means, shares, min_scores, strict=True)
        }


def project_candidates(candidates: FloatArray, reference: FloatArray, factors: Sequence[float]) -> FloatArray:
    """Return R + α (C − R) for each C and its α."""
    projected: FloatArray = reference + np.array(factors)[:, None, None] * (candidates - reference)
    return projected


def _compute_shares(scores: Sequence[float]) -> list[float]:
    """Return (s_min / s)² for each score s. Scores of 0 share all the weight."""
    min_score = min(scores, default=0.0)
    ratios = [1.0 if score == min_score else min_score / score for score in scores]
    return [ratio * ratio for ratio in ratios]
