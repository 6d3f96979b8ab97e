"""A fitted model and its predictions."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from unicodedata import normalize

import numpy as np

from dcm.errors import InputError, describe_unknown_name
from dcm.numerics.array_types import FloatArray
from dcm.regression.terms import Expansion, predict_latent
from dcm.regression.tobit_likelihood import compute_expected_exponential, compute_expected_reading
from dcm.tables import normalize_name
from dcm.tables.labels import compute_label_key

_MISSING_LEVELS = ("", "None", "nan", "NA", "<NA>")  # the text of the missing values of Python and pandas


@dataclass(frozen=True)
class Fit:
    """The model reading = clip(u'w + noise, lower, upper), where u is the expansion of the inputs.

    With `transform = "log"` it describes the natural logarithm of the reading, as do `sigma` and the limits.
    """

    inputs: Sequence[str]
    coefficients: Mapping[str, float]
    sigma: float | None
    """None if the rule does not estimate sigma, as with `lms`."""
    lower: float
    upper: float
    """The limits that all rows share. `predict` does not apply the limits of single rows."""
    expansion: Expansion
    warning: str | None = None
    """Why not to rely on the model, such as a fit that has not converged. `predict` issues it."""
    transform: Literal["log"] | None = None
    has_lagged_inputs: bool = False
    """Whether the inputs are earlier readings, to which `predict` then applies `transform` too."""
    missing_codes: Sequence[float] = ()
    """The numbers in `data.missing`, which `predict` also reads as missing."""
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    """These, the 95% `confidence_intervals` and the two-sided `p_values` are those of the batch fit."""
    confidence_intervals: Mapping[str, Sequence[float]] = field(default_factory=dict)
    p_values: Mapping[str, float] = field(default_factory=dict)

    def predict(self, data: Any, *, latent: bool = False) -> FloatArray:
        """Return the expected reading for each row, in the units of the file, or with `latent` u'w.

        u'w is the mean before censoring. With `transform = "log"` it is on the log scale, and the expected
        reading is not; `describe_prediction` states the scale.

        `data` is a DataFrame or dict with the columns `inputs`, or an array with those columns in order.
        A row with a missing input gives NaN. With taps, the rows are treated as one time series.
        """
        if self.warning:
            warnings.warn(self.warning, RuntimeWarning, stacklevel=2)
        weights = np.array(list(self.coefficients.values()))
        mean = predict_latent(self.expansion.build_regressors(self._build_input_matrix(data)), weights)
        if latent:
            return mean
        if self.sigma is None or self.sigma <= 0:
            clipped = mean.clip(self.lower, self.upper)
            return np.exp(clipped) if self.transform else clipped
        compute_expectation = compute_expected_exponential if self.transform else compute_expected_reading
        return compute_expectation(mean, self.sigma, self.lower, self.upper)

    def describe_prediction(self, *, latent: bool = False) -> str:
        """Name the quantity that `predict` returns, and its scale."""
        if not latent:
            return "the expected reading, on the original scale"
        return f"the mean before censoring, on the {'natural log' if self.transform else 'original'} scale"

    def _build_input_matrix(self, data: Any) -> FloatArray:
        if hasattr(data, "keys") and self.inputs:
            x = self._stack_columns(self._select_named_columns(data))
        else:
            x = np.asarray(data, object) if self.expansion.categories else _convert_to_floats(data, "data")
            x = x.reshape(-1, 1) if len(self.inputs) == 1 and x.ndim < 2 else np.atleast_2d(x)
        if x.ndim != 2 or x.shape[1] != len(self.inputs):
            raise InputError(f"predict: data must have rows of {', '.join(self.inputs)}, not shape {x.shape}")
        if x.dtype == object:
            x = self._stack_columns(list(x.T))
        if self.missing_codes:
            is_numeric = [index not in self.expansion.categories for index in range(len(self.inputs))]
            x = np.where(np.isin(x, self.missing_codes) & is_numeric, np.nan, x)
        if self.transform and self.has_lagged_inputs:
            for row, index in np.argwhere(x <= 0)[:1]:
                raise InputError(
                    f"row {row}, column {self.inputs[index]}: {x[row, index]:g} has no logarithm: "
                    "give lagged readings in the units of the file"
                )
            x = np.log(x).clip(self.lower, self.upper)
        for index, (name, column) in enumerate(zip(self.inputs, x.T, strict=True)):
            if index not in self.expansion.categories and (
                violation := self.expansion.find_out_of_range(column)
            ):
                row, problem = violation
                raise InputError(f"row {row}, column {name}: {column[row]:g} {problem}")
        return x

    def _select_named_columns(self, data: Any) -> list[Any]:
        keys = {normalize_name(str(key)): key for key in data.keys()}  # noqa: SIM118
        if missing := [name for name in self.inputs if normalize_name(name) not in keys]:
            raise InputError(f"predict: {describe_unknown_name('column', missing[0], keys)}")
        return [data[keys[normalize_name(name)]] for name in self.inputs]

    def _stack_columns(self, given_columns: Sequence[Any]) -> FloatArray:
        columns = [
            _encode_levels(values, name, self.expansion.categories[index])
            if index in self.expansion.categories
            else _convert_to_floats(values, f"column {name}")
            for index, (name, values) in enumerate(zip(self.inputs, given_columns, strict=True))
        ]
        if len(lengths := {column.size for column in columns if column.ndim}) > 1:
            raise InputError(f"predict: the columns of data differ in length: {sorted(lengths)}")
        return np.column_stack(np.broadcast_arrays(*columns))


def _encode_levels(values: Any, column_name: str, levels: Sequence[str]) -> FloatArray:
    """Return the index of each value in `levels`, or NaN for a missing value."""
    cells = np.asarray(values, object)
    texts = list(map(str, cells.ravel()))
    known_indices = dict.fromkeys(_MISSING_LEVELS, np.nan) | {level: i for i, level in enumerate(levels)}
    indices_by_key = {compute_label_key(level): index for index, level in enumerate(levels)}
    indices = {}
    for text in dict.fromkeys(texts):
        level = normalize("NFC", text.strip())
        if (index := known_indices.get(level, indices_by_key.get(compute_label_key(level)))) is None:
            problem = describe_unknown_name("level", level, levels)
            raise InputError(f"row {texts.index(text)}, column {column_name}: {problem}")
        indices[text] = index
    return np.array([indices[text] for text in texts], np.float64).reshape(cells.shape)


def _convert_to_floats(values: Any, description: str) -> FloatArray:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"predict: {description} must contain numbers: {error!s:.200}") from None
