"""What a site finds in its own rows. It sends only masked flags, which are equal on every machine."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dcm.federated.settings import SiteDataSettings
from dcm.numerics.array_types import FloatArray, IntArray
from dcm.regression.diagnostics import Anomaly, find_anomalies, sample_rows
from dcm.regression.observations import Observations
from dcm.regression.subset_fit import fit_subset
from dcm.regression.terms import predict_latent

MIN_FITTED_ROWS_PER_WEIGHT = 5
"""With fewer uncensored rows, a site's own fit is too uncertain to judge the pooled fit by."""
OFFSET_WEIGHT = 0.25
"""Sites commonly differ by a constant, so an offset of two sigmas counts like a difference of one."""
ESTIMATION_ERROR_FACTOR = 10.0
"""A fit of p weights to n rows has a mean squared error of sigma² p / n: allow 10 times that."""

MIN_TIED_ROWS, TIE_FACTOR, TIE_NEIGHBOUR_COUNT = 8, 5, 10
"""An extreme reading is a limit if it occurs 8 times, and 5 times as often as each of the next 10 values.
One of those is exempt, since it may be a second limit."""


class SiteFit(NamedTuple):
    """The fit of one site's rows without their outliers, in the units of the file."""

    row_indices: IntArray
    """A sample of the uncensored rows."""
    residuals: FloatArray
    max_square_difference: float

    def is_deviant(self, pooled_residuals: FloatArray) -> bool:
        """Whether the pooled predictions differ from this fit's by more than sigma (root mean square)."""
        differences = pooled_residuals - self.residuals
        offset = compute_mean(differences)
        differences -= offset
        square_difference = compute_mean(differences * differences) + OFFSET_WEIGHT * offset * offset
        return square_difference > self.max_square_difference


class SiteDiagnostics(NamedTuple):
    outliers: Sequence[Anomaly]
    fit: SiteFit | None
    has_unmarked_limit: bool

    @classmethod
    @np.errstate(all="ignore")
    def compute(cls, settings: SiteDataSettings, rows: Observations) -> Self:
        has_unmarked_limit = _has_tied_extreme(rows.values[rows.is_uncensored])
        if settings.constant:  # an offset such as that of an epoch time would look like collinearity
            offsets = np.append(0.0, rows.regressors[0, 1:])
            rows = rows._replace(regressors=rows.regressors - offsets, values=rows.values - rows.values[0])
        outliers = find_anomalies(rows, None, 1, has_per_node_sigma=False)
        return cls(outliers, _fit_site(rows, outliers), has_unmarked_limit)


def compute_mean(values: FloatArray) -> float:
    """Unlike `mean`, `cumsum` sums in the same order on every machine."""
    return float(values.cumsum()[-1]) / len(values)


def _fit_site(rows: Observations, outliers: Sequence[Anomaly]) -> SiteFit | None:
    is_inlier = np.ones(len(rows.values), np.bool_)
    is_inlier[[outlier.rows[0] for outlier in outliers]] = False
    indices = sample_rows(is_inlier)
    sample, size = rows.select_rows(indices), rows.regressors.shape[1]
    if (uncensored_count := int(sample.is_uncensored.sum())) < MIN_FITTED_ROWS_PER_WEIGHT * size:
        return None
    if not (fit := fit_subset(sample, np.ones(len(indices), np.bool_), 1)):
        return None
    residuals = sample.values - predict_latent(sample.regressors, fit.weights)
    sigma, error_fraction = float(fit.sigmas[0]), ESTIMATION_ERROR_FACTOR * size / uncensored_count
    is_uncensored = sample.is_uncensored
    return SiteFit(indices[is_uncensored], residuals[is_uncensored], sigma * sigma * (1 + error_fraction))


def _has_tied_extreme(readings: FloatArray) -> bool:
    _, counts = np.unique(readings, return_counts=True)
    return len(counts) > TIE_NEIGHBOUR_COUNT and any(
        ordered[0] >= max(MIN_TIED_ROWS, TIE_FACTOR * np.sort(ordered[1 : TIE_NEIGHBOUR_COUNT + 1])[-2])
        for ordered in (counts, counts[::-1])
    )
