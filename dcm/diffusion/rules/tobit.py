"""`tobit-newton`: nodes average a quadratic model of the Tobit log-likelihood, so there is no step size.

With eta = ln sigma, the state is the packed system [[H, c], [c', j]] [w; eta] = [b; q]. Each reading adds
its second-order expansion at the node's current fit. The gain decays as 2 / n, which discounts the
expansions that were made at poor fits.

With a per-node sigma, a node keeps c, j and q in SIGMA_ROW of its memory, and shares only the H and b that
remain after eliminating eta.

For the first 2L rounds (L weights) the state is the mean of xx' for x = [u; d], whose least-squares fit is
the initial fit. A node whose readings have no residual variance by then continues that mean locally, in
GRAM_ROW of its memory, until they do.

A fit of a file with many weights solves the system less often, and eventually only after each pass. Solving
costs L^3 / 6 multiplications. Also, a fit that moves within a pass gives too little weight to the rows that
come next, whose residuals then inflate sigma by about L / (rows * passes).
"""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from dcm.diffusion.kernel_types import NodeState, RuleDimensions, Sample
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.sources.sample_source import SampleSource
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.numerics.elimination import (
    PIVOT_TOLERANCE,
    back_substitute,
    get_packed_length,
    triangulate_system,
    unpack_system,
)
from dcm.numerics.normal_distribution import (
    compute_exp,
    compute_likelihood_derivatives,
    compute_log,
    get_censoring_side,
)
from dcm.numerics.vector_operations import compute_dot_product, copy_vector
from dcm.registry import adapt_rule
from dcm.regression.terms import MAX_TERM_COUNT

GRAM_ROW, SIGMA_ROW = range(2)
WARM_UP_ROUNDS_PER_WEIGHT = 2
CONSTANT_GAIN_ROUNDS_PER_WEIGHT = 20
MAX_WEIGHTS_SOLVED_EVERY_ROUND = 30
GRAM_DISCARDED = -1.0
"""Replaces the fraction of rounds with a reading in GRAM_ROW, once the estimate is that of the state."""

ForgettingRate = Annotated[float, Field(ge=0, le=0.5)]


def get_state_length(dimensions: RuleDimensions) -> int:
    return get_packed_length(dimensions.inputs + 1)


def get_scratch_shape(dimensions: RuleDimensions) -> tuple[int, int]:
    return dimensions.inputs + 3, dimensions.inputs + 2


def _resolve_arguments(arguments: dict[str, Any], source: SampleSource) -> dict[str, Any]:
    if source.inputs > MAX_TERM_COUNT:
        raise InputError(f"tobit-newton supports up to {MAX_TERM_COUNT} weights, not {source.inputs}")
    if arguments["forgetting"] * source.inputs > 0.5:
        raise InputError(
            f"estimator.forgetting = {arguments['forgetting']:g} retains too few readings for "
            f"{source.inputs} weights: use at most 0.5 / {source.inputs}"
        )
    # A string argument is a compile-time constant. As a count of memory rows, both values share one kernel.
    memory_row_count = 1 + (arguments["sigma"] == "per-node")
    max_solve_interval = 1
    is_large_static_model = source.inputs > MAX_WEIGHTS_SOLVED_EVERY_ROUND and not arguments["forgetting"]
    if is_large_static_model and isinstance(source, FileSource) and source.may_defer_solving:
        max_solve_interval = source.rounds_per_pass
    return arguments | {"sigma": memory_row_count, "max_solve_interval": max_solve_interval}


def _compute_inverse_gain(round_number: int, size: int) -> float:
    """Return the approximate number of rounds that the state spans, without `forgetting`."""
    decaying_rounds = max(0, round_number - CONSTANT_GAIN_ROUNDS_PER_WEIGHT * size)
    return WARM_UP_ROUNDS_PER_WEIGHT * size + decaying_rounds / 2


def _has_per_node_sigma(node: NodeState) -> bool:
    return len(node.memory) > SIGMA_ROW


def _is_initialized(node: NodeState, state: FloatArray) -> bool:
    """Return whether j > 0. SIGMA_ROW holds c, 0, q and j."""
    j = node.memory[SIGMA_ROW, len(node.estimate) + 1] if _has_per_node_sigma(node) else state[-2]
    return bool(j > 0.0)


