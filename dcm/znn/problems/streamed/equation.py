"""The Equation of a window of samples."""

from collections.abc import Collection
from copy import copy
from functools import cached_property, lru_cache, partial
from typing import NoReturn, Self, override

import numpy as np

from dcm.numerics.array_types import FloatArray, IntArray
from dcm.znn.equation import Equation, EquationSettings, Sample, compute_linear_residual
from dcm.znn.equation.forms import Form
from dcm.znn.equation.pseudoinverse import solve_system
from dcm.znn.equation.rounding_block import MetricErrors, RoundingBlock, SampleErrors
from dcm.znn.equation.time_series import ValueAndDerivative
from dcm.znn.norms import compute_score
from dcm.znn.problems.streamed.sample_layout import SampleLayout
from dcm.znn.problems.streamed.sample_times import (
    bound_derivative_error,
    differentiate_values,
    select_derivative_intervals,
)
from dcm.znn.problems.streamed.window import SampleWindow

_CACHE_SIZE = 12
"""The samples of one window, and a few from before it."""


class DecodedSample:
    """What depends on one sample alone, so that consecutive windows share it. The arrays are read-only."""

    def __init__(self, form: Form, layout: SampleLayout, payload: bytes) -> None:
        self.t = layout.unpack_time(payload)
        self._form = form
        self.matrices = {
            name: ValueAndDerivative(matrix[None], np.zeros((1, *matrix.shape)))
            for name, matrix in zip(layout.shapes, layout.read_matrices(payload), strict=True)
        }
        self._system = form.convert_to_linear(*self.matrices.values())
        self.P, self.Q = (_make_read_only(matrix.value[0]) for matrix in self._system)
        self._rounding_blocks: dict[float | None, RoundingBlock] = {}

    @cached_property
    def solution(self) -> FloatArray:
        return _make_read_only(solve_system(*self._system).value[0])

    @cached_property
    def determinant_sign(self) -> float:
        """It is 1 unless P is square. Rounding cannot change it for a usable sample."""
        return float(np.linalg.slogdet(self.P).sign) if len(self.P) == len(self.P.T) else 1.0

    def get_rounding_block(self, scale: float | None) -> RoundingBlock:
        """The matrices are exact, and so are their derivatives of 0."""
        if scale not in self._rounding_blocks:
            errors = _create_zero_errors(self.matrices)
            self._rounding_blocks[scale] = RoundingBlock(self._form, self.matrices, errors, (), scale)
        return self._rounding_blocks[scale]


class StreamEquation(Equation):
    """`settings` has a placeholder for each matrix, which gives the shapes and is never evaluated."""

    def __init__(self, settings: EquationSettings, period: float, layout: SampleLayout) -> None:
        super().__init__(settings, period)
        self.has_exact_derivatives = False
        self.decode_sample = lru_cache(_CACHE_SIZE)(partial(DecodedSample, self._form, layout))
        self.preconditioner_scale = None
        self._window: SampleWindow | None = None
        self._samples: dict[int, Sample] = {}

    def bind_window(self, window: SampleWindow, preconditioner_scale: float | None) -> Self:
        equation = copy(self)
        equation._window, equation._samples = window, {}
        equation.preconditioner_scale = preconditioner_scale
        return equation

    @property
    def window(self) -> SampleWindow:
        assert self._window is not None, "a stream has no samples until a window is bound"
        return self._window

    @override
    def get_sample(self, index: int) -> Sample:
        if (sample := self._samples.get(index)) is None:
            if len(self._samples) >= _CACHE_SIZE:
                self._samples.clear()
            self._samples[index] = sample = self._compute_sample(index)
        return sample

    @override
    def find_fault(self, index: int) -> None:
        """A window holds only usable samples."""

    @override
    def compute_error(self, index: int, X: FloatArray) -> float:
        sample = self.get_decoded_sample(index)
        is_tall = len(sample.P) > len(X)
        return compute_score(
            compute_linear_residual(sample.P, sample.P @ sample.solution if is_tall else sample.Q, X)
        )

    @override
    def get_linear_system(self, index: int) -> tuple[FloatArray, FloatArray]:
        sample = self.get_decoded_sample(index)
        return sample.P, sample.Q

    @override
    def compute_exact_solution(self, index: int) -> FloatArray:
        return self.get_decoded_sample(index).solution.reshape(self.solution_shape)

    @override
    def bound_sample_errors(self, index: int, weight: FloatArray | None = None) -> SampleErrors:
        intervals = select_derivative_intervals(self.window.list_intervals(index, self.period, 2))
        blocks = [self._get_rounding(index - lag) for lag in range(len(intervals) + 1)]
        errors = [
            block.sample_errors[0] if weight is None else block.compute_weighted_errors(0, weight)
            for block in blocks
        ]
        return errors[0]._replace(
            dQ=bound_derivative_error([error.Q for error in errors], intervals, self.period)
        )

    @override
    def bound_metric_errors(self, index: int) -> MetricErrors:
        return self._get_rounding(index).metric_errors[0]

    @override
    def _evaluate_samples(self, sample_indices: IntArray) -> tuple[FloatArray, dict[str, ValueAndDerivative]]:
        """The derivatives are 0. Only `bound_relative_rounding` calls it, and needs none."""
        samples = list(map(self.get_decoded_sample, sample_indices.tolist()))
        return np.array([sample.t for sample in samples]), {
            name: ValueAndDerivative(
                *map(np.concatenate, zip(*(sample.matrices[name] for sample in samples), strict=True))
            )
            for name in self._form.matrix_names
        }

    @override
    def _bound_rounding(self, sample_indices: IntArray, faulty_offsets: Collection[int]) -> RoundingBlock:
        _, matrices = self._evaluate_samples(sample_indices)
        return RoundingBlock(
            self._form, matrices, _create_zero_errors(matrices), (), self.preconditioner_scale
        )

    @override
    def _compute_block(self, block_index: int) -> NoReturn:
        raise AssertionError("a block would hold the placeholders, not the stream's samples")

    def get_decoded_sample(self, index: int) -> DecodedSample:
        return self.decode_sample(self.window.get_payload(index))

    def _get_rounding(self, index: int) -> RoundingBlock:
        return self.get_decoded_sample(index).get_rounding_block(self.preconditioner_scale)

    def _compute_sample(self, index: int) -> Sample:
        intervals = select_derivative_intervals(self.window.list_intervals(index, self.period, 2))
        history = [self.get_decoded_sample(index - lag) for lag in range(len(intervals) + 1)]
        latest = history[0]
        if (scale := self.preconditioner_scale) is None:
            P, Q = latest.P, latest.Q
            dP = differentiate_values([sample.P for sample in history], intervals, self.period)
            dQ = differentiate_values([sample.Q for sample in history], intervals, self.period)
        else:
            P, Q = scale * np.eye(self.shape[0]), scale * latest.solution
            dP = np.zeros_like(P)
            dQ = scale * differentiate_values([sample.solution for sample in history], intervals, self.period)
        return Sample(latest.t, *map(_make_read_only, (P, Q, dP, dQ)))


def _make_read_only(matrix: FloatArray) -> FloatArray:
    matrix.flags.writeable = False
    return matrix


def _create_zero_errors(matrices: dict[str, ValueAndDerivative]) -> dict[str, ValueAndDerivative]:
    return {name: ValueAndDerivative(*map(np.zeros_like, matrix)) for name, matrix in matrices.items()}
