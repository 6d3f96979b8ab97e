"""The centralised Tobit fit, by Newton's method in w and ln sigma. It is bit-identical on every machine."""

from typing import NamedTuple

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.numerics.elimination import PIVOT_TOLERANCE, back_substitute, triangulate_system
from dcm.numerics.normal_distribution import SQRT_2_PI, compute_exp, compute_log
from dcm.numerics.vector_operations import compute_dot_product
from dcm.regression.observations import Observations
from dcm.regression.terms import predict_latent
from dcm.regression.tobit_likelihood import QuadraticModel, build_quadratic_model

MAX_ITERATIONS = 500
DECREMENT_TOLERANCE = 1e-10
"""The iteration ends below this Newton decrement: the squared length of the step, in standard errors."""
SMALL_DECREMENT = 1e-2
"""Below this, rounding can hide a gain in likelihood, so a step that lowers the decrement is accepted."""
SPAN_TOLERANCE = 1e-6
"""Relative to the terms that cancel if a vector is in the span of a singular matrix."""


class BatchFit(NamedTuple):
    weights: FloatArray
    standard_errors: FloatArray  # for independent rows
    sigmas: FloatArray  # indexed by node
    sigma_errors: FloatArray
    log_likelihood: float
    log_sigmas: FloatArray  # one per node, or a common one


class NewtonIterate(NamedTuple):
    """A point (w, ln sigma), its log-likelihood, and the Newton step from it."""

    weights: FloatArray
    log_sigmas: FloatArray
    log_likelihood: float
    system: FloatArray  # the system for w after eliminating ln sigma, triangulated
    borders: FloatArray  # as in QuadraticModel
    weight_step: FloatArray
    log_sigma_step: FloatArray
    decrement: float


class NewtonSearch(NamedTuple):
    """Newton's method with step halving, for a caller that evaluates each proposed point."""

    current: NewtonIterate
    step_scale: float = 1.0

    @property
    def is_singular(self) -> bool:
        return not np.diag(self.current.system)[:-1].all()

    @property
    def is_converged(self) -> bool:
        return not self.is_singular and self.current.decrement < DECREMENT_TOLERANCE

    def propose_point(self) -> tuple[FloatArray, FloatArray]:
        """Return the next w and ln sigma to evaluate."""
        current, step_scale = self
        return (
            current.weights + step_scale * current.weight_step,
            current.log_sigmas + step_scale * current.log_sigma_step,
        )

    def apply_evaluation(self, proposed: NewtonIterate | None) -> NewtonSearch:
        """Move to the proposed point, or halve the step. `proposed` is None if its evaluation overflowed."""
        if proposed and (
            proposed.log_likelihood > self.current.log_likelihood
            or proposed.decrement < self.current.decrement < SMALL_DECREMENT
        ):
            return NewtonSearch(proposed)
        return NewtonSearch(self.current, self.step_scale / 2)


def compute_batch_fit(
    file_name: str, rows: Observations, node_count: int, has_per_node_sigma: bool
) -> BatchFit:
    """Maximise the likelihood. The standard errors are derived from its curvature at the maximum."""
    pooled_rows = rows._replace(nodes=np.zeros_like(rows.nodes))
    weights, log_sigmas = _fit_least_squares(pooled_rows)
    optimum = _maximise_likelihood(file_name, pooled_rows, weights, log_sigmas)
    if has_per_node_sigma:
        log_sigmas = np.repeat(optimum.log_sigmas, node_count)
        optimum = _maximise_likelihood(file_name, rows, optimum.weights, log_sigmas)
    return create_fit(optimum, node_count, int(rows.is_uncensored.sum()))


def create_fit(optimum: NewtonIterate, node_count: int, uncensored_count: int) -> BatchFit:
    sigmas = np.array([compute_exp(log_sigma) for log_sigma in optimum.log_sigmas])
    c, j = optimum.borders[:, :-2], optimum.borders[:, -1]
    log_sigma_errors = np.sqrt(1 / j + compute_inverse_forms(optimum.system, c / j[:, None]))
    return BatchFit(
        weights=optimum.weights,
        standard_errors=np.sqrt(compute_inverse_forms(optimum.system, np.eye(len(optimum.weights)))),
        sigmas=np.resize(sigmas, node_count),
        sigma_errors=np.resize(sigmas * log_sigma_errors, node_count),
        log_likelihood=optimum.log_likelihood - compute_log(SQRT_2_PI) * uncensored_count,
        log_sigmas=optimum.log_sigmas,
    )


