"""The detection of a pole or a rank loss between two recorded samples.

There are no values between the samples, so a singularity is inferred from those around it: they must fit
c·φ(t − t₀) plus a cubic closely, for a singular function φ and a t₀ in the interval. A jump, an outlier or
noise does not fit. A rank loss is a logarithmic pole of the log volume of P.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from dcm.numerics.array_types import FloatArray, IntArray
from dcm.znn.equation.forms import Form
from dcm.znn.equation.recorded_samples import RecordedSamples
from dcm.znn.equation.singularity import CheckedSample, Singularity
from dcm.znn.equation.time_series import ValueAndDerivative

_SIDE_LENGTH = 6
_WINDOW_LENGTH = 2 * _SIDE_LENGTH
_MIN_SAMPLE_COUNT = 9
_BLOCK_LENGTH = 64
_MAX_MISFIT = 0.03
"""The limit on the residual, relative to the part of the values that the cubic leaves."""
_MAX_ONE_SIDED_MISFIT = 0.001
"""In the first and the last interval, a pole outside the file resembles one of higher order inside it."""
_POSITION_TOLERANCE = 0.03
"""In periods."""
_MIN_MULTIPLICITY = 0.3
_MIN_THIRD_DIFFERENCE = 1.1e-3
"""Relative to the entry. It excludes the rounding of the file's numbers."""
_DISTANCES = np.linspace(0, 0.5, 1001)
"""The candidates for the distance of t₀ from the nearer sample, in periods."""

type _SingularFunction = Callable[[FloatArray], FloatArray]


def _evaluate_log_pole(distances: FloatArray) -> FloatArray:
    return -np.log(abs(distances))


_ADDITIVE_POLES: tuple[_SingularFunction, ...] = (np.reciprocal, lambda d: d**-2, _evaluate_log_pole)


def _fit_singularity(
    values: FloatArray, left: int, function: _SingularFunction, min_coefficient: float = -np.inf
) -> float | None:
    """Return the position t₀ between `left` and `left` + 1 at which `function` fits `values`, if any."""
    if not np.isfinite(values).all():
        return None
    max_misfit = _MAX_MISFIT if 0 < left < len(values) - 2 else _MAX_ONE_SIDED_MISFIT
    fits = []
    for nearest, direction in (left, 1), (left + 1, -1):
        # The nearest value can be so large that it would hide any misfit, so it is checked separately.
        offsets = np.delete(np.arange(len(values)), nearest) - nearest
        other_values, cubics = values[nearest + offsets], np.vander(offsets, 4)
        cubic_fit = np.linalg.pinv(cubics)
        projector = np.eye(len(offsets)) - cubics @ cubic_fit
        terms = function(offsets - direction * _DISTANCES[:, None])
        projected_terms, projected_values = terms @ projector, other_values @ projector
        coefficients = projected_terms @ projected_values / np.square(projected_terms).sum(axis=1)
        residuals = np.linalg.norm(projected_values - coefficients[:, None] * projected_terms, axis=1)
        best = residuals.argmin()
        misfit, coefficient = residuals[best] / np.linalg.norm(projected_values), coefficients[best]
        background = cubic_fit[-1] @ (other_values - coefficient * terms[best])
        distance_range = np.maximum(_DISTANCES[best] + np.array([1, -1]) * _POSITION_TOLERANCE, 1e-30)
        ratios = (values[nearest] - background) / (coefficient * function(-direction * distance_range))
        is_exterior = best == 0 and nearest in (0, len(values) - 1)
        if (
            misfit < max_misfit
            and coefficient > min_coefficient
            and ratios[0] > 1 > ratios[1]
            and not is_exterior
        ):
            fits.append((misfit, float(nearest + direction * _DISTANCES[best])))
    return min(fits)[1] if fits else None


def _fit_pole(values: FloatArray, left: int) -> float | None:
    """A pole is a term of the entry, or a factor of any order."""
    for function in _ADDITIVE_POLES:
        if (position := _fit_singularity(values, left, function)) is not None:
            return position
    return _fit_singularity(np.log(abs(values)), left, _evaluate_log_pole, _MIN_MULTIPLICITY)


def _fit_rank_loss(log_volumes: FloatArray, left: int) -> float | None:
    return _fit_singularity(-log_volumes, left, _evaluate_log_pole, _MIN_MULTIPLICITY)


