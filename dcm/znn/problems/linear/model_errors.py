"""Propagation of the rounding errors in the samples through a model, to the residual A θ − b of its step."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.bounded_matrix import EPSILON, BoundedMatrix
from dcm.znn.equation import Equation, Sample
from dcm.znn.norms import compute_norm

type SampleGetter = Callable[[int], Sample]
type ResidualFunction = Callable[[SampleGetter], Any]
"""Returns A θ − b for the honest θ, with A and b computed from the given samples."""

_MATRIX_NAMES = Sample._fields[1:]
_NOISE_PROBE_SIZES = np.geomspace(3e-9, 3e-8, 12).tolist()
"""Relative changes of the samples. Their squares are near machine epsilon, so curvature does not show."""
_NOISE_MARGIN = 4


def bound_model_error(
    compute_residual: ResidualFunction, equation: Equation, weight: FloatArray | None = None
) -> float:
    """Return a running error bound, for a model that uses only the operations of BoundedMatrix."""

    def get_bounded_sample(index: int) -> Sample:
        t, *matrices = equation.get_sample(index)
        bounded: list[Any] = list(
            map(
                BoundedMatrix,
                map(compute_norm, matrices),
                equation.bound_sample_errors(index, weight),
                strict=True,
            )
        )
        return Sample(t, *bounded)

    # The addition converts a result that does not depend on the samples.
    return float((BoundedMatrix(0.0, 0.0) + compute_residual(get_bounded_sample)).error)


def measure_model_error(compute_residual: ResidualFunction, equation: Equation) -> float:
    """Return the counterpart of `bound_model_error` for any model, by evaluating it on perturbed samples."""
    samples: dict[int, Sample] = {}

    def record_sample(index: int) -> Sample:
        return samples.setdefault(index, equation.get_sample(index))

    def measure_change(replacements: dict[int, Sample]) -> FloatArray:
        try:
            perturbed = compute_residual(lambda index: replacements.get(index) or equation.get_sample(index))
        except Exception:  # a perturbed sample may be outside the model's domain
            return np.full(np.shape(residual), np.nan)
        return np.asarray(perturbed - residual, np.float64)

    with np.errstate(all="ignore"):
        residual = compute_residual(record_sample)
        input_error = sum(
            _compute_max_norm(
                measure_change({index: perturbed}) for perturbed in _perturb_matrix(sample, name, error)
            )
            for index, sample in samples.items()
            for name, error in zip(_MATRIX_NAMES, equation.bound_sample_errors(index), strict=True)
        )
        # A second difference cancels the model's response to its inputs, and leaves its own rounding.
        scale_samples = partial(_scale_samples, samples)
        own_error = _compute_max_norm(
            measure_change(scale_samples(1 + size)) + measure_change(scale_samples(1 - size))
            for size in _NOISE_PROBE_SIZES
        )
    return input_error + _NOISE_MARGIN * own_error


def measure_error_shift(compute_value: Callable[[float], FloatArray], error_bound: float) -> float:
    """Return the change of a value when each entry of E is shifted by up to `error_bound`.

    It is a bound for a monotonic activation, even one with an infinite slope, such as a root at 0.
    """
    value = compute_value(0.0)
    changes = [np.zeros_like(value)]
    for shift in error_bound, -error_bound:
        with np.errstate(all="ignore"), suppress(Exception):  # E + shift may be outside the model's domain
            changes.append(abs(compute_value(shift) - value))
    return compute_norm(np.fmax.reduce(changes))


def _perturb_matrix(sample: Sample, name: str, error: float) -> Iterator[Sample]:
    """Move every entry by the bound on the whole matrix, in both directions, with equal and random signs."""
    matrix = getattr(sample, name)
    if size := error + 4 * EPSILON * compute_norm(matrix):
        random_signs = np.sign(np.random.default_rng(0).random(matrix.shape) - 0.5)
        for signs, direction in product((1.0, random_signs), (size, -size)):
            yield sample._replace(**{name: matrix + direction * signs})


def _scale_samples(samples: dict[int, Sample], factor: float) -> dict[int, Sample]:
    return {
        index: Sample(sample.t, *(factor * matrix for matrix in sample[1:]))
        for index, sample in samples.items()
    }


def _compute_max_norm(matrices: Iterator[FloatArray]) -> float:
    """Matrices that contain NaN are ignored."""
    return float(np.fmax.reduce([0.0, *map(compute_norm, matrices)]))
