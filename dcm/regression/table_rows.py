"""The steps from a table to regression rows that a diffusion fit and a federated fit share."""

from collections.abc import Sequence

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import BoolArray, FloatArray
from dcm.numerics.normal_distribution import compute_logs
from dcm.regression.data_settings import RegressionSettings
from dcm.regression.terms import CONSTANT_TERM, MAX_TERM_COUNT
from dcm.tables import Table, normalize_name
from dcm.tables.censoring_flags import reject_undeclared_censoring
from dcm.tables.targets import Target, read_target, take_logarithm

MAX_MATRIX_ELEMENTS = 100_000_000  # rows times weights


def check_column_roles(location: str, settings: RegressionSettings, input_names: Sequence[str]) -> None:
    """Raise InputError if a column has two roles. Messages about the inputs start with `location`."""
    used_names = [normalize_name(column) for column in (settings.target or "", *input_names)]
    if duplicates := [column for column in input_names if used_names.count(normalize_name(column)) > 1]:
        raise InputError(f"{location}: column {duplicates[0]} occurs twice among the target and inputs")
    for key in ("lower", "upper", "censored"):
        if isinstance(column := getattr(settings, key), str) and normalize_name(column) == used_names[0]:
            raise InputError(f"data.{key}: {column} is the target: name another column")
    if settings.constant and CONSTANT_TERM in input_names:
        raise InputError(
            f"{location}: column {CONSTANT_TERM} has the name of the constant term of every model: "
            "rename it, or omit it from data.inputs"
        )


def read_model_target(table: Table, settings: RegressionSettings, other_columns: Sequence[str]) -> Target:
    """Read `data.target` on the scale of the model. None of `other_columns` may mark further censoring."""
    column = settings.target or ""
    target = read_target(table, column, settings)
    if settings.censored is None and not table.is_format_1:
        reject_undeclared_censoring(table, target.readings, target.flag_censored_rows(), other_columns)
    return transform_target(settings, table, column, target)


def transform_target(settings: RegressionSettings, table: Table, column: str, target: Target) -> Target:
    return take_logarithm(table, column, target, compute_logs) if settings.transform == "log" else target


def flag_complete_rows(
    file_name: str, column_names: Sequence[str], regressors: FloatArray, readings: FloatArray
) -> BoolArray:
    """`column_names` names the terms and then the target. Raises InputError if no row is complete."""
    is_complete: BoolArray = ~(np.isnan(regressors).any(axis=1) | np.isnan(readings))
    if not is_complete.any():
        missing_counts = np.append(np.isnan(regressors).sum(axis=0), np.isnan(readings).sum())
        raise InputError(
            f"{file_name}: no row is complete: {column_names[int(missing_counts.argmax())]} "
            f"is missing in {missing_counts.max():,} of {len(is_complete):,} rows"
        )
    return is_complete


def check_matrix_size(table: Table, row_count: int, term_count: int) -> None:
    if term_count > MAX_TERM_COUNT or row_count * term_count > MAX_MATRIX_ELEMENTS:
        raise InputError(
            f"{table.name} gives {row_count:,} rows of {term_count:,} weights. The limit is {MAX_TERM_COUNT} "
            f"weights, and {MAX_MATRIX_ELEMENTS:,} rows times weights: use fewer inputs or rows"
        )
