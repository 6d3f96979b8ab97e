"""Screens, applied within one group: `screen(steps, case, *, parameters) -> Screening`.

`steps` is a stack of at least one finite matrix of the expected shape, ordered by worker. Every aggregator
and the auditor evaluate the screen again, so it must be a pure function. The trait `state=True`
lets it carry one matrix per group from round to round: `Screening.state` becomes the next `case.state`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from dcm.consensus.computation import ValidationStage
from dcm.numerics.array_types import BoolArray, FloatArray
from dcm.registry import screen
from dcm.znn.norms import compute_norms
from dcm.znn.step_system import StepSystem

TrimFraction = Annotated[float, Field(ge=0, lt=0.5)]


class Screening(NamedTuple):
    """Which steps are used, and which count toward silencing their worker. The others are dropped."""

    accepted: BoolArray | bool = True
    marked: BoolArray | bool = False
    step: FloatArray | None = None
    """The group's step. The default is the mean of the accepted steps."""
    state: FloatArray | None = None
    """The next `case.state`, for a screen with the trait `state=True`. None leaves it unchanged."""


@dataclass(frozen=True)
class ScreeningContext:
    """The inputs of a screen other than the steps. `system` is built on first access."""

    _get_system: Callable[[], StepSystem]
    stage: ValidationStage
    results: Sequence[FloatArray] = ()
    """What each worker sent: its step or, for an iterative model, one column per iteration."""
    workers: Sequence[str] = ()
    """The name of each step's worker."""
    state: FloatArray | None = None
    """The group's latest certified `Screening.state`, read-only. None until the screen has returned one."""

    @property
    def system(self) -> StepSystem:
        return self._get_system()


