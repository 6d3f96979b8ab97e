"""Random equations of a given condition number, whose singular vectors all rotate with t."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from dcm.messages.complex_parts import name_parts
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import EquationSettings
from dcm.znn.equation.forms import FORMS
from dcm.znn.equation.time_series import view_as_complex

KINDS = ("square", "tall", "wide", "sylvester", "inverse")

type Series = Sequence[tuple[FloatArray, str]]
"""A sum of constant matrices, each multiplied by a scalar expression in t."""


def create_equation_table(
    kind: str,
    condition: float,
    rng: np.random.Generator,
    signal: str = "sin(t)",
    residual: float = 0.0,
    is_amplified: bool = False,
    rotation_rate: float = 1.0,
) -> dict[str, Any]:
    """Return an [equation] table whose `truth` follows from its singular value decomposition.

    Except for `inverse`, `truth` does not depend on `condition`. It is affine in the expression `signal`.
    `residual` scales the part of a tall system's Q that is outside the range of P. With `is_amplified`,
    Q does not depend on `condition`, and `truth` grows with it. `rotation_rate` is that of the right
    singular vectors.
    """
    rank = int(rng.integers(2, 5))
    row_count, column_count = (rank + (kind == name) * int(rng.integers(1, 3)) for name in ("tall", "wide"))
    U, V = _create_rotation(row_count, 1.0, rng), _create_rotation(column_count, rotation_rate, rng)
    Ut, Vt = ([(matrix.T, factor) for matrix, factor in series] for series in (U, V))
    values = np.geomspace(1, 1 / condition, rank)
    S = np.eye(row_count, rank) * values @ np.eye(rank, column_count)
    x = [
        (rng.normal(size=(rank, rank)) / rank / values[:, None] ** is_amplified, factor)
        for factor in ("1", "signal")
    ]
    matrices: dict[str, Series]
    if kind == "sylvester":
        a, b = values + 1, np.linspace(0, -1, rank)
        matrices = {
            "A": _multiply_series(U, [(np.diag(a), "1")], Ut),
            "B": _multiply_series(V, [(np.diag(b), "1")], Vt),
            "C": _multiply_series(U, [((a[:, None] + b) * matrix, factor) for matrix, factor in x], Vt),
            "truth": _multiply_series(U, x, Vt),
        }
    elif kind == "inverse":
        matrices = {
            "P": _multiply_series(U, [(S, "1")], Vt),
            "truth": _multiply_series(V, [(np.diag(1 / values), "1")], Ut),
        }
    else:
        x = [(np.eye(column_count, rank) @ matrix[:, :2], factor) for matrix, factor in x]
        offset = residual * np.eye(row_count, 2, -rank)
        matrices = {
            "P": _multiply_series(U, [(S, "1")], Vt),
            "Q": _multiply_series(U, [(offset, "1"), *((S @ matrix, factor) for matrix, factor in x)]),
            "truth": _multiply_series(V, x),
        }
    return {
        "form": kind if kind in ("sylvester", "inverse") else "linear",
        "define": {"signal": signal},
        **{name: _format_series(series) for name, series in matrices.items()},
    }


def apply_random_phases(table: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Return a complex equation of the same condition number, whose `truth` is transformed with it.

    Each axis of the matrices gets a diagonal unitary factor D(t): P becomes D₁ P D₂ᴴ, and so on.
    """
    axes_by_name = {
        "linear": {"P": (0, 1), "Q": (0, 2), "truth": (1, 2)},
        "inverse": {"P": (0, 1), "truth": (1, 0)},
        "sylvester": {"A": (0, 0), "B": (1, 1), "C": (0, 1), "truth": (0, 1)},
    }[table["form"]]
    rates = rng.integers(-8, 9, (3, 8)) / 8
    return table | {
        name: [
            [
                f"({entry})*exp({rates[row_axis, i] - rates[column_axis, j]}*j*(t + 1))"
                for j, entry in enumerate(row)
            ]
            for i, row in enumerate(table[name])
        ]
        for name, (row_axis, column_axis) in axes_by_name.items()
    }


def record_samples(table: dict[str, Any], period: float, round_count: int, path: Path) -> dict[str, Any]:
    """Write the table's matrices to the samples file `path`, and return the table that reads it."""
    names, times = FORMS[table["form"]].matrix_names, period * np.arange(round_count + 1.0)
    columns = {"t": times}
    evaluator = EquationSettings(**table).compile_expressions()
    for name, (values, _) in evaluator.evaluate_matrices(times, names).items():
        matrices = view_as_complex(values) if evaluator.is_complex else values
        for i, j in np.ndindex(matrices.shape[1:]):
            columns |= name_parts(f"{name}_{i + 1}_{j + 1}", matrices[:, i, j])
    np.savetxt(path, np.transpose([*columns.values()]), delimiter=",", header=",".join(columns), comments="")
    return {key: value for key, value in table.items() if key not in names} | {"samples": str(path)}


def _create_rotation(size: int, rate: float, rng: np.random.Generator) -> Series:
    """A random orthogonal matrix that rotates in a random plane, by Rodrigues' formula."""
    start, plane = np.linalg.qr(rng.normal(size=(2, size, size))).Q
    K = np.outer(plane[0], plane[1]) - np.outer(plane[1], plane[0])
    angle = f"{rate * rng.uniform(0.5, 1.5):.3f}*t"
    return [(start + start @ K @ K, "1"), (start @ K, f"sin({angle})"), (-start @ K @ K, f"cos({angle})")]


def _multiply_series(first: Series, *others: Series) -> Series:
    for other in others:
        first = [(A @ B, f"{f}*{g}") for (A, f), (B, g) in product(first, other)]
    return first


def _format_series(series: Series) -> list[list[str]]:
    row_count, column_count = series[0][0].shape
    terms = [(matrix, "*".join(f for f in factor.split("*") if f != "1") or "1") for matrix, factor in series]
    return [
        [" + ".join(f"{matrix[i, j]}*({factor})" for matrix, factor in terms) for j in range(column_count)]
        for i in range(row_count)
    ]
