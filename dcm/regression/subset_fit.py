"""The fit of some of the rows, and how far any row lies from it. It is bit-identical on every machine."""

from typing import NamedTuple

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import BoolArray, FloatArray
from dcm.numerics.elimination import triangulate_system
from dcm.regression.batch_fit import build_least_squares_system, compute_batch_fit, compute_inverse_forms
from dcm.regression.observations import Observations
from dcm.regression.rank_check import RANK_TOLERANCE
from dcm.regression.terms import predict_latent

MIN_RESIDUAL_DEGREES = 5
"""With fewer uncensored rows beyond the weights, sigma is too uncertain to judge other rows by."""
MIN_CORRECTED_RESIDUAL = 3.0
"""In sigmas. The leverage of a row with a smaller residual changes no decision, so it is not computed."""


class SubsetFit(NamedTuple):
    weights: FloatArray  # 0 for a term that the subset does not determine, such as a rare level's indicator
    sigmas: FloatArray  # indexed by node; a node outside the subset has the median
    gram: FloatArray  # the sum of uu' over the uncensored rows, triangulated

    def compute_residuals(self, rows: Observations) -> FloatArray:
        """Return each reading's distance from its prediction, in sigmas. It is 0 if censoring explains it."""
        differences = (rows.values - predict_latent(rows.regressors, self.weights)) / self.sigmas[rows.nodes]
        return np.where(rows.is_uncensored, abs(differences), np.maximum(rows.sides * differences, 0.0))

    def compute_studentized_residuals(self, rows: Observations) -> FloatArray:
        """Allow for the error of the prediction, which is infinite outside the span of the subset."""
        residuals = self.compute_residuals(rows)
        is_large = residuals > MIN_CORRECTED_RESIDUAL
        residuals[is_large] /= np.sqrt(1 + compute_inverse_forms(self.gram, rows.regressors[is_large]))
        return residuals


@np.errstate(all="ignore")
def fit_subset(
    rows: Observations, is_included: BoolArray, node_count: int, has_per_node_sigma: bool = False
) -> SubsetFit | None:
    """Return None if the included rows determine no fit."""
    subset, size = rows.select_rows(is_included), rows.regressors.shape[1]
    uncensored = subset.select_rows(subset.is_uncensored)
    if len(uncensored.values) < size + MIN_RESIDUAL_DEGREES or not np.ptp(uncensored.values):
        return None
    gram = build_least_squares_system(uncensored)
    triangulate_system(gram, size, RANK_TOLERANCE)
    if not (is_determined := np.diag(gram)[:-1] > 0).any():
        return None
    is_present = np.bincount(subset.nodes, minlength=node_count) > 0
    subset = subset._replace(
        regressors=np.ascontiguousarray(subset.regressors[:, is_determined]),
        nodes=(np.cumsum(is_present) - 1)[subset.nodes],
    )
    try:
        fit = compute_batch_fit("subset", subset, int(is_present.sum()), has_per_node_sigma)
    except InputError:
        return None
    weights, sigmas = np.zeros(size), np.full(node_count, np.median(fit.sigmas))
    weights[is_determined], sigmas[is_present] = fit.weights, fit.sigmas
    return SubsetFit(weights, sigmas, gram)