def build_least_squares_system(rows: Observations) -> FloatArray:
    """Return the sum of [uu' | u reading], in the layout of `numerics.elimination`."""
    uncensored = rows._replace(nodes=np.zeros_like(rows.nodes), sides=np.zeros_like(rows.sides))
    return build_quadratic_model(uncensored, np.zeros(rows.regressors.shape[1]), np.zeros(1)).system


def _fit_least_squares(pooled_rows: Observations) -> tuple[FloatArray, FloatArray]:
    """Return the initial w and ln sigma, which ignore censoring."""
    regressors, values, nodes, _ = pooled_rows
    weights = _solve_system(build_least_squares_system(pooled_rows))
    # np.bincount sums in row order, on every machine.
    squared_error = np.bincount(nodes, (values - predict_latent(regressors, weights)) ** 2)[0]
    return weights, np.array([compute_log(squared_error / len(values)) / 2])


def _maximise_likelihood(
    file_name: str, rows: Observations, weights: FloatArray, log_sigmas: FloatArray
) -> NewtonIterate:
    search = NewtonSearch(_evaluate_iterate(rows, weights, log_sigmas))
    for _ in range(MAX_ITERATIONS):
        if search.is_singular:
            break
        if search.is_converged:
            return search.current
        search = search.apply_evaluation(_evaluate_iterate(rows, *search.propose_point()))
    advice = (
        'the readings of one node may be constant: set sigma = "common"'
        if len(log_sigmas) > 1
        else "use fewer inputs"
    )
    raise InputError(f"{file_name}: the likelihood has no well-defined maximum; {advice}")


def _evaluate_iterate(rows: Observations, weights: FloatArray, log_sigmas: FloatArray) -> NewtonIterate:
    return solve_newton_step(build_quadratic_model(rows, weights, log_sigmas), weights, log_sigmas)


@np.errstate(all="ignore")
def solve_newton_step(model: QuadraticModel, weights: FloatArray, log_sigmas: FloatArray) -> NewtonIterate:
    """`model` is the expansion at (`weights`, `log_sigmas`). Its system is overwritten."""
    log_likelihood, system, borders = model
    gradient, size = system[:-1, -1].copy(), len(weights)
    eliminate_sigmas(system, borders)
    weight_step = _solve_system(system)
    log_sigma_step = (borders[:, size] - predict_latent(borders[:, :size], weight_step)) / borders[:, -1]
    decrement = compute_dot_product(gradient, weight_step)
    decrement += compute_dot_product(borders[:, size], log_sigma_step)
    return NewtonIterate(
        weights, log_sigmas, log_likelihood, system, borders, weight_step, log_sigma_step, decrement
    )


def eliminate_sigmas(system: FloatArray, borders: FloatArray) -> None:
    """Reduce the `system` of a QuadraticModel in place, to the one for w alone."""
    for border in borders:
        system[:-1] -= np.outer(border[:-2], border[:-1] / border[-1])


def _solve_system(system: FloatArray) -> FloatArray:
    """Triangulate `system` in place, and return its solution."""
    solution = np.zeros(len(system) - 1)
    triangulate_system(system, len(solution), PIVOT_TOLERANCE)
    back_substitute(system, len(solution), solution)
    return solution


def compute_inverse_forms(system: FloatArray, vectors: FloatArray) -> FloatArray:
    """Return v' H^-1 v for each row v of `vectors`, where `system` holds the triangulated H.

    If H is singular, the result is infinite for a v outside its span.
    """
    remainder, magnitudes, forms = vectors.copy(), abs(vectors), np.zeros(len(vectors))
    for i in range(len(system) - 1):
        if pivot := system[i, i]:
            forms += remainder[:, i] ** 2 / pivot
            projection = np.outer(remainder[:, i] / pivot, system[i, i + 1 : -1])
            remainder[:, i + 1 :] -= projection
            magnitudes[:, i + 1 :] += abs(projection)
        else:
            forms[abs(remainder[:, i]) > SPAN_TOLERANCE * magnitudes[:, i]] = np.inf
    return forms
