"""Rejects rows that do not determine a fit, and names the column that causes it."""

from collections.abc import Sequence

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.numerics.elimination import triangulate_system
from dcm.regression.observations import Observations
from dcm.regression.terms import CONSTANT_TERM, MAX_TERM_MAGNITUDE

RANK_TOLERANCE = 1e-11
"""A column is dependent if projecting out the earlier ones leaves less than this fraction of its square."""
MIN_DEPENDENCY = 1e-4
"""The standardised coefficient from which a message names a column that a dependent one follows from."""


def check_full_rank(
    location: str, column_names: Sequence[str], rows: Observations, message_suffix: str = ""
) -> None:
    """Raise InputError unless the uncensored rows determine the weights and sigma.

    `column_names` names the terms and then the target. Error messages start with `location`.
    """
    is_uncensored = rows.is_uncensored
    uncensored_count = int(is_uncensored.sum())
    if len(rows.values) and not uncensored_count:
        raise InputError(
            f"{location}: every value of {column_names[-1]} is censored: "
            f"check data.lower and data.upper{message_suffix}"
        )
    if uncensored_count < len(column_names):
        raise InputError(
            f"{location}: {len(column_names) - 1} weights and sigma need at least {len(column_names)} "
            f"complete, uncensored rows, and there are {uncensored_count}: use fewer inputs{message_suffix}"
        )
    columns = np.column_stack([rows.regressors, rows.values])
    magnitudes = np.maximum(columns.max(axis=0), -columns.min(axis=0))
    if (is_too_large := ~(magnitudes <= MAX_TERM_MAGNITUDE)).any():
        raise InputError(
            f"{location}: {column_names[int(is_too_large.argmax())]} exceeds {MAX_TERM_MAGNITUDE:g}: "
            "rescale its column"
        )
    if deficiency := _describe_rank_deficiency(columns[is_uncensored], column_names):
        problem = _describe_rank_deficiency(columns, column_names) or f"in the uncensored rows, {deficiency}"
        raise InputError(f"{location}: {problem}{message_suffix}")


def _describe_rank_deficiency(columns: FloatArray, column_names: Sequence[str]) -> str | None:
    """Describe the first column that depends linearly on earlier ones. Return None at full rank."""
    system = np.pad(columns.T @ columns, (0, 1))
    triangulate_system(system, len(column_names), RANK_TOLERANCE)
    if (pivots := np.diag(system)[:-1]).all():
        return None
    index = int(pivots.argmin())
    name, is_target = column_names[index], index == len(column_names) - 1
    first = int(column_names[0] == CONSTANT_TERM)  # the index of the first term other than the constant
    if np.ptp(columns[:, index]) == 0 and (first or not columns[0, index]):
        return f"{name} is constant: " + ("there is nothing to fit" if is_target else "remove it")
    too_uniform = f"{name} varies too little for its magnitude: subtract an offset from it, or rescale it"
    scaled = columns[:, first : index + 1] - first * columns[:, first : index + 1].mean(axis=0)
    if not (norms := np.sqrt(np.mean(scaled**2, axis=0))).all():
        return too_uniform
    scaled /= norms
    coefficients = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1])[0]
    if np.mean((scaled[:, -1] - scaled[:, :-1] @ coefficients) ** 2) > 1e-6:
        return too_uniform
    dependencies = [
        other_name
        for other_name, coefficient in zip(column_names[first:], coefficients, strict=False)
        if abs(coefficient) > MIN_DEPENDENCY
    ]
    return describe_dependency(name, dependencies, is_target)


def describe_dependency(name: str, dependencies: Sequence[str], is_target: bool) -> str:
    if is_target:
        return (
            f"{name} is an exact linear function of {', '.join(dependencies)}, so there is no noise to "
            "estimate: remove one of them"
        )
    return f"{name} is collinear with {', '.join(dependencies)}: remove one of them"
