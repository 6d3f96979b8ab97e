"""The reader of samples files: a column t, and a column such as P_1_2 for each matrix entry."""

from collections.abc import Sequence

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray, IntArray
from dcm.tables import Table, project_table
from dcm.znn.equation.derivative_check import find_derivative_mismatch
from dcm.znn.equation.sample_columns import find_matrix_columns, list_column_names, read_matrix
from dcm.znn.equation.sampling_period import read_start_and_period
from dcm.znn.equation.time_series import Shape, ValueAndDerivative, format_entry_name, view_as_real

_TIME_COLUMNS = ("t", "time")


class RecordedSamples:
    """The matrices named in `matrix_names`, read from a samples file.

    If one is complex, or with `is_complex`, all are held as the float64 views of complex arrays.
    """

    def __init__(
        self,
        file_name: str,
        content: bytes,
        matrix_names: Sequence[str],
        is_format_1: bool = False,
        is_complex: bool = False,
    ) -> None:
        expected_columns = [*_TIME_COLUMNS, f"{matrix_names[0]}_1_1"]
        table = Table(file_name, content, expected_columns, is_format_1=is_format_1)
        time_column = find_time_column(table)
        columns = find_matrix_columns(table, matrix_names)
        matrices = {name: read_matrix(table, rows) for name, rows in columns.items()}
        self.shapes: dict[str, Shape] = {name: matrices[name].shape[1:] for name in matrix_names}
        self.is_complex = is_complex or any(map(np.iscomplexobj, matrices.values()))
        if self.is_complex:
            matrices = {name: view_as_real(values) for name, values in matrices.items()}
        self.start_time, self.period = read_start_and_period(table, time_column)
        self.projection = project_table(table, [time_column, *list_column_names(columns)])
        self.file_name = file_name
        self.sample_count = len(table)
        self.line_numbers = np.fromiter(map(table.get_line_number, range(len(table))), np.int64)
        self._matrices = {name: matrices.pop(name) for name in matrix_names}
        self._derivatives = {name: matrices[f"d{name}"] for name in matrix_names if f"d{name}" in matrices}
        self.has_derivatives = bool(self._derivatives)
        if self.has_derivatives:
            self._validate_derivatives()

    def _validate_derivatives(self) -> None:
        """A constant matrix needs no derivative in the file."""
        for name, values in self._matrices.items():
            if name not in self._derivatives:
                if (values != values[0]).any():
                    raise InputError(
                        f"{self.file_name} has d{next(iter(self._derivatives))} but no d{name}: "
                        "specify the derivative of every matrix that is not constant, or of none"
                    )
                self._derivatives[name] = np.broadcast_to(0.0, values.shape)
            elif mismatch := find_derivative_mismatch(values, self._derivatives[name], self.period):
                index, row, column, excess = mismatch
                entry_name = format_entry_name(f"d{name}", row, column // (1 + self.is_complex))
                if self.is_complex:
                    entry_name = f"the {('real', 'imaginary')[column % 2]} part of {entry_name}"
                raise InputError(
                    f"near t = {self.start_time + index * self.period:.14g} ({self.file_name}, line "
                    f"{self.line_numbers[index]}), {entry_name} differs by {excess:.3g} from the rate of "
                    f"change of {name}: correct the derivatives, or remove them"
                )

    def get_rows(self, start: int, stop: int) -> dict[str, FloatArray]:
        """Return views of these rows, without derivatives."""
        return {name: values[start:stop] for name, values in self._matrices.items()}

    def evaluate_matrices(self, sample_indices: IntArray) -> dict[str, ValueAndDerivative]:
        """Return these rows with the file's derivatives, or else causal ones. Indices are clamped."""
        rows = np.clip(sample_indices, 0, self.sample_count - 1)
        if self.has_derivatives:
            return {
                name: ValueAndDerivative(values[rows], self._derivatives[name][rows])
                for name, values in self._matrices.items()
            }
        return {
            name: differentiate_rows(
                self.period, rows, *(values[np.maximum(rows - lag, 0)] for lag in range(3))
            )
            for name, values in self._matrices.items()
        }


def find_time_column(table: Table) -> str:
    if time_column := next((column for column in _TIME_COLUMNS if column in table), None):
        return time_column
    raise InputError(f"{table.name} has no column t: name the time column t or time")


def differentiate_rows(
    period: float, rows: IntArray, current: FloatArray, previous: FloatArray, second_previous: FloatArray
) -> ValueAndDerivative:
    """The arrays hold the values at `rows`, and at one and two rows earlier, clamped to row 0."""
    with np.errstate(all="ignore"):
        # (3 f_k − 4 f_{k−1} + f_{k−2}) / 2τ, arranged so that a constant gives exactly zero.
        difference = current - previous
        second_difference = np.where(rows[:, None, None] >= 2, difference - (previous - second_previous), 0.0)
        return ValueAndDerivative(current, (difference + second_difference / 2) / period)


def bound_derivative_error(period: float, value_errors: Sequence[float]) -> float:
    """Bound the error of `differentiate_rows`, given those of its three values."""
    current, previous, second_previous = value_errors
    return (3 * current + 4 * previous + second_previous) / (2 * period)
