"""The writer of samples files, for matrices that are given as Python functions or arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from dcm import tables
from dcm.errors import InputError
from dcm.messages.complex_parts import PART_SUFFIXES
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.time_series import format_entry_name, iterate_entry_indices, view_as_real

type MatrixSource = Callable[[float], ArrayLike] | ArrayLike

_MIN_BYTES_PER_VALUE = len("0.0,")
_LEFT_MATRIX_NAMES = {"Q": "P", "C": "A"}
"""For each right-hand side, the matrix that has as many rows."""


class FileSizeError(InputError):
    """The reader would reject the samples file for its size."""


def samples_csv(
    P: MatrixSource,
    Q: MatrixSource | None,
    period: float,
    rounds: int,
    *,
    dP: MatrixSource | None = None,
    dQ: MatrixSource | None = None,
) -> bytes:
    """Return a samples file of `rounds` + 1 rows from t = 0. Reading it restores every value bit for bit.

    P and Q, and their derivatives dP and dQ, are each a function of t, a constant matrix, or an array whose
    first axis is time. A vector for Q is a column, and Q is None for the form `inverse`.
    """
    times, sources = list_times(period, rounds), {"P": P, "Q": Q, "dP": dP, "dQ": dQ}
    given_sources = {name: source for name, source in sources.items() if source is not None}
    return format_samples(times, sample_matrices(given_sources, times))


def list_times(period: float, rounds: int) -> FloatArray:
    if not (0 < period < np.inf and rounds >= 1):
        raise InputError(f"period is {period} and rounds is {rounds}: both must be positive")
    _check_file_size(_MIN_BYTES_PER_VALUE * rounds)
    return np.arange(rounds + 1, dtype=np.float64) * period


def sample_matrices(sources: Mapping[str, MatrixSource], times: FloatArray) -> dict[str, NDArray[Any]]:
    """`sources` has a form's matrices in their order, then any derivatives under names such as "dP"."""
    matrices: dict[str, NDArray[Any]] = {}
    for name, source in sources.items():
        matrix_name = name.removeprefix("d")
        left_name = _LEFT_MATRIX_NAMES.get(matrix_name)
        row_count = matrices[left_name].shape[1] if left_name else None
        matrices[name] = values = _sample_matrix(name, source, times, row_count)
        if row_count not in (None, values.shape[1]):
            raise InputError(
                f"{left_name} has {row_count} rows and {name} has {values.shape[1]}: "
                "the row counts must be equal"
            )
        if matrix_name not in matrices or values.shape != matrices[matrix_name].shape:
            raise InputError(f"{name} has shape {values.shape[1:]}: it must have the shape of {matrix_name}")
    return matrices


def format_samples(times: FloatArray, matrices: Mapping[str, NDArray[Any]]) -> bytes:
    columns = [
        f"{name}_{row}_{column}{suffix}"
        for name, values in matrices.items()
        for row, column in iterate_entry_indices(values[0].shape)
        for suffix in (PART_SUFFIXES if np.iscomplexobj(values) else ("",))
    ]
    _check_file_size(_MIN_BYTES_PER_VALUE * len(columns) * len(times))
    arrays = [view_as_real(values) if np.iscomplexobj(values) else values for values in matrices.values()]
    content = bytearray(",".join(["t", *columns]).encode() + b"\n")
    for index, t in enumerate(times.tolist()):
        cells = np.concatenate([[t], *(values[index].ravel() for values in arrays)]).tolist()
        content += msgspec.json.encode(cells)[1:-1] + b"\n"  # as exact as repr, and several times as fast
        _check_file_size(len(content))
    return bytes(content)


def _sample_matrix(
    name: str, source: MatrixSource, times: FloatArray, expected_row_count: int | None = None
) -> NDArray[Any]:
    """Return an array of shape (times, rows, columns)."""
    if callable(source):
        values = _sample_function(name, source, times)
    else:
        values = _convert_to_array(name, source)
        if _is_constant(values.shape, expected_row_count):
            values = np.broadcast_to(values, (len(times), *values.shape))
    if len(values) < len(times):
        raise InputError(f"{name} has {len(values)} samples: {len(times) - 1} rounds need {len(times)}")
    if values.ndim == 1 or (values.ndim == 2 and expected_row_count):
        values = values.reshape(len(values), values[0].size, 1)
    if values.ndim != 3 or 0 in values.shape[1:]:
        raise InputError(f"{name} has shape {values.shape[1:]} at each time: it must be a matrix")
    values = values[: len(times)]
    _check_file_size(_MIN_BYTES_PER_VALUE * values.size)
    if not np.isfinite(values).all():
        index, row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"at t = {times[index]:.14g}, {format_entry_name(name, row, column)} is not finite")
    return values


def _is_constant(shape: tuple[int, ...], expected_row_count: int | None) -> bool:
    """Distinguish a constant from a time series of scalars or vectors with the same number of axes."""
    if len(shape) == 1:
        return shape[0] == (expected_row_count or 1) or expected_row_count not in (None, 1)
    if len(shape) == 2:
        return shape[0] == expected_row_count or shape[1] != expected_row_count
    return not shape


def _sample_function(name: str, function: Callable[[float], ArrayLike], times: FloatArray) -> NDArray[Any]:
    samples: list[NDArray[Any]] = []
    for t in times.tolist():
        # Copied, because the function may reuse one output array.
        samples.append(sample := _convert_to_array(f"{name}({t:.14g})", function(t)).copy())
        if sample.shape != samples[0].shape:
            raise InputError(
                f"{name}({t:.14g}) has shape {sample.shape}: expected {samples[0].shape}, as at t = 0"
            )
        _check_file_size(_MIN_BYTES_PER_VALUE * sample.size * len(times))
    return np.array(samples)


def _convert_to_array(name: str, value: ArrayLike) -> NDArray[Any]:
    try:
        if (array := np.asarray(value)).dtype.kind != "U":
            dtype = np.complex128 if np.iscomplexobj(array) else np.float64
            return array.astype(dtype, casting="same_kind", copy=False)
    except TypeError, ValueError:
        raise InputError(f"{name} is not a rectangular array of numbers") from None
    raise InputError(
        f"{name} is not a rectangular array of numbers: "
        "expressions cannot be combined with functions or arrays over time"
    )


def _check_file_size(byte_count: int) -> None:
    if byte_count > tables.MAX_BYTES:
        raise FileSizeError(
            f"the samples file would exceed the limit of {tables.MAX_BYTES // 10**6} MB: "
            "use expressions, or fewer rounds"
        )