def _compute_median(values: FloatArray) -> FloatArray:
    """Return the median along the first axis. np.median is ten times slower on arrays this small."""
    sorted_values, count = np.sort(values, axis=0), len(values)
    result: FloatArray = (sorted_values[(count - 1) // 2] + sorted_values[count // 2]) / 2
    return result


def _compare_with_rounding(
    residuals: FloatArray, allowance: float, steps: FloatArray, system: StepSystem, stage: ValidationStage
) -> tuple[BoolArray, BoolArray]:
    """Return which of `residuals` are within the stage's acceptance bounds, and which exceed a mark bound."""
    excess = compute_norms(residuals) - allowance

    is_negligible = excess <= min(2**stage, 16 - 2 * stage) * system.min_rounding_bound
    if system.min_rounding_bound < math.inf and is_negligible.all():  # the usual case needs no error analysis
        return is_negligible, ~is_negligible

    def compare_excess(excess: FloatArray, bounds: FloatArray | float) -> tuple[BoolArray, BoolArray]:
        is_within = (excess <= 2**stage * bounds) & (bounds < math.inf)
        return np.asarray(is_within), excess > (16 - 2 * stage) * bounds

    accepted, marked = compare_excess(excess, system.compute_rounding_bounds(steps))
    if (weight := system.rounding_bounds.weight) is not None:
        weighted_excess = compute_norms(weight @ residuals) - allowance
        is_within, is_beyond = compare_excess(weighted_excess, system.rounding_bounds.weighted_bound)
        accepted, marked = accepted & is_within, marked | is_beyond
    return accepted | compare_excess(excess, system.min_rounding_bound)[0], marked


def _verify_steps(
    steps: FloatArray, system: StepSystem, stage: ValidationStage
) -> tuple[BoolArray, BoolArray]:
    residuals = system.compute_residuals(steps)
    return _compare_with_rounding(residuals, system.noise_allowance, steps, system, stage)


def _verify_iterations(result: FloatArray, case: ScreeningContext) -> tuple[bool, bool]:
    """Check each step against the system at the worker's own point, up to the first that is not accepted."""
    is_marked = False  # after the audit's stage, a step can satisfy both thresholds
    for system, step in case.system.iterate_systems(result):
        accepted, marked = _verify_steps(step[None], system, case.stage)
        is_marked |= bool(marked[0])
        if not accepted[0]:
            return False, is_marked
    return True, is_marked


@screen
def verify(steps: FloatArray, case: ScreeningContext) -> Screening:
    """Check each step's residual. This needs no honest majority, which open registration cannot guarantee.

    With the residual norm d, the rounding bound T and the noise allowance N: accept if d ≤ T + N, and mark
    if d > 16T + N. Later stages accept up to 2T, 4T and 8T, and confirm marks above 14T, 12T and 10T.
    """
    system = case.system
    if system.step is not None and not system.covers_model_error:
        return cluster(steps, case)
    if system.iteration_count == 1:
        return Screening(*_verify_steps(steps, system, case.stage))
    distinct_results = {result.tobytes(): result for result in case.results}
    decisions = {key: _verify_iterations(result, case) for key, result in distinct_results.items()}
    accepted, marked = np.array([decisions[result.tobytes()] for result in case.results]).T
    return Screening(accepted, marked)


@screen
def cluster(steps: FloatArray, case: ScreeningContext, *, radius: PositiveFloat = 6.0) -> Screening:
    """The paper's screen: mark steps more than `radius` median distances from the coordinate-wise median."""
    if steps.tobytes() == steps[0].tobytes() * len(steps):  # without noise, honest steps are identical
        return Screening()
    center = _compute_median(steps)
    distances = compute_norms(steps - center)
    is_outlier = distances > max(
        radius * float(_compute_median(distances)), 1e-9 * float(compute_norms(center[None])[0])
    )
    if not (is_outlier.any() and case.system.covers_model_error):
        return Screening(~is_outlier, is_outlier)
    # If most workers round alike, the median distance is zero, and rounding alone makes a step an outlier.
    is_near, is_far = _compare_with_rounding(
        case.system.A @ (steps - center), 0.0, steps, case.system, case.stage
    )
    return Screening(~is_outlier | is_near, is_outlier & is_far)


@screen
def none(steps: FloatArray, case: ScreeningContext) -> Screening:
    """The mean of all steps."""
    return Screening()


@screen
def median(steps: FloatArray, case: ScreeningContext) -> Screening:
    """The coordinate-wise median (Yin et al., 2018)."""
    return Screening(step=_compute_median(steps))


@screen
def trimmed_mean(steps: FloatArray, case: ScreeningContext, *, trim: TrimFraction = 0.2) -> Screening:
    """The coordinate-wise mean without the fraction `trim` at each end (Yin et al., 2018)."""
    trim_count = int(trim * len(steps))
    return Screening(step=np.sort(steps, axis=0)[trim_count : len(steps) - trim_count].mean(axis=0))


@screen
def geometric_median(steps: FloatArray, case: ScreeningContext) -> Screening:
    """The minimizer of the sum of distances, by Weiszfeld's iteration with Vardi and Zhang's modification."""
    center = _compute_median(steps)
    for _ in range(100):
        offsets = steps - center
        distances = compute_norms(offsets)
        is_distinct = distances > 0
        if not is_distinct.any():
            break
        min_distance = distances[is_distinct].min()
        weights = min_distance / distances[is_distinct]
        weighted_offset = (weights[:, None, None] * offsets[is_distinct]).sum(axis=0)
        gradient_norm = float(compute_norms(weighted_offset[None])[0]) / min_distance
        coincident_count = np.count_nonzero(~is_distinct)
        if gradient_norm <= coincident_count:
            break
        center = center + (1 - coincident_count / gradient_norm) * weighted_offset / weights.sum()
    return Screening(step=center)


def _select_by_krum_score(steps: FloatArray, faulty_count: int, selected_count: int) -> Screening:
    """A step's score is the sum of the squared distances to its n − f − 2 nearest neighbors."""
    neighbor_count = max(1, len(steps) - faulty_count - 2)
    scores = [(np.sort(compute_norms(steps - step))[1 : neighbor_count + 1] ** 2).sum() for step in steps]
    accepted = np.zeros(len(steps), dtype=bool)
    accepted[np.argsort(scores, kind="stable")[:selected_count]] = True
    return Screening(accepted)


@screen
def krum(steps: FloatArray, case: ScreeningContext, *, trim: TrimFraction = 0.2) -> Screening:
    """The step nearest to its n − f − 2 neighbors, with f = ⌊`trim`·n⌋ (Blanchard et al., 2017)."""
    return _select_by_krum_score(steps, int(trim * len(steps)), 1)


@screen
def multi_krum(steps: FloatArray, case: ScreeningContext, *, trim: TrimFraction = 0.2) -> Screening:
    """Drop the f = ⌊`trim`·n⌋ steps farthest from their n − f − 2 neighbors (Blanchard et al., 2017)."""
    faulty_count = int(trim * len(steps))
    return _select_by_krum_score(steps, faulty_count, len(steps) - faulty_count)


@screen(state=True)
def centered_clipping(
    steps: FloatArray,
    case: ScreeningContext,
    *,
    threshold: PositiveFloat | None = None,
    iterations: Annotated[int, Field(ge=1, le=100)] = 1,
) -> Screening:
    """v ← v + mean((θ − v) min(1, `threshold` / ‖θ − v‖)), from the last v or 0 (Karimireddy et al., 2021).

    Without `threshold`, each iteration uses the median of ‖θ − v‖, which fits any units.
    """
    center = np.zeros(steps.shape[1:]) if case.state is None else case.state
    for _ in range(iterations):
        offsets = steps - center
        distances = compute_norms(offsets)
        limit = threshold or _compute_median(distances)
        factors = np.divide(limit, distances, out=np.ones(len(steps)), where=distances > limit)
        center = center + (factors[:, None, None] * offsets).mean(axis=0)
    return Screening(step=center, state=center)


@screen
def trust_region(
    steps: FloatArray, case: ScreeningContext, *, radius: Annotated[float, Field(ge=0, le=1e6)] = 1.5
) -> Screening:
    """Accept every step, whatever its model, and project it onto a region around a public reference.

    The projection and the workers' weights span all groups, so `dcm.znn.trust_region` computes them.
    """
    return Screening()
