"""An equation as a sequence of samples, and the error of a solution at each sample."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache, partial

import numpy as np

from dcm.errors import InputError
from dcm.messages.complex_parts import stack_parts
from dcm.numerics.array_types import FloatArray, IntArray
from dcm.storage.run_directory import CURRENT_FORMAT
from dcm.znn.equation import format_1
from dcm.znn.equation.forms import FORMS, LinearSystem, create_complex_form, validate_shapes
from dcm.znn.equation.preconditioning import SquareSystem, choose_preconditioner_scale, precondition_system
from dcm.znn.equation.probes import list_probe_indices
from dcm.znn.equation.pseudoinverse import solve_system
from dcm.znn.equation.recorded_samples import RecordedSamples, bound_derivative_error, differentiate_rows
from dcm.znn.equation.reproducible_evaluation import evaluate_reproducibly
from dcm.znn.equation.rounding_block import MetricErrors, RoundingBlock, SampleErrors
from dcm.znn.equation.sample_block import MAX_ENTRY, Sample, SampleBlock, compute_linear_residual
from dcm.znn.equation.settings import EquationSettings
from dcm.znn.equation.singularity import describe_interval_fault
from dcm.znn.equation.singularity_fit import SingularityFit
from dcm.znn.equation.singularity_search import SingularitySearch
from dcm.znn.equation.time_series import ValueAndDerivative, view_as_complex
from dcm.znn.norms import compute_norms

_VALUES_PER_BLOCK = 2**17
_MAX_BLOCK_LENGTH = 256
# A model reads up to six past samples and the error needs the next one, even if a block has one sample.
_BLOCK_CACHE_SIZE = 8
_CONDITION_PROBE_VALUES = 2**20
_MAX_CONDITION_PROBES = 4096
_MAX_ROUNDING_PROBES = 64
_NEGLIGIBLE_SOLUTION_RATIO = 1e-6
"""A solution below this fraction of ‖Q‖ / ‖P‖ counts as 0, which has no relative error."""


class Equation:
    """Sample k is at t = start + k·period, for any k ≥ 0. Samples may be requested in any order.

    They are computed in blocks that start at multiples of `block_length`, so the bits of a sample do not
    depend on the order of requests. The square system is chosen for the samples up to `round_count`, which
    defaults to all recorded samples, or to the first sample of expressions.

    A complex equation appears as a real one of twice the size, whose X is [Re X; Im X].
    """

    def __init__(
        self,
        settings: EquationSettings,
        period: float,
        recorded: RecordedSamples | None = None,
        stored_format: int = CURRENT_FORMAT,
        round_count: int | None = None,
    ) -> None:
        self.stored_format = stored_format
        self._evaluator = settings.compile_expressions(is_complex=bool(recorded and recorded.is_complex))
        self.is_complex = self._evaluator.is_complex
        self._form = create_complex_form(FORMS[settings.form]) if self.is_complex else FORMS[settings.form]
        self.recorded = recorded
        self._start_time, self.period = (recorded.start_time, recorded.period) if recorded else (0.0, period)
        self.max_round_count = recorded.sample_count - 1 if recorded else None
        self.has_exact_derivatives = recorded is None or recorded.has_derivatives
        self.samples_projection = recorded.projection if recorded else None
        self.has_truth = settings.truth is not None

        shapes = self._evaluator.shapes | (recorded.shapes if recorded else {})
        try:
            row_count, column_count = validate_shapes(self._form, shapes)
        except InputError as error:  # the settings have validated their own shapes, so the file is the cause
            raise InputError(f"{settings.samples}: {error}") from None
        self.solution_shape = self._form.part_count * row_count, column_count
        is_flattened = settings.form == "sylvester"
        self.shape = (math.prod(self.solution_shape), 1) if is_flattened else self.solution_shape
        self.initial = self._evaluate_initial_solution() if settings.initial else np.zeros(self.shape)
        self.initial.flags.writeable = False

        values_per_sample = (
            self._evaluator.node_count
            + self.shape[0] * sum(self.shape)
            + self._form.part_count**2 * sum(map(math.prod, shapes.values()))
        )
        self.block_length = max(1, min(_MAX_BLOCK_LENGTH, _VALUES_PER_BLOCK // values_per_sample))
        last_index = round_count or self.max_round_count or 0
        self._last_index = min(last_index, self.max_round_count or last_index)
        self._condition_probe_count = min(_MAX_CONDITION_PROBES, _CONDITION_PROBE_VALUES // values_per_sample)
        self._locator = (
            SingularityFit(self._form, recorded, self.block_length)
            if recorded
            else SingularitySearch(self._form, self._evaluator, self.period, self.shape[0])
        )
        self._get_block = lru_cache(_BLOCK_CACHE_SIZE)(self._compute_block)
        self._get_rounding_block = lru_cache(_BLOCK_CACHE_SIZE)(self._compute_rounding_block)

    @cached_property
    def preconditioner_scale(self) -> float | None:
        """s if the samples are those of s X = s P⁺ Q, and otherwise None."""
        if self.stored_format == 1:
            return None
        P, _ = self._evaluate_linear_system(list_probe_indices(self._last_index, self._condition_probe_count))
        return choose_preconditioner_scale(P.value)

    def get_sample(self, index: int) -> Sample:
        """Return the sample even if it is unusable: `find_fault` reports that."""
        return self._get_block(index // self.block_length).samples[index % self.block_length]

    def find_fault(self, index: int) -> str | None:
        """Return the reason why a run cannot advance to sample `index`, or None if it can."""
        if self.recorded and index >= self.recorded.sample_count:
            return f"{self.recorded.file_name} ends before t = {self.get_sample(index).t:.14g}"
        block, offset = self._locate_sample(index)
        if offset in block.faults:
            return f"at {self._format_time(index)}, {block.faults[offset]}"
        if index > 0 and (fault := self._find_interval_fault(index)):
            return f"between {self._format_time(index - 1)} and {self._format_time(index)}, {fault}"
        return None

    def compute_error(self, index: int, X: FloatArray) -> float:
        """Return ‖P X − Q‖_F or, for a tall P, ‖P (X − X*)‖_F with the least-squares solution X*."""
        block, offset = self._locate_sample(index)
        residual = compute_linear_residual(block.error_P[offset], block.error_Q[offset], X)
        return _compute_norm_without_overflow(residual)

    def get_linear_system(self, index: int) -> tuple[FloatArray, FloatArray]:
        """Return P and Q before the reduction to a square system."""
        block, offset = self._locate_sample(index)
        return block.P[offset], block.Q[offset]

    def compute_error_weight(self, index: int) -> FloatArray:
        """Return a W with ‖W e‖ = ‖P e‖ / ‖P‖_F for every e, and no more rows than columns."""
        P, _ = self.get_linear_system(index)
        weight = np.linalg.qr(P)[1] if P.shape[0] > P.shape[1] else P
        return np.asarray(weight / np.linalg.norm(P), np.float64)

    def bound_sample_errors(self, index: int, weight: FloatArray | None = None) -> SampleErrors:
        """Bound the difference between `get_sample(index)` on two machines, times `weight` if given."""

        def get_errors(index: int) -> SampleErrors:
            block_index, offset = divmod(max(index, 0), self.block_length)
            block = self._get_rounding_block(block_index)
            return (
                block.sample_errors[offset]
                if weight is None
                else block.compute_weighted_errors(offset, weight)
            )

        if self.has_exact_derivatives:
            return get_errors(index)
        errors = [get_errors(index - lag) for lag in range(3)]
        return errors[0]._replace(
            dP=bound_derivative_error(self.period, [error.P for error in errors]),
            dQ=bound_derivative_error(self.period, [error.Q for error in errors]),
        )

    def bound_metric_errors(self, index: int) -> MetricErrors:
        """Bound the difference between the errors that two machines report at sample `index`."""
        return self._get_rounding_block(index // self.block_length).metric_errors[index % self.block_length]

    def bound_relative_rounding(self, last_index: int) -> float:
        """Return b / (‖P⁺ Q‖ + b), where b bounds the rounding error of P⁺ Q, as means over probes.

        The equation must be preconditioned, and have no fault up to sample `last_index`.
        """
        assert self.preconditioner_scale is not None
        indices = list_probe_indices(last_index, min(_MAX_ROUNDING_PROBES, self.block_length))
        errors = self._bound_rounding(indices, ()).sample_errors
        bounds = np.array([error.Q for error in errors]) / self.preconditioner_scale
        P, Q = self._evaluate_linear_system(indices)
        with np.errstate(all="ignore"):
            P_norms, Q_norms, X_norms = (compute_norms(A.value) for A in (P, Q, solve_system(P, Q)))
            X_norms = np.maximum(X_norms, _NEGLIGIBLE_SOLUTION_RATIO * Q_norms / P_norms)
        is_known = np.isfinite(bounds + X_norms)
        bound = float(bounds[is_known].sum())
        return bound / (float(X_norms[is_known].sum()) + bound) if bound else 0.0

    def compute_exact_solution(self, index: int) -> FloatArray:
        """Return `truth` if it is given, or else solve the sample. The result has `solution_shape`."""
        block, offset = self._locate_sample(index)
        if offset in block.faults:
            return np.full(self.solution_shape, np.nan)
        if block.truth is not None:
            return self._convert_to_solution(block.truth[offset])
        sample = block.samples[offset]
        return np.asarray(np.linalg.solve(sample.P, sample.Q), np.float64).reshape(self.solution_shape)

    def _convert_to_solution(self, matrix: FloatArray) -> FloatArray:
        """Return a copy of an evaluated matrix in the layout of X."""
        return stack_parts(view_as_complex(matrix)) if self.is_complex else np.array(matrix)

    def _find_interval_fault(self, index: int) -> str | None:
        start_block, start_offset = self._locate_sample(index - 1)
        if start_offset in start_block.faults:
            return None
        end_block, end_offset = self._locate_sample(index)
        start, end = (start_block.singularity_check, start_offset), (end_block.singularity_check, end_offset)
        # Format 1 tests only the sign of the determinant.
        singularity = None if self.stored_format == 1 else self._locator.find_singularity(index, start, end)
        return describe_interval_fault(self._form.operator_name, self.period, start, end, singularity)

    def _locate_sample(self, index: int) -> tuple[SampleBlock, int]:
        return self._get_block(index // self.block_length), index % self.block_length

    def _format_time(self, index: int) -> str:
        recorded = self.recorded
        location = f" ({recorded.file_name}, line {recorded.line_numbers[index]})" if recorded else ""
        return f"t = {self.get_sample(index).t:.14g}{location}"

    def _compute_block(self, block_index: int) -> SampleBlock:
        sample_indices = self._list_block_indices(block_index)
        times, matrices = self._evaluate_samples(sample_indices)
        reduce_to_square = partial(self._reduce_to_square, sample_indices)
        return SampleBlock(self._form, times, matrices, self.stored_format, reduce_to_square)

    def _compute_rounding_block(self, block_index: int) -> RoundingBlock:
        return self._bound_rounding(
            self._list_block_indices(block_index), self._get_block(block_index).faults
        )

    def _bound_rounding(self, sample_indices: IntArray, faulty_offsets: Collection[int]) -> RoundingBlock:
        times, matrices = self._evaluate_samples(sample_indices)
        errors = self._bound_matrix_errors(times, matrices)
        return RoundingBlock(self._form, matrices, errors, faulty_offsets, self.preconditioner_scale)

    def _bound_matrix_errors(
        self, times: FloatArray, matrices: dict[str, ValueAndDerivative]
    ) -> dict[str, ValueAndDerivative]:
        errors = {name: ValueAndDerivative(*map(np.zeros_like, matrix)) for name, matrix in matrices.items()}
        return errors | self._evaluator.bound_errors(times, self._evaluator.shapes.keys() - {"initial"})

    def _list_block_indices(self, block_index: int) -> IntArray:
        return block_index * self.block_length + np.arange(self.block_length)

    def _compute_times(self, sample_indices: IntArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return self._start_time + sample_indices * self.period

    def _evaluate_samples(self, sample_indices: IntArray) -> tuple[FloatArray, dict[str, ValueAndDerivative]]:
        times = self._compute_times(sample_indices)
        names = self._evaluator.shapes.keys() - {"initial"}
        matrices = self._evaluator.evaluate_matrices(times, names, detect_constants=self.stored_format != 1)
        if self.recorded:
            matrices |= self.recorded.evaluate_matrices(sample_indices)
        return times, matrices

    def _evaluate_linear_system(self, sample_indices: IntArray) -> LinearSystem:
        _, matrices = self._evaluate_samples(sample_indices)
        with np.errstate(all="ignore"):
            return self._form.convert_to_linear(*(matrices[name] for name in self._form.matrix_names))

    def _reduce_to_square(
        self, sample_indices: IntArray, P: ValueAndDerivative, Q: ValueAndDerivative
    ) -> SquareSystem:
        if self.stored_format == 1:
            return format_1.reduce_to_square(P, Q)
        if self.preconditioner_scale is None:
            return SquareSystem(P, Q, P.value, Q.value)
        solution = solve_system(P, Q)
        if not self.has_exact_derivatives:
            # Difference the solutions: P⁺ would amplify the truncation error of differences of P and Q.
            earlier = solve_system(*self._evaluate_linear_system(sample_indices[0] - np.array([2, 1])))
            values = np.concatenate([earlier.value, solution.value])
            solution = differentiate_rows(self.period, sample_indices, values[2:], values[1:-1], values[:-2])
        return precondition_system(P.value, Q.value, solution, self.preconditioner_scale)

    def _evaluate_initial_solution(self) -> FloatArray:
        if self.stored_format == 1:
            matrices = self._evaluator.evaluate_matrices(np.array([self._start_time]), ["initial"])
            initial = matrices["initial"].value[0]
        else:  # the first record's solution has this X as a term
            initial = evaluate_reproducibly(self._evaluator, "initial", self._start_time)
        if len(invalid_entries := np.argwhere(~(np.abs(initial) <= MAX_ENTRY))):
            row, column = invalid_entries[0]
            raise InputError(
                f"{self._form.format_entry_name('initial', row, column)} is {initial[row, column]:g} at "
                f"t = {self._start_time:.14g}: it must be within ±{MAX_ENTRY:g}"
            )
        return self._convert_to_solution(initial).reshape(self.shape)


def build_equation(
    settings: EquationSettings,
    period: float,
    files: Mapping[str, bytes],
    stored_format: int = CURRENT_FORMAT,
    round_count: int | None = None,
) -> Equation:
    """If `settings.samples` is set, `files` has its content, and the file's period replaces `period`."""
    if settings.samples is None:
        return Equation(settings, period, None, stored_format, round_count)
    recorded = RecordedSamples(
        settings.samples,
        files[settings.samples],
        FORMS[settings.form].matrix_names,
        is_format_1=stored_format == 1,
        is_complex=settings.compile_expressions().is_complex,
    )
    return Equation(settings, period, recorded, stored_format, round_count)


def _compute_norm_without_overflow(matrix: FloatArray) -> float:
    """Return the Frobenius norm, even if the squares of the entries would overflow."""
    if matrix.size <= 256:
        return math.hypot(*matrix.ravel().tolist())
    largest = float(np.abs(matrix).max())
    return largest * float(np.linalg.norm(matrix / largest)) if 0 < largest < math.inf else largest
