"""Iteration 0: the Gram matrix of [1, variables], where the variables are the inputs' terms and the target.

A site sums its rows about its own mean, and shifts the sums to the origin in exact integer arithmetic. The
total is shifted to the pooled mean likewise, so an offset such as that of an epoch time costs no precision.

The entries are the matrix's upper triangle, the counts of uncensored and skipped rows, and three for the
unit of each numeric column.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError
from dcm.federated.masking import FRACTION_BITS, MAX_MAGNITUDE, ONE, decode_fixed, encode_fixed
from dcm.federated.settings import SiteDataSettings
from dcm.federated.site_diagnostics import compute_mean
from dcm.federated.site_rows import SiteRows
from dcm.numerics.array_types import FloatArray
from dcm.regression.batch_fit import build_least_squares_system

type FixedMatrix = NDArray[np.object_]
"""A symmetric matrix of Python integers, in fixed point."""

_OFFSET_BITS = 10
"""A site's offset is its mean, rounded to this many bits of the column's range."""
_UNIT_ENTRY_COUNT = 3


def count_moment_entries(settings: SiteDataSettings) -> int:
    return math.comb(len(settings.variables) + 2, 2) + 2 + _UNIT_ENTRY_COUNT * len(settings.numeric_columns)


def compute_moment_entries(settings: SiteDataSettings, file_name: str, rows: SiteRows) -> list[int]:
    observations = rows.observations
    row_count = len(observations.values)
    columns = np.column_stack(
        [np.ones(row_count), observations.regressors[:, settings.constant :], observations.values]
    )
    # Twice the sum of squares, since rounding must not decide between this error and an overflow below.
    for index in np.flatnonzero(2 * np.einsum("ij,ij->j", columns, columns) > MAX_MAGNITUDE / 4)[:1]:
        raise InputError(
            f"{file_name}: the squares of {settings.variables[index - 1]} sum to more than "
            f"{MAX_MAGNITUDE / 8:.1e}: rescale the column at every site"
        )
    offsets = np.array([0.0, *map(_choose_offset, columns.T[1:])])
    columns -= offsets
    sums = build_least_squares_system(observations._replace(regressors=columns))[:-1, :-1]
    upper = np.triu_indices(len(offsets))
    gram = _shift_gram(_build_matrix(list(map(encode_fixed, sums[upper].tolist())), len(offsets)), offsets)
    entries: list[int] = [*gram[upper], ONE * int(observations.is_uncensored.sum()), ONE * rows.skipped_count]
    for column in settings.numeric_columns:
        entries += _encode_unit(rows.units.get(column, ""))
    return entries


def _choose_offset(values: FloatArray) -> float:
    """An offset with many significant bits could be read from the low bits of the total."""
    if not (value_range := float(np.ptp(values))):
        return float(values[0])
    step = math.ldexp(1.0, max(math.frexp(value_range)[1] - _OFFSET_BITS, -FRACTION_BITS))
    return round(compute_mean(values) / step) * step


def _encode_unit(unit: str) -> list[int]:
    """Over k sites that state a unit, k Σh² = (Σh)² only if all their hashes h are equal."""
    unit_hash = int.from_bytes(hashlib.sha256(unit.encode()).digest()[:2])
    return [ONE * unit_hash**power * bool(unit) for power in range(_UNIT_ENTRY_COUNT)]


def _build_matrix(upper_triangle: Sequence[int], size: int) -> FixedMatrix:
    matrix, upper = np.zeros((size, size), object), np.triu_indices(size)
    matrix[upper] = matrix.T[upper] = np.array(upper_triangle, object)
    return matrix


def _shift_gram(gram: FixedMatrix, offsets: FloatArray) -> FixedMatrix:
    """Return the Gram matrix after adding `offsets` to the columns. Column 0 is 1, and has the offset 0."""
    shifts = np.array(list(map(encode_fixed, offsets.tolist())), object)
    cross_terms = np.outer(shifts, gram[0])
    shifted: FixedMatrix = (
        gram + (cross_terms + cross_terms.T + np.outer(shifts, shifts) * (gram[0, 0] // ONE)) // ONE
    )
    return shifted


class PooledMoments(NamedTuple):
    """The totals of iteration 0. `means` and the Gram matrices are indexed like [1, variables]."""

    row_count: int
    uncensored_count: int
    skipped_count: int
    means: FloatArray
    gram: FloatArray
    centred_gram: FloatArray
    """The Gram matrix after subtracting `means` from the variables."""
    mixed_unit_columns: Sequence[str]

    @classmethod
    def decode(cls, settings: SiteDataSettings, totals: Sequence[int]) -> Self | None:
        """Return None if no set of rows has these totals."""
        size = len(settings.variables) + 1
        triangle_size = math.comb(size + 1, 2)
        gram, counts = _build_matrix(totals[:triangle_size], size), [totals[0], *totals[triangle_size:]]
        row_count, uncensored_count, skipped_count, *unit_sums = (count // ONE for count in counts)
        if any(count % ONE for count in counts) or not 0 <= uncensored_count <= row_count or not row_count:
            return None
        means = np.array([0.0, *(total / totals[0] for total in gram[0, 1:])])
        if (
            row_count >= 2**63
            or not 0 <= skipped_count < 2**63
            or abs(means).max() > math.sqrt(MAX_MAGNITUDE)
        ):
            return None
        decode_matrix = np.vectorize(decode_fixed, [np.float64])
        mixed_unit_columns = [
            column
            for column, site_count, hash_sum, square_sum in zip(
                settings.numeric_columns,
                *(unit_sums[power::_UNIT_ENTRY_COUNT] for power in range(_UNIT_ENTRY_COUNT)),
                strict=True,
            )
            if site_count * square_sum != hash_sum**2
        ]
        matrices = decode_matrix(gram), decode_matrix(_shift_gram(gram, -means))
        return cls(row_count, uncensored_count, skipped_count, means, *matrices, mixed_unit_columns)