def _add_outer_product(
    old_state: FloatArray, new_state: FloatArray, decay: float, left: FloatArray, right: FloatArray
) -> None:
    """Set new_state = decay old_state + left right', on packed systems."""
    start = 0
    for i in range(len(left)):
        factor, tail = left[i], right[i:]
        old_row, new_row = old_state[start : start + len(tail)], new_state[start : start + len(tail)]
        for k in range(len(tail)):
            new_row[k] = decay * old_row[k] + factor * tail[k]
        start += len(tail)


def update_state(
    node: NodeState,
    sample: Sample,
    fit: FloatArray,
    old_state: FloatArray,
    new_state: FloatArray,
    forgetting: float,
) -> None:
    """Add one reading to `old_state`, giving `new_state`. `fit` solves `old_state`: w, then sigma."""
    u, size, n = sample.regressor, len(sample.regressor), node.round
    left, right = node.scratch[0, : size + 1], node.scratch[1, : size + 2]
    is_missing = math.isnan(sample.measurement)
    d = 0.0 if is_missing else min(max(sample.measurement, node.lower), node.upper)
    warm_up_rounds = WARM_UP_ROUNDS_PER_WEIGHT * size
    gain = max(forgetting, 1.0 / _compute_inverse_gain(n, size))
    if n < warm_up_rounds or not _is_initialized(node, old_state):
        if n >= warm_up_rounds:
            for i in range(len(old_state)):
                new_state[i] = (1.0 - gain) * old_state[i]
            old_state = new_state = node.memory[GRAM_ROW]
        rate = 0.0 if is_missing else 1.0 / (n + 1)
        for i in range(size):
            left[i], right[i] = rate * u[i], u[i]
        left[size], right[size], right[size + 1] = rate * d, d, 0.0
        _add_outer_product(old_state, new_state, n / (n + 1), left, right)
        new_state[-1] += rate  # the fraction of rounds that had a reading
        return

    decay, weight, precision = 1.0 - gain, 0.0 if is_missing else gain, 1.0 / fit[size]
    side = get_censoring_side(d, node.lower, node.upper)
    eta, mean = compute_log(fit[size]), compute_dot_product(u, fit)
    t = (mean - d) * precision
    slope, curvature = compute_likelihood_derivatives(t, side)
    for i in range(size):
        left[i], right[i] = weight * precision * u[i], curvature * precision * u[i]
    left[size], right[size] = -weight * t, -curvature * t
    right[size + 1] = curvature * (mean * precision - t * eta) + slope
    uncensored_weight = weight if side == 0 else 0.0
    if _has_per_node_sigma(node):
        _update_reduced_state(node, old_state, new_state, decay, uncensored_weight, eta)
    else:
        _add_outer_product(old_state, new_state, decay, left, right)
        new_state[-2] += uncensored_weight
        new_state[-1] += uncensored_weight * (eta - 1.0)


def _update_reduced_state(
    node: NodeState,
    old_state: FloatArray,
    new_state: FloatArray,
    decay: float,
    uncensored_weight: float,
    eta: float,
) -> None:
    """Undo the elimination of eta from [H | b], add the reading in `node.scratch`, and eliminate again."""
    size = len(node.estimate) - 1
    left, right = node.scratch[0], node.scratch[1]
    border, old_border = node.memory[SIGMA_ROW], node.scratch[2, : size + 2]
    copy_vector(border, old_border)
    old_scale = decay / border[size + 2]
    for i in range(size):
        border[i] = decay * border[i] + left[size] * right[i]
    border[size + 1] = (
        decay * border[size + 1] + left[size] * right[size + 1] + uncensored_weight * (eta - 1.0)
    )
    border[size + 2] = decay * border[size + 2] + left[size] * right[size] + uncensored_weight
    right[size], start, new_scale = 0.0, 0, 1.0 / border[size + 2]
    for i in range(size):
        length = size + 2 - i
        old_row, new_row = old_state[start : start + length], new_state[start : start + length]
        reading_tail, old_tail, new_tail = right[i:], old_border[i:], border[i:]
        a, b, c = left[i], old_scale * old_border[i], new_scale * border[i]
        for k in range(len(new_row)):
            new_row[k] = decay * old_row[k] + a * reading_tail[k] + b * old_tail[k] - c * new_tail[k]
        start += length
    new_state[-2] = new_state[-1] = 0.0