def _find_pole_candidates(values: FloatArray) -> IntArray:
    """Return the left row, matrix row and column wherever the third differences rise from both sides.

    A side with fewer than _SIDE_LENGTH values imposes no condition.
    """
    differences = np.diff(values, 3, axis=0)
    ratios = differences[1:] / differences[:-1]
    sizes = abs(differences) / _MIN_THIRD_DIFFERENCE
    is_candidate = np.ones((len(values) - 1, *values.shape[1:]), bool)
    margin = _SIDE_LENGTH - 1
    is_candidate[margin:] &= ((ratios[1:] > 2) & (ratios[:-1] > 1.2) & (sizes[2:] > abs(values[margin:])))[
        :-1
    ]
    is_candidate[:-margin] &= (
        (ratios[:-1] > 0)
        & (ratios[:-1] < 1 / 2)
        & (ratios[1:] > 0)
        & (ratios[1:] < 1 / 1.2)
        & (sizes[:-2] > abs(values[:-margin]))
    )[1:]
    return np.argwhere(is_candidate)


def _compute_log_volumes(P: FloatArray) -> FloatArray:
    if P.shape[1] != P.shape[2]:
        P = np.linalg.qr(P if P.shape[1] > P.shape[2] else P.mT, mode="r")
    return np.asarray(np.linalg.slogdet(P).logabsdet, np.float64)


class SingularityFit:
    """`batch_length` is the number of samples whose P fits in memory at once."""

    def __init__(self, form: Form, recorded: RecordedSamples, batch_length: int) -> None:
        self._form, self._recorded, self._batch_length = form, recorded, batch_length
        self._get_block = lru_cache(2)(self._find_block_singularities)

    def find_singularity(self, index: int, start: CheckedSample, end: CheckedSample) -> Singularity | None:
        """Search between the samples `index` − 1 and `index`, which are valid."""
        if self._recorded.sample_count < _MIN_SAMPLE_COUNT:
            return None
        return self._get_block((index - 1) // _BLOCK_LENGTH).get(index - 1)

    def _find_block_singularities(self, block_index: int) -> dict[int, Singularity]:
        """Return the singularities by the row that precedes them."""
        recorded, block_start = self._recorded, block_index * _BLOCK_LENGTH
        first_row = max(block_start - _WINDOW_LENGTH, 0)
        matrices = recorded.get_rows(first_row, block_start + _BLOCK_LENGTH + _WINDOW_LENGTH)
        singularities: dict[int, Singularity] = {}

        def fit_interval(
            fit: Callable[[FloatArray, int], float | None], series: FloatArray, left: int, name: str | None
        ) -> None:
            if (row := first_row + left) in singularities or row // _BLOCK_LENGTH != block_index:
                return
            start = max(min(left + 1 - _SIDE_LENGTH, len(series) - _WINDOW_LENGTH), 0)
            if (position := fit(series[start : start + _WINDOW_LENGTH], left - start)) is not None:
                t = recorded.start_time + (first_row + start + position) * recorded.period
                singularities[row] = Singularity(t, name)

        with np.errstate(all="ignore"):
            for name, values in matrices.items():
                for left, i, j in _find_pole_candidates(values).tolist():
                    fit_interval(_fit_pole, values[:, i, j], left, self._form.format_entry_name(name, i, j))
            log_volumes = self._compute_operator_volumes(list(matrices.values()))
            # A zero of multiplicity m makes this sum of two second differences at least m·log 9.
            convexities = np.convolve(log_volumes, [1, -1, -1, 1], "valid")
            for left in 0, *(np.flatnonzero(convexities > 0.5) + 1).tolist(), len(log_volumes) - 2:
                fit_interval(_fit_rank_loss, log_volumes, left, None)
        return singularities

    def _compute_operator_volumes(self, matrices: Sequence[FloatArray]) -> FloatArray:
        """Return the log volume of P for each row of the form's `matrices`."""
        log_volumes = []
        for start in range(0, len(matrices[0]), self._batch_length):
            batch = [values[start : start + self._batch_length] for values in matrices]
            # The derivatives are not used, so the values stand in for them.
            P, _ = self._form.convert_to_linear(*map(ValueAndDerivative, batch, batch, strict=True))
            log_volumes.append(_compute_log_volumes(P.value))
        return np.concatenate(log_volumes)
