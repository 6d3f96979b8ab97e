"""A block of consecutive samples, validated and reduced to square systems in one batch."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.forms import Form
from dcm.znn.equation.preconditioning import SquareSystem
from dcm.znn.equation.singularity import SingularityCheck
from dcm.znn.equation.time_series import ValueAndDerivative, replace_by_identity

# Within this limit, the products and squares computed in a round do not overflow.
MAX_ENTRY = 1e60


class Sample(NamedTuple):
    """The square system P X = Q at time t, and its time derivatives. The arrays are read-only."""

    t: float
    P: FloatArray
    Q: FloatArray
    dP: FloatArray
    dQ: FloatArray


def compute_linear_residual(P: FloatArray, Q: FloatArray, X: FloatArray) -> FloatArray:
    return P @ X - Q


class SampleBlock:
    """Every attribute is indexed by offset in the block. A sample with an entry in `faults` is all NaN."""

    def __init__(
        self,
        form: Form,
        times: FloatArray,
        matrices: Mapping[str, ValueAndDerivative],
        stored_format: int,
        reduce_to_square: Callable[[ValueAndDerivative, ValueAndDerivative], SquareSystem],
    ) -> None:
        self._form = form
        self.faults: dict[int, str] = {}
        self.truth = matrices["truth"].value if "truth" in matrices else None
        for name in form.matrix_names:
            self._record_range_faults(name, matrices[name].value)
        for name in form.matrix_names:
            self._record_range_faults(f"the derivative of {name}", matrices[name].derivative)
        if self.truth is not None:
            self._record_range_faults("truth", self.truth)

        with np.errstate(all="ignore"):
            P, Q = form.convert_to_linear(*(matrices[name] for name in form.matrix_names))
            self.singularity_check = SingularityCheck(form.operator_name, P, set(self.faults))
            self.faults |= self.singularity_check.faults
            self.P, self.Q = P.value, Q.value
            """Before the reduction to a square system."""
            regular_P = ValueAndDerivative(replace_by_identity(P.value, self.faults), P.derivative)
            square = reduce_to_square(regular_P, Q)
        if square.Q is not Q:
            adjective = "QR-reduced" if stored_format == 1 else "preconditioned"
            self._record_range_faults(f"the derivative of the {adjective} P", square.P.derivative)
            self._record_range_faults(f"the derivative of the {adjective} Q", square.Q.derivative)

        sample_arrays = [
            self._create_read_only_copy(values)
            for values in (square.P.value, square.Q.value, square.P.derivative, square.Q.derivative)
        ]
        self.samples = list(map(Sample, times.tolist(), *sample_arrays, strict=True))
        self.error_P, self.error_Q = (
            sample_arrays[:2]
            if square.Q is Q
            else map(self._create_read_only_copy, (square.error_P, square.error_Q))
        )

    def _record_range_faults(self, matrix_name: str, values: FloatArray) -> None:
        is_out_of_range = ~(np.abs(values) <= MAX_ENTRY)
        for offset in np.flatnonzero(is_out_of_range.any(axis=(1, 2))).tolist():
            if offset not in self.faults:
                row, column = np.argwhere(is_out_of_range[offset])[0]
                value = values[offset, row, column]
                cause = f"is {value:.3g}, outside ±{MAX_ENTRY:g}" if np.isfinite(value) else "is not finite"
                self.faults[offset] = f"{self._form.format_entry_name(matrix_name, row, column)} {cause}"

    def _create_read_only_copy(self, values: FloatArray) -> FloatArray:
        """Return a read-only copy in which the faulty samples are NaN."""
        values = np.array(values, order="C")
        values[list(self.faults)] = np.nan
        values.flags.writeable = False
        return values