def solve_state(node: NodeState, state: FloatArray, fit: FloatArray) -> None:
    """Write the solution of `state` to `fit`. In the last warm-up round this also replaces `state`."""
    size, system = len(fit) - 1, node.scratch
    remaining_warm_up = WARM_UP_ROUNDS_PER_WEIGHT * size - 1 - node.round
    if remaining_warm_up >= 0:
        copy_vector(state, node.memory[GRAM_ROW])
    if remaining_warm_up == 0:
        for i in range(len(state)):
            state[i] = 0.0
    if remaining_warm_up >= 0 or not _is_initialized(node, state):
        _fit_least_squares(node, state, fit, remaining_warm_up <= 0)
    if remaining_warm_up > 0 or not state[0] > 0.0:
        return
    unpack_system(state, system, size + 1)
    triangulate_system(system, size + 1, PIVOT_TOLERANCE)
    previous_sigma, is_determined = fit[size], system[size, size] > 0.0
    back_substitute(system, size + 1, fit)
    eta = fit[size]
    if _has_per_node_sigma(node):
        border, is_determined = node.memory[SIGMA_ROW], _is_initialized(node, state)
        eta = (border[size + 1] - compute_dot_product(border[:size], fit)) / border[size + 2]
    fit[size] = compute_exp(min(max(eta, -200.0), 200.0)) if is_determined else previous_sigma


def _fit_least_squares(node: NodeState, state: FloatArray, fit: FloatArray, may_initialize: bool) -> None:
    """Fit by least squares. Once the residual variance v is positive, add [G_uu | G_ud] / v to `state`."""
    size, system, gram = len(fit) - 1, node.scratch, node.memory[GRAM_ROW]
    unpack_system(gram, system, size + 1)
    triangulate_system(system, size + 1, PIVOT_TOLERANCE)
    back_substitute(system, size, fit)
    reading_fraction = gram[-1]
    variance = system[size, size] / reading_fraction if reading_fraction > 0.0 else 0.0
    fit[size] = math.sqrt(variance)
    has_enough_readings = reading_fraction * (node.round + 1) >= 0.75 * WARM_UP_ROUNDS_PER_WEIGHT * size
    if not (may_initialize and variance > 0.0 and has_enough_readings):
        return
    start = 0
    for i in range(size):
        for k in range(size - i):
            state[start + k] += gram[start + k] / variance
        start += size + 2 - i
        state[start - 1] += gram[start - 2] / variance
    j, q = 2.0 * reading_fraction, reading_fraction * compute_log(variance)
    if _has_per_node_sigma(node):
        node.memory[SIGMA_ROW, size + 1], node.memory[SIGMA_ROW, size + 2] = q, j
    else:
        state[-2], state[-1] = j, q


def _is_solve_due(node: NodeState, max_interval: int) -> bool:
    """Return whether this round ends a pass, or a shorter interval of about half the state's span."""
    span, interval = _compute_inverse_gain(node.round, len(node.estimate) - 1), 1
    while 2 * interval <= span:
        interval *= 2
    round_count = node.round + 1
    return round_count % max_interval == 0 or (interval < max_interval and round_count % interval == 0)


def _write_estimate(node: NodeState, *, max_solve_interval: int) -> None:
    gram = node.memory[GRAM_ROW]
    if gram[-1] == GRAM_DISCARDED and not _is_solve_due(node, max_solve_interval):
        return
    solve_state(node, node.shared, node.estimate)
    is_past_warm_up = node.round >= WARM_UP_ROUNDS_PER_WEIGHT * (len(node.estimate) - 1)
    if max_solve_interval > 1 and is_past_warm_up and _is_initialized(node, node.shared):
        gram[-1] = GRAM_DISCARDED


def _count_multiplications(dimensions: RuleDimensions, mean_peers: float) -> float:
    return dimensions.inputs**3 / 6 + (6 + mean_peers) * dimensions.inputs**2 / 2


@adapt_rule(
    shared=get_state_length,
    estimate=lambda dimensions: dimensions.inputs + 1,
    memory=lambda dimensions: (dimensions.settings["sigma"], get_state_length(dimensions)),
    scratch=get_scratch_shape,
    settle=_write_estimate,
    prepare=_resolve_arguments,
    multiplications=_count_multiplications,
    sigma=True,
    any_length=True,
)
def tobit_newton(
    node: NodeState,
    sample: Sample,
    *,
    sigma: Literal["common", "per-node"] = "common",
    forgetting: ForgettingRate = 0.0,
) -> None:
    """`forgetting` is a lower bound on the gain: the state then spans about 1 / forgetting rounds."""
    update_state(node, sample, node.estimate, node.shared, node.message, forgetting)
