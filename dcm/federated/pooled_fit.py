"""The fit as a function of each iteration's totals. It is bit-identical on every machine.

Newton's method is invariant under the standardisation, so it takes the steps of the batch fit. The totals
may be arbitrary, since a site may lie: no value of them raises an exception.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from dcm.federated.evaluation import EvaluationPoint, PooledEvaluation
from dcm.federated.masking import MAX_MAGNITUDE, ONE
from dcm.federated.moments import PooledMoments
from dcm.federated.settings import ROW_CHECKS, SiteDataSettings
from dcm.federated.summary import Finding, VerdictCode
from dcm.numerics.array_types import FloatArray
from dcm.numerics.elimination import back_substitute, triangulate_system
from dcm.numerics.normal_distribution import compute_log
from dcm.numerics.vector_operations import compute_dot_product
from dcm.regression.batch_fit import (
    SMALL_DECREMENT,
    BatchFit,
    NewtonSearch,
    compute_inverse_forms,
    create_fit,
    solve_newton_step,
)
from dcm.regression.rank_check import MIN_DEPENDENCY, RANK_TOLERANCE

MIN_SQUARE_SUM = 2.0**-190
"""A smaller sum of squares has too few significant bits in fixed point."""
MIN_RELATIVE_DEVIATION = 1e-13
"""A variable that deviates from its mean by a smaller fraction differs by rounding alone."""
SEPARATION_PIVOT_RATIO = 0.7
"""Near a maximum the curvature settles. Along a direction without one, each step divides it by about e."""


@dataclass(frozen=True)
class PooledFit:
    settings: SiteDataSettings
    site_count: int
    max_iterations: int
    iteration: int = 0
    """The iteration whose totals come next."""
    moments: PooledMoments | None = None
    point: EvaluationPoint | None = None
    """The point that `iteration` evaluates."""
    search: NewtonSearch | None = None
    verdict_code: VerdictCode | None = None
    """None until the fit has ended."""
    causes: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    estimate: BatchFit | None = None
    """In the units of the files. None unless the iteration has converged."""

    def end(self, verdict_code: VerdictCode, causes: Sequence[str] = ()) -> PooledFit:
        return replace(self, verdict_code=verdict_code, causes=causes)

    @np.errstate(all="ignore")
    def apply_totals(self, totals: Sequence[int]) -> PooledFit:
        fit = replace(self, iteration=self.iteration + 1)
        if max(map(abs, totals)) > self.site_count * int(MAX_MAGNITUDE) * ONE:
            return fit.end("invalid-totals")
        if self.point:
            evaluation = PooledEvaluation.decode(self.settings, totals, self.site_count)
            fit = fit._apply_evaluation(self.point, evaluation) if evaluation else fit.end("invalid-totals")
        else:
            moments = PooledMoments.decode(self.settings, totals)
            fit = (
                replace(fit, moments=moments)._start_search(moments) if moments else fit.end("invalid-totals")
            )
        if fit.point and not fit.verdict_code and not np.isfinite(np.hstack(fit.point)).all():
            return fit.end("invalid-totals")
        return fit

    def _start_search(self, moments: PooledMoments) -> PooledFit:
        """Check the rank, and start from the least-squares fit, which ignores censoring."""
        settings, size = self.settings, len(self.settings.terms)
        if (square_sums := np.diag(moments.centred_gram)[1:]).min() < -MIN_SQUARE_SUM:
            return self.end("invalid-totals")
        if moments.uncensored_count <= size:
            return self.end("too-few-rows")
        deviations = np.sqrt(square_sums.clip(min=0) / moments.row_count)
        point = EvaluationPoint(moments.row_count, moments.means[1:], deviations, np.zeros(size), np.zeros(1))
        offsets, scales = point.compute_transform(settings.constant)
        gram = moments.centred_gram if settings.constant else moments.gram[1:, 1:]
        rounding_errors = MIN_RELATIVE_DEVIATION * offsets
        min_pivots = np.maximum(MIN_SQUARE_SUM, moments.row_count * rounding_errors * rounding_errors)
        names = [*settings.terms, settings.target]
        if (is_constant := np.diag(gram) <= min_pivots).any():
            return self.end("constant", [names[int(is_constant.argmax())]])

        system = np.pad(gram / np.outer(scales, scales), (0, 1))
        triangulate_system(system, size + 1, RANK_TOLERANCE)
        if (is_dependent := np.diag(system)[:-1] * scales * scales <= min_pivots).any():
            return self.end("collinear", _list_dependency(system, int(is_dependent.argmax()), names))
        weights = np.zeros(size)
        back_substitute(system, size, weights)
        log_sigmas = np.array([compute_log(system[size, size] / moments.row_count) / 2])
        return replace(self, point=point._replace(weights=weights, log_sigmas=log_sigmas))

    def _apply_evaluation(self, point: EvaluationPoint, evaluation: PooledEvaluation) -> PooledFit:
        proposed = None
        if not evaluation.overflow_count:
            proposed = solve_newton_step(evaluation.model, point.weights, point.log_sigmas)
        if self.search:
            search = self.search.apply_evaluation(proposed)
        elif proposed:
            search = NewtonSearch(proposed)
        else:  # at the least-squares fit, the squared residuals sum to the row count
            return self.end("invalid-totals")
        fit, current = replace(self, search=search), search.current
        if not current.decrement > -SMALL_DECREMENT:
            return fit.end("invalid-totals")
        is_last = search.is_converged or self.iteration > self.max_iterations
        pivots = np.diag(current.system)[:-1]
        is_flat = pivots == 0
        if is_last and self.search and current.decrement < SMALL_DECREMENT:
            is_flat |= pivots < SEPARATION_PIVOT_RATIO * np.diag(self.search.current.system)[:-1]
        if is_flat.any():
            return fit.end("separated", [self.settings.terms[is_flat.argmax()]])
        if search.is_converged:
            return fit._finish_fit(point, search, evaluation)
        if is_last:
            return fit.end("iteration-limit")
        weights, log_sigmas = search.propose_point()
        return replace(fit, point=point._replace(weights=weights, log_sigmas=log_sigmas))

    def _finish_fit(
        self, point: EvaluationPoint, search: NewtonSearch, evaluation: PooledEvaluation
    ) -> PooledFit:
        assert self.moments
        settings, uncensored_count = self.settings, self.moments.uncensored_count
        standardised = create_fit(search.current, 1, uncensored_count)
        offsets, scales = point.compute_transform(settings.constant)
        target_scale = scales[-1]
        jacobian = np.diag(target_scale / scales[:-1])
        jacobian[0] -= offsets[:-1] * np.diag(jacobian)  # the offsets are 0 unless term 0 is the constant
        weights = np.array([compute_dot_product(row, standardised.weights) for row in jacobian])
        weights[0] += offsets[-1]
        estimate = BatchFit(
            weights=weights,
            standard_errors=np.sqrt(compute_inverse_forms(search.current.system, jacobian)),
            sigmas=standardised.sigmas * target_scale,
            sigma_errors=standardised.sigma_errors * target_scale,
            log_likelihood=standardised.log_likelihood - uncensored_count * compute_log(target_scale),
            log_sigmas=standardised.log_sigmas + compute_log(target_scale),
        )
        spreads = np.hstack([estimate.standard_errors, estimate.sigmas, estimate.sigma_errors])
        if not (
            np.isfinite(np.hstack([*estimate, weights / estimate.standard_errors])).all() and spreads.all()
        ):
            return self.end("invalid-totals")
        findings = [Finding(code="units", column=column) for column in self.moments.mixed_unit_columns]
        checks = [Finding(code=code, column=settings.target) for code in ROW_CHECKS]
        checks += [Finding(code="scale", column=column) for column in settings.numeric_columns]
        findings += [
            Finding(code=check["code"], column=check["column"], sites=site_count)
            for check, site_count in zip(checks, evaluation.finding_counts, strict=True)
            if site_count
        ]
        return replace(self, estimate=estimate, findings=findings).end("spoiled" if findings else "converged")


def _list_dependency(system: FloatArray, index: int, names: Sequence[str]) -> list[str]:
    """Return the name of column `index` of a triangulated Gram matrix, then those that it follows from."""
    coefficients = np.zeros(index)
    back_substitute(system, index, coefficients)
    return [names[index], *compress(names, abs(coefficients) > MIN_DEPENDENCY)]
