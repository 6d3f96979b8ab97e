"""Iterations from 1: the likelihood's expansion at one point, in variables standardised by pooled moments.

The entries are the log-likelihood, the packed system and the border of the `QuadraticModel`, and then flags
whose totals count sites: an overflow, each of ROW_CHECKS, and a deviant scale of each numeric column.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dcm.errors import ProtocolViolation
from dcm.federated.masking import ONE, decode_fixed, encode_fixed
from dcm.federated.settings import ROW_CHECKS, SiteDataSettings
from dcm.federated.site_diagnostics import SiteDiagnostics, compute_mean
from dcm.messages.serialization import encode_floats
from dcm.numerics.array_types import FloatArray
from dcm.numerics.elimination import get_packed_length, unpack_system
from dcm.numerics.normal_distribution import compute_exp, compute_log
from dcm.regression.diagnostics import MIN_INFLUENCE, OUTLIER_THRESHOLD
from dcm.regression.observations import Observations
from dcm.regression.terms import predict_latent
from dcm.regression.tobit_likelihood import QuadraticModel, build_quadratic_model

DEVIANT_SCALE_FACTOR = 10.0
"""A site's column is deviant if its root mean square is this many times below that of all sites' rows."""
DEVIANT_LOG_FACTOR = 20.0
"""A logarithmic target is deviant if the geometric means differ by this factor."""


class EvaluationPoint(NamedTuple):
    """The pooled moments of the variables, and a point (w, ln sigma) of the standardised model."""

    row_count: float
    means: FloatArray
    deviations: FloatArray
    weights: FloatArray
    log_sigmas: FloatArray

    def encode(self) -> bytes:
        return encode_floats(np.hstack(self))

    @classmethod
    def decode(cls, settings: SiteDataSettings, data: bytes) -> Self:
        lengths = [1, len(settings.variables), len(settings.variables), len(settings.terms), 1]
        if len(data) != 8 * sum(lengths) or not np.isfinite(values := np.frombuffer(data, "<f8")).all():
            raise ProtocolViolation("annex", f"the parameters are not {sum(lengths)} finite numbers")
        row_count, *arrays = np.split(values.astype(np.float64), np.cumsum(lengths[:-1]))
        return cls(float(row_count[0]), *arrays)

    def compute_transform(self, has_constant: bool) -> tuple[FloatArray, FloatArray]:
        """Return the offset and scale of each term, and then of the target. A power of 2 scales exactly."""
        spreads = self.deviations if has_constant else np.maximum(self.deviations, abs(self.means))
        scales = np.ldexp(1.0, np.frexp(spreads)[1])
        if not has_constant:
            return np.zeros_like(scales), scales
        return np.append(0.0, self.means), np.append(1.0, scales)


def count_evaluation_entries(settings: SiteDataSettings) -> int:
    return _count_model_entries(len(settings.terms)) + 1 + len(ROW_CHECKS) + len(settings.numeric_columns)


def _count_model_entries(term_count: int) -> int:
    return 1 + get_packed_length(term_count) + term_count + 2


class Evaluator:
    """Evaluates a site's rows. It keeps them standardised by the moments of the last point."""

    def __init__(self, settings: SiteDataSettings, rows: Observations, diagnostics: SiteDiagnostics) -> None:
        self._diagnostics = diagnostics
        self._settings = settings
        self._rows = self._standardised_rows = rows
        self._moments = b""
        self._scale_flags: list[bool] = []

    @np.errstate(all="ignore")
    def compute_entries(self, point: EvaluationPoint) -> list[int]:
        if self._moments != (moments := encode_floats(np.append(point.means, point.deviations))):
            self._moments, self._standardised_rows = moments, self._standardise_rows(point)
            self._scale_flags = [self._is_deviant(point, column) for column in self._settings.numeric_columns]
        size = len(point.weights)
        log_likelihood, system, borders = build_quadratic_model(
            self._standardised_rows, point.weights, point.log_sigmas
        )
        values = np.hstack([log_likelihood, system[np.triu_indices(size, m=size + 1)], borders[0]])
        try:
            entries = [*map(encode_fixed, values.tolist()), 0]
        except OverflowError:
            entries = [*[0] * len(values), ONE]
        return entries + [ONE * flag for flag in (*self._check_rows(point), *self._scale_flags)]

    def _standardise_rows(self, point: EvaluationPoint) -> Observations:
        offsets, scales = point.compute_transform(self._settings.constant)
        regressors = self._rows.regressors - offsets[:-1]
        regressors /= scales[:-1]
        return self._rows._replace(
            regressors=regressors, values=(self._rows.values - offsets[-1]) / scales[-1]
        )

    def _check_rows(self, point: EvaluationPoint) -> list[bool]:
        """Return a flag for each of ROW_CHECKS."""
        rows, fit = self._standardised_rows, self._diagnostics.fit
        residuals = rows.values - predict_latent(rows.regressors, point.weights)
        _, scales = point.compute_transform(self._settings.constant)
        flags = {
            "outlier": self._has_outliers(point, residuals * compute_exp(-point.log_sigmas[0])),
            "deviant-site": fit is not None and fit.is_deviant(residuals[fit.row_indices] * scales[-1]),
            "unmarked-limit": self._diagnostics.has_unmarked_limit,
        }
        return [flags[check] and check not in (self._settings.skip_checks or ()) for check in ROW_CHECKS]

    def _has_outliers(self, point: EvaluationPoint, t: FloatArray) -> bool:
        """Whether outliers would raise the pooled sigma by about MIN_INFLUENCE. `t` are residuals in sigmas.

        Outliers can attract the pooled fit, or inflate its sigma, so that only the site's own fit shows them.
        """
        pooled_distances = t[(abs(t) > OUTLIER_THRESHOLD) & (self._rows.sides * t >= 0)].tolist()
        own_distances = [outlier.distance or 0.0 for outlier in self._diagnostics.outliers]
        return any(
            np.square([0.0, *distances]).cumsum()[-1] > 2 * MIN_INFLUENCE * point.row_count
            for distances in (pooled_distances, own_distances)
        )

    def _is_deviant(self, point: EvaluationPoint, column: str) -> bool:
        settings, index = self._settings, self._settings.variables.index(column)
        if column in (settings.varying_scale or ()):
            return False
        is_target, mean = column == settings.target, point.means[index]
        values = self._rows.values if is_target else self._rows.regressors[:, index + settings.constant]
        if is_target and settings.transform:
            return bool(abs(compute_mean(values) - mean) > compute_log(DEVIANT_LOG_FACTOR))
        if is_target and not self._rows.is_uncensored.any():
            return False
        mean_square = compute_mean(values * values)
        pooled_mean_square = mean * mean + point.deviations[index] * point.deviations[index]
        return bool(0 < mean_square * DEVIANT_SCALE_FACTOR**2 < pooled_mean_square)


class PooledEvaluation(NamedTuple):
    """The totals of an iteration from 1. Each count is a number of sites."""

    model: QuadraticModel
    overflow_count: int
    finding_counts: Sequence[int]
    """For each of ROW_CHECKS, and then for the scale of each numeric column."""

    @classmethod
    def decode(cls, settings: SiteDataSettings, totals: Sequence[int], site_count: int) -> Self | None:
        """Return None if no set of rows has these totals."""
        size = len(settings.terms)
        model_size = _count_model_entries(size)
        if not all(total % ONE == 0 and 0 <= total <= ONE * site_count for total in totals[model_size:]):
            return None
        values = np.array(list(map(decode_fixed, totals[:model_size])))
        system, borders = np.zeros((size + 1, size + 1)), values[None, -size - 2 :]
        unpack_system(values[1:], system, size)
        if np.diag(system).min() < 0 or borders[0, -1] < 0:
            return None
        overflow_count, *finding_counts = (total // ONE for total in totals[model_size:])
        return cls(QuadraticModel(float(values[0]), system, borders), overflow_count, finding_counts)
