"""An equation as the nodes see it under `measurement_noise`."""

import math
from typing import override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray, IntArray
from dcm.znn.equation.noise_levels import has_measured_derivatives
from dcm.znn.equation.operation_errors import OPERATION_ERROR
from dcm.znn.equation.recorded_samples import differentiate_rows
from dcm.znn.equation.reproducible_normals import generate_normals
from dcm.znn.equation.sample_source import Equation
from dcm.znn.equation.settings import EquationSettings
from dcm.znn.equation.time_series import ValueAndDerivative


class MeasuredEquation(Equation):
    """The samples of `noise_free` plus independent Gaussian noise in every real number.

    The derivatives are backward differences of the noisy samples, unless `measurement_noise` has levels for
    them: exact ones would give a model the noise-free change of the equation.
    """

    def __init__(
        self, settings: EquationSettings, noise_free: Equation, round_count: int | None, seed: int
    ) -> None:
        super().__init__(
            settings, noise_free.period, noise_free.recorded, noise_free.stored_format, round_count
        )
        self._levels, self._seed = settings.get_noise_levels(), seed
        self.has_exact_derivatives = has_measured_derivatives(self._levels)
        if self.has_exact_derivatives and not noise_free.has_exact_derivatives:
            raise InputError(
                f"measurement_noise has a level for a derivative, but {settings.samples} has no derivatives"
            )

    @override
    def _find_interval_fault(self, index: int) -> str | None:
        """The noise has no values between samples."""
        return None

    @override
    def _evaluate_samples(self, sample_indices: IntArray) -> tuple[FloatArray, dict[str, ValueAndDerivative]]:
        rows = np.clip(sample_indices - np.arange(3)[:, None], 0, self.max_round_count)
        required_rows, offsets = np.unique(
            rows[:1] if self.has_exact_derivatives else rows, return_inverse=True
        )
        _, exact_matrices = super()._evaluate_samples(required_rows)
        matrices = {}
        for name, (values, derivatives) in exact_matrices.items():
            values = self._add_noise(name, required_rows, values)[offsets]
            if self.has_exact_derivatives:
                derivatives = self._add_noise(f"d{name}", required_rows, derivatives)
                matrices[name] = ValueAndDerivative(values[0], derivatives[offsets[0]])
            else:
                matrices[name] = differentiate_rows(self.period, rows[0], *values)
        return self._compute_times(sample_indices), matrices

    @override
    def _bound_matrix_errors(
        self, times: FloatArray, matrices: dict[str, ValueAndDerivative]
    ) -> dict[str, ValueAndDerivative]:
        """Adding the noise to an inexact entry rounds once more. `bound_sample_errors` covers differences."""
        errors = super()._bound_matrix_errors(times, matrices)
        for name, matrix in matrices.items():
            value_error, derivative_error = (
                np.where(error > 0, error + OPERATION_ERROR * abs(array), error)
                for error, array in zip(errors[name], matrix, strict=True)
            )
            errors[name] = ValueAndDerivative(
                value_error, derivative_error if self.has_exact_derivatives else np.zeros_like(value_error)
            )
        return errors

    def _add_noise(self, name: str, sample_indices: IntArray, values: FloatArray) -> FloatArray:
        if not (level := self._levels.get(name)):
            return values
        key, entry_count = f"measurement_noise/{self._seed}/{name}", math.prod(values.shape[1:])
        return values + level * generate_normals(key, sample_indices.tolist(), entry_count).reshape(
            values.shape
        )
