"""A site's refusal to contribute rows that its sums would expose. Only the site sees these errors."""

from operator import itemgetter

import numpy as np

from dcm.errors import InputError
from dcm.federated.settings import SiteDataSettings
from dcm.federated.site_rows import SiteRows
from dcm.numerics.array_types import FloatArray
from dcm.regression.rank_check import RANK_TOLERANCE
from dcm.workload.private_data import SiteFile

MAX_LEVERAGE = 0.99
MIN_ROWS_PER_WEIGHT = 5


def check_disclosure(settings: SiteDataSettings, file: SiteFile, rows: SiteRows) -> None:
    observations = rows.observations
    min_rows = MIN_ROWS_PER_WEIGHT * len(settings.terms) if file.min_rows is None else file.min_rows
    uncensored_count = int(observations.is_uncensored.sum())
    counts = {"uncensored": uncensored_count, "censored": len(observations.values) - uncensored_count}
    for label, row_count in sorted(counts.items(), key=itemgetter(1)):
        if 0 < row_count < min_rows:
            raise InputError(
                f"{file.name}: the count of {label} rows, {row_count:,}, is below the minimum of "
                f"{min_rows:,}, so the sums could expose them: add rows, or accept that risk with "
                f"--min-rows {row_count} (min_rows in Python)"
            )
    leverages = _compute_leverages(observations.regressors[:, settings.constant :])
    if leverages[row := int(leverages.argmax())] > MAX_LEVERAGE:
        raise InputError(
            f"{file.name}, line {rows.line_numbers[row]}: this row has the leverage {leverages[row]:.3g}, "
            f"above {MAX_LEVERAGE}, so the sums could expose it{_describe_cause(settings, rows, row)}: "
            "correct or remove the row, merge rare levels, add rows, or use fewer inputs"
        )


def _compute_leverages(inputs: FloatArray) -> FloatArray:
    """Return the diagonal of the hat matrix of [1, inputs], which need not have full rank."""
    scaled = inputs - inputs[0]  # exactly 0 in a constant column
    scaled -= scaled.mean(axis=0)
    magnitudes = abs(scaled).max(axis=0)
    scaled /= np.where(magnitudes > 0, magnitudes, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled.T @ scaled)
    is_spanned = eigenvalues > RANK_TOLERANCE * eigenvalues.max(initial=0)
    whitened = scaled @ (eigenvectors[:, is_spanned] / np.sqrt(eigenvalues[is_spanned]))
    return np.asarray(1 / len(inputs) + np.einsum("ij,ij->i", whitened, whitened))


def _describe_cause(settings: SiteDataSettings, rows: SiteRows, row: int) -> str:
    """Name a term whose variance is mostly due to `row`."""
    regressors = rows.observations.regressors
    squares = (regressors - np.median(regressors, axis=0)) ** 2
    is_dominated = 2 * squares[row] > squares.sum(axis=0)
    return f" by its value of {settings.terms[is_dominated.argmax()]}" if is_dominated.any() else ""
