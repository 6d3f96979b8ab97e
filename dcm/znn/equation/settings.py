"""The [equation] table of a scenario."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dcm.errors import InputError, describe_unknown_name
from dcm.settings import NumberOrExpression, SettingsModel
from dcm.znn.equation.expression_graph import ExpressionEvaluator
from dcm.znn.equation.forms import FORMS, validate_shapes
from dcm.znn.equation.noise_levels import NoiseLevels, resolve_noise_levels
from dcm.znn.equation.parser import MatrixEntry, compile_matrices
from dcm.znn.equation.time_series import format_entry_name

Matrix = list[list[MatrixEntry]]

_COEFFICIENT_NAMES = ("P", "Q", "A", "B", "C")
_MATRIX_NAMES = (*_COEFFICIENT_NAMES, "initial", "truth")
_COLUMN_VECTOR_NAMES = ("Q", "C", "initial", "truth")
"""The matrices for which a flat list means a column vector."""


class EquationSettings(SettingsModel):
    """P X = Q (`linear`), P X = I (`inverse`) or A X + X B = C (`sylvester`), as expressions or samples."""

    form: Literal["linear", "inverse", "sylvester"] = "linear"
    P: Matrix | None = None
    Q: Matrix | None = None
    A: Matrix | None = None
    B: Matrix | None = None
    C: Matrix | None = None
    samples: str | None = Field(None, min_length=1)
    noise: float = Field(0.0, ge=0)
    measurement_noise: NoiseLevels = None
    disturbance: NumberOrExpression | None = None
    initial: Matrix | None = None
    truth: Matrix | None = None
    define: dict[str, MatrixEntry] | None = None

    def compile_expressions(self, is_complex: bool = False) -> ExpressionEvaluator:
        """Compile every matrix that this table defines. All are complex if one is, or with `is_complex`."""
        matrices = tuple((name, tuple(map(tuple, rows))) for name, rows in self._get_matrices().items())
        terms = tuple((self.define or {}).items())
        return compile_matrices(matrices, terms, "complex" if is_complex else "inferred")

    def get_noise_levels(self) -> dict[str, float]:
        """Return the standard deviations of `measurement_noise` by matrix name. Empty if all are 0."""
        return resolve_noise_levels(self.measurement_noise, FORMS[self.form].matrix_names)

    def _get_matrices(self) -> dict[str, Matrix]:
        return {name: rows for name in _MATRIX_NAMES if (rows := getattr(self, name)) is not None}

    @model_validator(mode="before")
    @classmethod
    def _normalize_entries(cls, table: Any) -> Any:
        # For one invalid entry, pydantic would report an error for each member of MatrixEntry.
        if not isinstance(table, dict):
            return table
        if isinstance(form := table.get("form"), str) and form not in FORMS:
            raise InputError(describe_unknown_name("form", form, FORMS))
        table = table | {
            name: _normalize_matrix(name, table[name])
            for name in _MATRIX_NAMES
            if table.get(name) is not None
        }
        if isinstance(disturbance := convert_to_toml_value(table.get("disturbance")), complex):
            table["disturbance"] = normalize_entry(disturbance, "disturbance")
        return normalize_terms(table)

    @model_validator(mode="after")
    def _validate_matrices(self) -> Self:
        form, matrices = FORMS[self.form], self._get_matrices()
        given_names = [name for name in _COEFFICIENT_NAMES if name in matrices]
        if self.samples is not None:
            if given_names:
                raise InputError(
                    f"samples and {given_names[0]} are both given: specify either the file or the matrices"
                )
        elif set(given_names) != set(form.matrix_names):
            raise InputError(self._describe_form_mismatch(given_names))
        else:
            validate_shapes(form, {name: (len(rows), len(rows[0])) for name, rows in matrices.items()})
        self.get_noise_levels()
        self.compile_expressions()
        return self

    def _describe_form_mismatch(self, given_names: list[str]) -> str:
        form = FORMS[self.form]
        unused_names = [name for name in given_names if name not in form.matrix_names]
        missing_names = [name for name in form.matrix_names if name not in given_names]
        problem = f"{unused_names[0]} is not used" if unused_names else f"{missing_names[0]} is missing"
        matching_forms = [name for name in FORMS if set(FORMS[name].matrix_names) == set(given_names)]
        alternative = f'set form = "{matching_forms[0]}"' if matching_forms else 'samples = "FILE.csv"'
        return f"{problem} in {form.formula}: specify {' and '.join(form.matrix_names)}, or {alternative}"


def normalize_terms(table: dict[str, Any]) -> dict[str, Any]:
    """Return an [equation] table with the entries of `define` normalized."""
    if not isinstance(terms := table.get("define"), dict):
        return table
    return table | {"define": {name: normalize_entry(term, f"define.{name}") for name, term in terms.items()}}


def _normalize_matrix(name: str, value: object) -> Matrix:
    rows = convert_to_toml_value(value)
    rows = [convert_to_toml_value(row) for row in rows] if isinstance(rows, list) else [rows]
    if not any(isinstance(row, list) for row in rows) and (name in _COLUMN_VECTOR_NAMES or len(rows) == 1):
        rows = [[entry] for entry in rows]
    if not rows or rows[0] == []:
        raise InputError(f"{name} is empty: write it as a list of rows, such as [[1, 0], [0, 1]]")
    for row_number, row in enumerate(rows, 1):
        if not isinstance(row, list):
            raise InputError(
                f"{name} row {row_number} is not a list: put each row in brackets, as in [[1, 0], [0, 1]]"
            )
        if len(row) != len(rows[0]):
            raise InputError(
                f"{name} row {row_number} has length {len(row)} and row 1 has length {len(rows[0])}: "
                "the lengths must be equal"
            )
    return [
        [normalize_entry(entry, format_entry_name(name, i, j)) for j, entry in enumerate(row)]
        for i, row in enumerate(rows)
    ]


def normalize_entry(value: object, location: str) -> MatrixEntry:
    entry = convert_to_toml_value(value)
    if isinstance(entry, complex):  # TOML has no complex type, and the literal is exact
        for part in entry.real, entry.imag:
            normalize_entry(part, location)
        return repr(entry).strip("()")
    if isinstance(entry, bool) or not isinstance(entry, MatrixEntry):
        raise InputError(f"{location} is a {type(entry).__name__}: expected a number or an expression string")
    if not isinstance(entry, str) and not abs(entry) < 1e308:
        raise InputError(f"{location} is not finite: expected a number of magnitude below 1e308")
    return entry


def convert_to_toml_value(value: object) -> Any:
    """Convert numpy values and tuples to the types that a TOML parser returns."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
