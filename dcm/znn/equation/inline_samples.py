"""The conversion of matrices that are given as Python functions or arrays over time to a samples file."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.forms import FORMS
from dcm.znn.equation.numerical_derivatives import NumericalDerivative, differentiate_function
from dcm.znn.equation.samples_writer import FileSizeError, format_samples, list_times, sample_matrices
from dcm.znn.equation.time_series import format_entry_name, view_as_complex, view_as_real

_FILE_NAME = "samples.csv"
_TOLERANCE_FACTOR = 10
_PACKAGE_PREFIXES = (f"{Path(__file__).parents[2]}/",)
"""A warning names the caller's line, so that Python's default filter shows it for each call site."""


def extract_samples(
    equation: dict[str, Any],
    resolve_sampling: Callable[[int | None], tuple[float, int]],
    has_extrapolation: bool = False,
) -> dict[str, bytes]:
    """Replace such matrices in the table `equation` by a samples file, and return that file by name.

    `resolve_sampling` takes the number of rounds that the arrays suffice for, or None without arrays, and
    returns the period and the number of rounds. `has_extrapolation` is whether a group's model is znn5.
    """
    form_name = equation.get("form", "linear")
    if not isinstance(form_name, str) or form_name not in FORMS:
        return {}
    names = FORMS[form_name].matrix_names
    derivative_names = [f"d{name}" for name in names if f"d{name}" in equation]
    sources = {name: equation[name] for name in names if name in equation}
    sample_counts = [len(source) for source in sources.values() if getattr(source, "ndim", 0) == 3]
    if not (sample_counts or any(map(callable, sources.values()))):
        if derivative_names:
            raise InputError(
                f"equation.{derivative_names[0]} is only for Python functions and arrays over time: "
                "expressions are differentiated exactly, and a samples file has columns such as dP_1_1"
            )
        return {}
    if missing_names := [name for name in names if name not in sources]:
        raise InputError(f"equation: {missing_names[0]} is missing in {FORMS[form_name].formula}")
    if "samples" in equation:
        raise InputError(f"equation: samples and {names[0]} are both given: specify only one of them")
    period, round_count = resolve_sampling(max(min(sample_counts) - 1, 1) if sample_counts else None)
    sources = {name: equation.pop(name) for name in [*names, *derivative_names]}
    equation["samples"] = _FILE_NAME
    return {_FILE_NAME: _create_samples_file(sources, period, round_count, has_extrapolation)}


def _create_samples_file(
    sources: Mapping[str, Any], period: float, round_count: int, has_extrapolation: bool
) -> bytes:
    times = list_times(period, round_count)
    matrices = sample_matrices(sources, times)
    names = [name for name in sources if not name.startswith("d")]
    has_given_derivatives = len(names) < len(sources)
    pending_names = [
        name for name in names if f"d{name}" not in sources and (matrices[name] != matrices[name][0]).any()
    ]
    array_names = [name for name in pending_names if not callable(sources[name])]
    if array_names and not has_given_derivatives:  # an array has no values between its samples
        if has_extrapolation:
            warnings.warn(
                f"{array_names[0]} is an array without d{array_names[0]}, so znn5 extrapolates the values "
                "alone: with derivatives, its truncation error is about 20 times smaller",
                skip_file_prefixes=_PACKAGE_PREFIXES,
            )
        return format_samples(times, matrices)

    derivatives = {}
    for name in names:
        if callable(sources[name]) and (name in pending_names or f"d{name}" in sources):
            if (derivative := _differentiate_source(sources[name], matrices[name], period)) is None:
                continue
            if name in pending_names:
                derivatives[f"d{name}"] = derivative.values
            else:
                _validate_derivative(name, matrices, derivative, times)
    if failed_names := [name for name in pending_names if f"d{name}" not in derivatives]:
        name = failed_names[0]
        if has_given_derivatives:
            raise InputError(
                f"equation: d{name} is missing, and cannot be computed from {name}: "
                "specify the derivative of every matrix that is not constant, or of none"
            )
        cause = f"{name}(t) is not smooth between its samples, so d{name} cannot be computed unless given"
    else:
        try:
            return format_samples(times, matrices | derivatives)
        except FileSizeError:
            if has_given_derivatives or not derivatives:
                raise
        cause = "the samples file would be too large with derivatives"
    content = format_samples(times, matrices)
    warnings.warn(
        f"{cause}: the models use backward differences, which are less accurate",
        skip_file_prefixes=_PACKAGE_PREFIXES,
    )
    return content


def _differentiate_source(
    function: Callable[[float], Any], samples: NDArray[Any], period: float
) -> NumericalDerivative | None:
    """Return None if the function is noisy or tabulated."""
    is_complex = np.iscomplexobj(samples)

    def evaluate(t: float) -> FloatArray | None:
        try:  # astype copies, as the function may reuse one output array
            value = (
                np.asarray(function(t)).astype(samples.dtype, casting="same_kind").reshape(samples.shape[1:])
            )
        except Exception:  # it may be defined only at the sample times
            return None
        return view_as_real(value) if is_complex else value

    with np.errstate(all="ignore"):
        derivative = differentiate_function(
            evaluate, view_as_real(samples) if is_complex else samples, period
        )
    if derivative is None or not is_complex:
        return derivative
    values, tolerances = derivative
    return NumericalDerivative(view_as_complex(values), tolerances[..., ::2] + tolerances[..., 1::2])


def _validate_derivative(
    name: str, matrices: Mapping[str, NDArray[Any]], expected: NumericalDerivative, times: FloatArray
) -> None:
    """This is stricter than the check of the samples file, which has only the values at `times`."""
    given, (expected_values, tolerances) = matrices[f"d{name}"], expected
    if len(mismatches := np.argwhere(abs(given - expected_values) > _TOLERANCE_FACTOR * tolerances)):
        index, row, column = mismatches[0]
        raise InputError(
            f"equation: at t = {times[index]:.14g}, {format_entry_name(f'd{name}', row, column)} is "
            f"{given[index, row, column]:.8g}, but the derivative of {name} there is "
            f"{expected_values[index, row, column]:.8g}: correct d{name}, or remove it"
        )
